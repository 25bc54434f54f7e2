package seccomp

import (
	"encoding/binary"
	"fmt"
	"path"
	"strings"

	"golang.org/x/sys/unix"

	"sbx/tiers/internal/filter"
	"sbx/tiers/internal/launch"
	"sbx/tiers/internal/native"
	"sbx/tiers/internal/scratch"
)

const namespaces = unix.CLONE_NEWUSER | unix.CLONE_NEWPID | unix.CLONE_NEWNS |
	unix.CLONE_NEWNET | unix.CLONE_NEWIPC | unix.CLONE_NEWUTS

// workSuffix names the folder that an overlay needs beside its upper layer.
const workSuffix = ".work"

// fillScratch makes the folders that back a sandbox's private mounts, and what
// the layout has in them.
func (l *layout) fillScratch(dir *scratch.Dir) error {
	for _, e := range l.entries {
		var err error
		if e.backing != "" {
			err = dir.Mkdir(e.backing)
		}
		if e.kind == copied && err == nil {
			err = dir.Mkdir(e.backing + workSuffix)
		}
		if e.parent != nil && e.parent.kind == private && err == nil {
			err = place(dir.Join(e.parent.backing), strings.TrimPrefix(e.path, e.parent.path), e, dir.Give)
		}
		if err != nil {
			return err
		}
	}
	if root := l.at("/"); root != nil {
		return dir.Mkdir(root.backing + "/proc")
	}
	return nil
}

// startInit forks a sandbox's PID 1 and has it finish the sandbox.
func (t *template) startInit(id *identity, dir *scratch.Dir) (*launch.Stub, error) {
	stub, err := t.stub.Fork(namespaces)
	if err != nil {
		return nil, wrap("create namespaces", err)
	}
	s := stub.Script()
	native.Sacrifice(s, stageHostProc)
	if id.owner == nil {
		mapSelf(s, stageHostProc, nobody, 0, 0)
	} else {
		err = writeMaps(stub.Pid(), id.idMap, id.idMap)
		s.Call("drop groups", unix.SYS_SETGROUPS, 0, 0)
		become(s, 0)
	}
	s.Call("hide from the job", unix.SYS_PRCTL, unix.PR_SET_DUMPABLE, 0)
	s.Call("start a session", unix.SYS_SETSID)
	s.Call("set the host name", unix.SYS_SETHOSTNAME, hostname, len(hostname))
	s.Call("clear the domain name", unix.SYS_SETDOMAINNAME, "(none)", len("(none)"))
	raiseLoopback(s, t.networked)
	t.mountPerJob(s, path.Join(stageScratch, path.Base(dir.Path)))
	native.DropBoundingSet(s)
	if err == nil {
		err = stub.Run(s)
	}
	if err != nil {
		stub.Close()
		return nil, err
	}
	return stub, nil
}

func become(s *launch.Script, id int) {
	s.Call("set the group", unix.SYS_SETRESGID, id, id, id)
	s.Call("set the user", unix.SYS_SETRESUID, id, id, id)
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

// mountPerJob adds a sandbox's own mounts. backings is its scratch space.
func (l *layout) mountPerJob(s *launch.Script, backings string) {
	root := ""
	if l.at("/") != nil {
		root = stageRoot
	}
	for i, e := range l.entries {
		if !e.perJob || !e.kind.isMount() {
			continue
		}
		target, backing := root+e.path, path.Join(backings, e.backing)
		switch e.kind {
		case private:
			bind(s, backing, target, 0)
			if l.sealed {
				restrict(s, target, readOnly)
			}
		case copied:
			s.Call("overlay "+e.path, unix.SYS_MOUNT, "overlay", target, "overlay", unix.MS_NOSUID|unix.MS_NODEV,
				fmt.Sprintf("lowerdir=%s,upperdir=%s,workdir=%s,userxattr", stageOf(i), backing, backing+workSuffix))
		case blank, pinned:
			// The template has done the rest, and through an overlay a socket leads nowhere.
			if e.hostFolder().kind == copied && !e.forSocket {
				bind(s, stageBlank, target, 0)
			}
		default:
			bind(s, stageOf(i), target, unix.MS_REC)
		}
	}
	const inert = unix.MS_NOSUID | unix.MS_NOEXEC
	s.Call("mount /dev/pts", unix.SYS_MOUNT, "devpts", root+"/dev/pts", "devpts", inert, "newinstance,ptmxmode=0666,mode=0620,max=32")
	s.Call("mount /proc", unix.SYS_MOUNT, "proc", root+"/proc", "proc", inert|unix.MS_NODEV, "hidepid=2")
	if root != "" {
		s.Call("enter the private root", unix.SYS_CHDIR, root)
		pivot(s)
	}
}

// confine returns the steps that each command takes last. maxTasks is zero when
// a cgroup caps them.
func confine(id *identity, program filter.Program, maxTasks int64) func(*launch.Stub, *launch.Script) (*launch.Script, error) {
	return func(_ *launch.Stub, s *launch.Script) (*launch.Script, error) {
		// The kernel counts a user's tasks in each user namespace apart.
		tasks := uint64(maxTasks)
		if id.owner != nil {
			become(s, nobody)
		} else {
			tasks++ // init is the same user
		}
		if maxTasks > 0 {
			native.Rlimit(s, unix.RLIMIT_NPROC, tasks)
		}
		native.DropCapabilities(s)
		s.Call("set no_new_privs", unix.SYS_PRCTL, unix.PR_SET_NO_NEW_PRIVS, 1)
		s.Call("load the seccomp filter", unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, 0, s.FilterArg(program))
		return s, nil
	}
}
