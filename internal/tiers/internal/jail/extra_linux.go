package jail

import (
	"golang.org/x/sys/unix"

	"sbx/internal/tiers/internal/hostview"
	"sbx/internal/tiers/internal/ids"
	"sbx/internal/tiers/internal/steps"
)

// KVM is the device of the kernel's hypervisor.
const KVM = "/dev/kvm"

// Extra is what the jails of a tier hold for a program of the tier's own.
type Extra struct {
	// Program is a host path. It comes with the toolchain that it belongs to.
	Program string
	// File is one more host path, to read.
	File string
	KVM  bool
}

func (l *layout) addExtra(extra Extra) {
	if above := l.over(extra.File); extra.File != "" && (above == nil || !above.kind.fromHost()) {
		l.add(entry{path: extra.File, kind: shared, source: linkFree(extra.File), isFile: true, own: hostview.Share{Source: extra.File}.Private()})
	}
	if extra.KVM {
		l.add(entry{path: KVM, kind: device, source: linkFree(KVM), isFile: true})
	}
}

// remakeKVM mounts a node that anyone may open, as a job of root's is in none of
// the host's groups. It reports whether it could.
func (t *template) remakeKVM(id *identity, e *entry, target string) bool {
	var st unix.Stat_t
	if e.kind != device || e.path != KVM || id.Map == ids.One || unix.Stat(e.source, &st) != nil {
		return false
	}
	const stage = "./proc/kvm"
	s := t.stub.Script()
	s.Call("make "+KVM, unix.SYS_MKNODAT, unix.AT_FDCWD, stage, unix.S_IFCHR, st.Rdev)
	s.Call("open up "+KVM, unix.SYS_FCHMODAT, unix.AT_FDCWD, stage, 0o666)
	s.Call("let the root be bound", unix.SYS_MOUNT, 0, ".", 0, unix.MS_PRIVATE, 0)
	steps.Bind(s, stage, target, 0)
	s.Call("make the root unbindable", unix.SYS_MOUNT, 0, ".", 0, unix.MS_UNBINDABLE, 0)
	steps.Restrict(s, target, steps.ReadOnly&^unix.MOUNT_ATTR_NODEV)
	return t.stub.Run(s) == nil
}
