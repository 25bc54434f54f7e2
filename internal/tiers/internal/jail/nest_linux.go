package jail

import (
	"path"

	"sbx/internal/tiers"
	"sbx/internal/tiers/internal/hostview"
	"sbx/internal/visible"
)

// Paths in the jail of a runtime.
const (
	// InnerRoot is the root that the runtime is to give the job.
	InnerRoot = "/rootfs"
	// StateFolder is writable, small, and in memory.
	StateFolder = "/run"

	cgroupFolder = "/sys/fs/cgroup"
)

// A Runtime is a program that runs a job in a sandbox of its own making. It gets
// a jail with the host's system folders and, at InnerRoot, what the job would
// have had. It is root there, so that a job which breaks out of the runtime has
// no more of the host than that.
type Runtime struct {
	// Shares returns the host paths that the runtime needs.
	Shares func() ([]hostview.Share, error)
	// MountPoints are folders that it needs in the job's /dev.
	MountPoints []string
	// Emptied are files that the job's root must have empty, whatever the job asks for.
	Emptied []string
	// Devices are more devices for the runtime.
	Devices []string
	// Proxies says that the runtime opens files for the job.
	Proxies bool
	// Files returns the runtime's own files, by path, for a root with these mounts.
	Files func(writable bool, mounts []Mount) map[string]string
}

// A Mount is a part of InnerRoot that may change while the job runs, or that is writable.
type Mount struct {
	Path     string // as the job sees it
	Source   string // as the runtime does
	Writable bool
}

// nest moves the layout to InnerRoot, and builds the runtime's own around it.
func (l *layout) nest(r *Runtime) error {
	shares, err := r.Shares()
	if err != nil {
		return err
	}
	if r.Proxies && l.denial.AimsAt("/sys") {
		return denialRefused("this tier makes up a /sys of its own, in which nothing can be denied", "remove the pattern: it shows nothing of the host's")
	}
	// The runtime makes these anew.
	l.remove(func(e *entry) bool { return hostview.Within("/dev", e.path) && !hostview.Within("/dev/shm", e.path) })
	l.add(entry{path: "/sys", kind: folder})
	for _, p := range r.Emptied {
		// The path is taken as it stands, so that it covers any link of the image's.
		if above := l.over(p); above != nil && !above.inImage && (above.source != "" || above.kind == link) {
			return &tiers.Refusal{Reason: "this tier keeps " + p + " to itself", Hint: "leave it out of the mounts and writable paths"}
		}
		l.remove(func(e *entry) bool { return hostview.Within(p, e.path) })
		l.add(entry{path: p, kind: file})
	}
	l.settle() // for the order
	l.runtime = r
	root := l.at("/")
	var mounts []Mount
	for _, e := range l.entries {
		inner := e.path
		e.inner, e.path = inner, l.outer(inner)
		if !e.isRoot && !l.isCovered(inner) && (e.backing != "" || e.kind == writable || e.kind == snapshot) {
			mounts = append(mounts, Mount{inner, e.path, e.kind != snapshot && !e.sealed})
		}
	}
	for _, p := range append([]string{"/dev/shm"}, r.MountPoints...) {
		l.add(entry{path: InnerRoot + p, kind: folder})
	}

	for _, p := range append([]string{"/etc/ld.so.cache"}, visible.SystemFolders...) {
		l.mirror(p)
	}
	l.addDevices(r.Devices)
	l.addShares(shares)
	l.add(entry{path: StateFolder, kind: inMemory})
	l.add(entry{path: cgroupFolder, kind: folder})
	l.add(entry{path: "/tmp", kind: folder})
	for name, content := range r.Files(root != nil && !root.sealed, mounts) {
		l.add(entry{path: name, kind: file, content: content})
	}
	return nil
}

// outer returns where the jail has one of the job's paths.
func (l *layout) outer(inner string) string {
	if l.runtime == nil || hostview.Within("/dev/shm", inner) { // which the runtime's /dev would cover
		return inner
	}
	return path.Join(InnerRoot, inner)
}
