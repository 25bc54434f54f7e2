package jail

import (
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"path"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"

	"sbx/internal/tiers"
	"sbx/internal/tiers/internal/launch"
	"sbx/internal/tiers/internal/native"
	"sbx/internal/tiers/internal/scratch"
	"sbx/internal/tiers/internal/steps"
)

const namespaces = unix.CLONE_NEWUSER | unix.CLONE_NEWPID | unix.CLONE_NEWNS |
	unix.CLONE_NEWNET | unix.CLONE_NEWIPC | unix.CLONE_NEWUTS

// startInit forks a jail's PID 1 and has it finish the jail.
func (t *template) startInit(id *identity, dir *scratch.Dir, job Confinement) (*launch.Stub, tiers.Loopback, error) {
	stub, err := t.stub.Fork(namespaces)
	if err != nil {
		return nil, nil, wrap("create namespaces", err)
	}
	if !job.OneID {
		err = writeMaps(stub.Pid(), id.Text(), id.Text())
	}
	var sockets []*os.File
	if err == nil {
		sockets, err = t.finish(stub, dir, job)
	}
	if err != nil {
		stub.Close()
		return nil, nil, t.explainOverlay(err)
	}
	return stub, native.Loopback(stub, sockets), nil
}

// explainOverlay gives the cause of an init's failure, if that is a host folder with a
// mount beneath it. In a user namespace, the kernel makes no layer of such a folder.
func (l *layout) explainOverlay(err error) error {
	if !errors.Is(err, unix.EINVAL) {
		return err
	}
	points, _ := mountinfo.GetMounts(nil)
	for _, e := range l.entries {
		if e.kind == copied && e.source != "" && hasMounts(points, e.source) {
			return &tiers.Refusal{
				Reason: e.path + " cannot be made copy-on-write, because " + tiers.MountsBeneath,
				Hint:   "give the job an image, or list only folders without such a mount in filesystem_config.writable_paths",
			}
		}
	}
	return err
}

// finish runs an init's scripts, and returns the sockets that it has opened.
func (l *layout) finish(stub *launch.Stub, dir *scratch.Dir, job Confinement) (sockets []*os.File, _ error) {
	s := stub.Script()
	l.setUpNamespaces(s, job)
	root := l.mountPerJob(s, path.Join(stageScratch, path.Base(dir.Path)))
	run := func() ([]*os.File, error) {
		files, err := stub.FetchAll(s)
		if err == nil && l.workspace.kind == copied && dir.Overlay == nil { // mountPerJob has opened it
			dir.Overlay, files = files[0], files[1:]
		}
		return files, err
	}
	if len(l.lids) > 0 { // which may be too many for one script
		if _, err := run(); err != nil {
			return nil, err
		}
		if err := l.putLids(stub, root); err != nil {
			return nil, err
		}
		s = stub.Script()
	}
	enter(s, root)
	if l.runtime == nil {
		job.Bound(s)
	} else { // runc wants to see cgroups, even if it is to make none
		s.Call("create a cgroup namespace", unix.SYS_UNSHARE, unix.CLONE_NEWCGROUP)
		s.Call("mount "+cgroupFolder, unix.SYS_MOUNT, "cgroup2", cgroupFolder, "cgroup2", unix.MS_RDONLY|unix.MS_NOSUID|unix.MS_NODEV, 0)
	}
	if l.runtime == nil || !l.runtime.Proxies { // or else the job has a network of the runtime's
		native.OpenSockets(s)
	}
	return run()
}

// setUpNamespaces adds an init's first steps: its user, its host name and its network.
func (l *layout) setUpNamespaces(s *launch.Script, job Confinement) {
	steps.Sacrifice(s, stageHostProc)
	switch {
	case !job.OneID:
		steps.Become(s, 0, 0)
	case l.runtime != nil:
		steps.MapSelf(s, stageHostProc, scratch.Owner{}, scratch.Owner{})
	default:
		steps.MapSelf(s, stageHostProc, scratch.Owner{UID: job.UID, GID: job.GID}, scratch.Owner{})
	}
	s.Call("hide from the job", unix.SYS_PRCTL, unix.PR_SET_DUMPABLE, 0)
	s.Call("start a session", unix.SYS_SETSID)
	s.Call("set the host name", unix.SYS_SETHOSTNAME, Hostname, len(Hostname))
	s.Call("clear the domain name", unix.SYS_SETDOMAINNAME, "(none)", len("(none)"))
	raiseLoopback(s, l.networked)
	if l.runtime != nil && job.OneID && job.UID == 0 { // whose capabilities will be in a namespace below that of the network
		s.TryWriteFile(stageHostProc+"/sys/net/ipv4/ip_unprivileged_port_start", "0")
	}
}

func raiseLoopback(s *launch.Script, networked bool) {
	request := make([]byte, 40) // struct ifreq
	copy(request, "lo")
	binary.NativeEndian.PutUint16(request[unix.IFNAMSIZ:], unix.IFF_UP)
	socket := s.Call("open a socket", unix.SYS_SOCKET, unix.AF_UNIX, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	s.Call("bring loopback up", unix.SYS_IOCTL, socket, unix.SIOCSIFFLAGS, request)
	if networked { // with only 127.0.0.1, glibc takes it that there is no IPv4, and some look-ups fail
		alias := make([]byte, len(request))
		copy(alias, "lo:1")
		binary.NativeEndian.PutUint16(alias[unix.IFNAMSIZ:], unix.AF_INET)
		copy(alias[unix.IFNAMSIZ+4:], []byte{127, 0, 0, 2})
		inet := s.Call("open a socket", unix.SYS_SOCKET, unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
		s.Call("give loopback a second address", unix.SYS_IOCTL, inet, unix.SIOCSIFADDR, alias)
		s.Try(unix.SYS_CLOSE, inet)
	}
	s.Try(unix.SYS_CLOSE, socket)
}

// lowers names the stages that lie below a copied entry's upper layer.
func (e *entry) lowers(index int) string {
	switch {
	case e.layer == "":
		return stageOf(index)
	case e.source == "":
		return layerStageOf(index)
	}
	return layerStageOf(index) + ":" + stageOf(index)
}

// mountPerJob adds a sandbox's own mounts, and returns where its root is meanwhile.
// backings is its scratch space.
func (l *layout) mountPerJob(s *launch.Script, backings string) (root string) {
	if l.at("/") != nil {
		root = stageRoot
	} else if l.runtime != nil { // only a mount of its own making can become its root
		root = stageRoot
		steps.Bind(s, root, root, unix.MS_REC)
	}
	for i, e := range l.entries {
		if !e.perJob || !e.kind.isMount() {
			continue
		}
		target, backing := root+e.path, path.Join(backings, e.backing)
		switch e.kind {
		case inMemory:
			s.Call("mount "+e.path, unix.SYS_MOUNT, "tmpfs", target, "tmpfs", unix.MS_NOSUID|unix.MS_NODEV, "mode=755,size=64m")
		case private:
			steps.Bind(s, backing, target, 0)
		case copied: // volatile, or each would flush the host's disk as it ends
			s.Call("overlay "+e.path, unix.SYS_MOUNT, "overlay", target, "overlay", unix.MS_NOSUID|unix.MS_NODEV,
				fmt.Sprintf("lowerdir=%s,upperdir=%s,workdir=%s,userxattr,volatile", e.lowers(i), backing, backing+workSuffix))
			if e == l.workspace { // now, while it is writable and has no mounts in it
				s.Open("open the workspace", unix.SYS_OPEN_TREE, unix.AT_FDCWD, target, unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC)
			}
		case blank, pinned:
			// The template has done the rest, and through an overlay a socket leads nowhere.
			if e.hostFolder().kind == copied && !e.forSocket {
				steps.Bind(s, stageBlank, target, 0)
			}
		default:
			steps.Bind(s, stageOf(i), target, unix.MS_REC)
		}
		if e.sealed {
			steps.Seal(s, target)
		}
	}
	return root
}

// enter adds the last mounts, which cover the stages, and moves to the root.
func enter(s *launch.Script, root string) {
	const inert = unix.MS_NOSUID | unix.MS_NOEXEC
	s.Call("mount /dev/pts", unix.SYS_MOUNT, "devpts", root+"/dev/pts", "devpts", inert, "newinstance,ptmxmode=0666,mode=0620,max=32")
	s.Call("mount /proc", unix.SYS_MOUNT, "proc", root+"/proc", "proc", inert|unix.MS_NODEV, "hidepid=2")
	if root != "" {
		s.Call("enter the private root", unix.SYS_CHDIR, root)
		steps.Pivot(s)
	}
}
