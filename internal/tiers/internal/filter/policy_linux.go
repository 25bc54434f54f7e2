package filter

import (
	"maps"
	"slices"
	"strings"

	"github.com/elastic/go-seccomp-bpf/arch"
	"golang.org/x/sys/unix"
)

func on(calls string, then action, when ...test) rule {
	return rule{calls: strings.Fields(calls), when: when, then: then}
}

// onEach makes one rule for each value of an argument.
func onEach(calls string, then action, arg uint32, values ...uint32) []rule {
	var rules []rule
	for _, v := range values {
		rules = append(rules, on(calls, then, is(arg, v)))
	}
	return rules
}

// ordinary lists the calls that touch only the caller's own processes, or files
// that it could open.
const ordinary = `
	read write readv writev pread64 pwrite64 preadv pwritev preadv2 pwritev2 lseek close close_range
	open openat openat2 creat dup dup2 dup3 pipe pipe2 fcntl ioctl flock sendfile splice tee copy_file_range
	stat fstat lstat fstatat newfstatat statx statfs fstatfs access faccessat faccessat2 readlink readlinkat
	getdents getdents64 getcwd chdir fchdir mkdir mkdirat rmdir rename renameat renameat2 link linkat
	symlink symlinkat unlink unlinkat mknod mknodat truncate ftruncate umask
	fsync fdatasync sync_file_range fadvise64 readahead memfd_create
	poll ppoll select pselect6 epoll_create epoll_create1 epoll_ctl epoll_wait epoll_pwait epoll_pwait2
	eventfd eventfd2 signalfd signalfd4 timerfd_create timerfd_settime timerfd_gettime
	brk mmap munmap mremap mprotect msync madvise mincore mlock mlock2 munlock mlockall munlockall
	membarrier mseal map_shadow_stack pkey_alloc pkey_free pkey_mprotect get_mempolicy set_mempolicy mbind
	clone fork vfork execve execveat exit exit_group wait4 waitid set_tid_address set_robust_list rseq
	futex futex_waitv futex_wake futex_wait futex_requeue arch_prctl prctl restart_syscall
	seccomp landlock_create_ruleset landlock_add_rule landlock_restrict_self
	rt_sigaction rt_sigprocmask rt_sigreturn rt_sigpending rt_sigtimedwait rt_sigsuspend sigaltstack pause
	kill tkill tgkill rt_sigqueueinfo rt_tgsigqueueinfo pidfd_open pidfd_send_signal
	getpid getppid gettid getpgid getpgrp getsid setpgid setsid capget capset
	getuid geteuid getgid getegid getresuid getresgid getgroups
	setuid setgid setreuid setregid setresuid setresgid setfsuid setfsgid setgroups
	getrlimit setrlimit prlimit64 getrusage times getpriority ioprio_get getcpu sched_yield
	sched_getaffinity sched_getparam sched_getscheduler sched_getattr sched_rr_get_interval
	sched_get_priority_max sched_get_priority_min
	time gettimeofday clock_gettime clock_getres nanosleep clock_nanosleep alarm getitimer setitimer
	timer_create timer_settime timer_gettime timer_getoverrun timer_delete uname sysinfo getrandom
	sendto recvfrom sendmsg recvmsg sendmmsg recvmmsg shutdown getsockname getpeername getsockopt setsockopt`

// privileged lists calls that programs expect to be refused rather than missing.
const privileged = `
	mount umount2 pivot_root chroot unshare setns open_tree move_mount fsopen fsconfig fsmount fspick mount_setattr
	ptrace process_vm_readv process_vm_writev process_madvise pidfd_getfd kcmp
	bpf perf_event_open userfaultfd keyctl add_key request_key open_by_handle_at fanotify_init
	init_module finit_module delete_module kexec_load kexec_file_load reboot swapon swapoff acct quotactl syslog
	sethostname setdomainname settimeofday clock_settime clock_adjtime adjtimex iopl ioperm vhangup`

const (
	scheduling = "sched_setaffinity sched_setparam sched_setscheduler sched_setattr"
	metadata   = "chmod fchmod fchmodat fchmodat2 chown fchown lchown fchownat utimensat"
	oldTimes   = "utime utimes futimesat"
	attributes = `getxattr lgetxattr fgetxattr listxattr llistxattr flistxattr
		setxattr lsetxattr fsetxattr removexattr lremovexattr fremovexattr`

	newNamespace = unix.CLONE_NEWNS | unix.CLONE_NEWCGROUP | unix.CLONE_NEWUTS | unix.CLONE_NEWIPC |
		unix.CLONE_NEWUSER | unix.CLONE_NEWPID | unix.CLONE_NEWNET
)

// common holds for Namespaced and Shared. clone3, whose flags a filter cannot see, and
// io_uring, which works around filters, are left out; libraries fall back.
func common(polled bool) []rule {
	var unseen []rule
	if polled { // memory that no process maps, and so no poll finds
		const belowAPage = 1<<12 - 1 // enough for the lock that PostgreSQL takes
		unseen = []rule{
			on("shmget", fail(unix.ENOMEM), hasAny(1, ^uint32(belowAPage))),
			on("shmget", fail(unix.ENOMEM), test{arg: 1, mask: ^uint32(0), negate: true, high: true}),
			on("memfd_create semget msgget", fail(unix.ENOSYS)),
		}
	}
	return slices.Concat(unseen,
		onEach("ioctl", fail(unix.EPERM), 1, unix.TIOCSTI, unix.TIOCLINUX),
		// Asking, the default, and the flags that tools set for stable addresses.
		onEach("personality", allow, 0, 0xffffffff, 0, 0x0040000),
		[]rule{
			on("personality", fail(unix.EPERM)),
			on("clone", fail(unix.EPERM), hasAny(0, newNamespace)),
			// A lease on a shared file would block other jobs that open it.
			on("fcntl", fail(unix.EACCES), is(1, unix.F_SETLEASE)),
			// One call could claim the whole disk between two looks of the monitor.
			on("fallocate", fail(unix.EOPNOTSUPP)),
			// These would flush the host's disks. Scratch space need not last.
			on("sync syncfs", fail(0)),
			on(privileged, fail(unix.EPERM)),
			on(ordinary, allow),
		})
}

// noSetID refuses the given bits in a file's mode.
func noSetID(setID uint32) []rule {
	const creates = unix.O_CREAT | unix.O_TMPFILE&^unix.O_DIRECTORY
	refuse := fail(unix.EPERM)
	return []rule{
		on("chmod fchmod creat mknod", refuse, hasAny(1, setID)),
		on("fchmodat fchmodat2 mknodat", refuse, hasAny(2, setID)),
		on("open", refuse, hasAny(1, creates), hasAny(2, setID)),
		on("openat", refuse, hasAny(2, creates), hasAny(3, setID)),
		on("openat2", fail(unix.ENOSYS)), // its arguments are out of a filter's sight
	}
}

// Options vary the filter of Namespaced.
type Options struct {
	// Polled says that no cgroup counts the process's memory.
	Polled bool
	// SetID holds the mode bits that it may not set: nosuid on its mount of a host
	// folder would not stop someone else from running a program that it left there.
	SetID uint32
	// SoleRoot says that it is root and that there is no other id. Giving a file away
	// then succeeds and does nothing, or package managers and tar would stop at it.
	SoleRoot bool
	// NoProcesses says that it may start threads only.
	NoProcesses bool
}

// threadsOnly comes before the rules that allow clone.
func threadsOnly() []rule {
	return []rule{on("fork vfork", fail(unix.EPERM)), on("clone", fail(unix.EPERM), test{arg: 0, mask: unix.CLONE_THREAD})}
}

// Namespaced returns the filter for a process in namespaces of its own.
func Namespaced(o Options) (Program, error) {
	var rules []rule
	if o.SetID != 0 {
		rules = noSetID(o.SetID)
	}
	if o.NoProcesses {
		rules = append(rules, threadsOnly()...)
	}
	if o.SoleRoot {
		rules = append(rules, on("chown fchown lchown fchownat", fail(0)))
	}
	return compile(slices.Concat(rules,
		// Other families, such as vsock, reach past a network namespace.
		onEach("socket socketpair", allow, 0, unix.AF_UNIX, unix.AF_INET, unix.AF_INET6),
		[]rule{
			on("socket", allow, is(0, unix.AF_NETLINK), is(2, unix.NETLINK_ROUTE)),
			on("socket socketpair", fail(unix.EAFNOSUPPORT)),
			// A job could starve its init, and so pass off its end as a fault of sbx.
			on("prlimit64", fail(unix.EPERM), is(0, 1)),
			// Linux drops a signal to init by itself, and gVisor does not.
			on("kill tkill tgkill rt_sigqueueinfo rt_tgsigqueueinfo", fail(unix.EPERM), is(0, 1)),
		}, common(o.Polled), []rule{
			on(`bind listen accept accept4 connect setpriority ioprio_set
				inotify_init inotify_init1 inotify_add_watch inotify_rm_watch
				io_setup io_destroy io_submit io_cancel io_getevents io_pgetevents
				shmget shmat shmdt shmctl semget semop semtimedop semctl msgget msgsnd msgrcv msgctl
				mq_open mq_unlink mq_timedsend mq_timedreceive mq_notify mq_getsetattr`, allow),
			on(strings.Join([]string{scheduling, metadata, oldTimes, attributes}, " "), allow),
		}))
}

// NoAutomount returns a filter that stops, for a tracer, the calls that have the
// flag AT_NO_AUTOMOUNT, and lets all others through.
func NoAutomount() (Program, error) {
	info, err := arch.GetInfo("")
	if err != nil {
		return nil, err
	}
	return compile([]rule{
		on("statx", trace, hasAny(2, unix.AT_NO_AUTOMOUNT)),
		on("newfstatat fstatat", trace, hasAny(3, unix.AT_NO_AUTOMOUNT)),
		{calls: slices.Collect(maps.Keys(info.SyscallNames)), then: allow},
	})
}

// Gaps says what a host's kernel leaves for the filter and its supervisor to do.
type Gaps struct {
	Truncate bool // Landlock does not cover truncation
	Signals  bool // Landlock does not keep signals inside
	Memory   bool // no cgroup counts memory
}

// Shared returns the filter for a process under Landlock that shares the host's
// namespaces. Calls that are safe for some targets only go to a supervisor.
// fork must not be one: a signal ends that wait with EINTR, and shells give up.
// noProcesses is as in Options.
func Shared(gaps Gaps, noProcesses bool) (Program, error) {
	refuse := fail(unix.EPERM)
	// The supervisor comes first: it can tell a set-group-ID folder from a program.
	rules := append([]rule{on(metadata, notify)}, noSetID(unix.S_ISUID|unix.S_ISGID)...)
	if noProcesses {
		rules = append(rules, threadsOnly()...)
	}
	if gaps.Truncate {
		readOnlyTruncate := func(arg uint32) test {
			return test{arg: arg, mask: unix.O_ACCMODE | unix.O_TRUNC, value: unix.O_RDONLY | unix.O_TRUNC}
		}
		noAccessTruncate := func(arg uint32) test {
			return test{arg: arg, mask: unix.O_ACCMODE | unix.O_TRUNC, value: unix.O_ACCMODE | unix.O_TRUNC}
		}
		rules = append(rules, on("truncate", refuse),
			on("open", refuse, readOnlyTruncate(1)), on("openat", refuse, readOnlyTruncate(2)),
			on("open", refuse, noAccessTruncate(1)), on("openat", refuse, noAccessTruncate(2)))
	}
	if gaps.Signals {
		const setOwnerEx = 15
		rules = append(rules, onEach("fcntl", refuse, 1, unix.F_SETOWN, setOwnerEx)...)
		rules = append(rules,
			on("kill tkill tgkill rt_sigqueueinfo rt_tgsigqueueinfo", notify),
			on("pidfd_open pidfd_send_signal", fail(unix.ENOSYS)))
	}
	const socketType = 0xf
	return compile(slices.Concat(rules,
		// Others can change the flags of a file that is only open for reading.
		onEach("ioctl", allow, 1, unix.TCGETS, unix.TIOCGWINSZ, unix.TIOCGPGRP, unix.TIOCINQ, fionbio, fioclex, fionclex),
		[]rule{
			on("ioctl", fail(unix.ENOTTY)),
			// A datagram pair can send to any named socket.
			on("socketpair", allow, is(0, unix.AF_UNIX), test{arg: 1, mask: socketType, value: unix.SOCK_STREAM}),
			on("socketpair", allow, is(0, unix.AF_UNIX), test{arg: 1, mask: socketType, value: unix.SOCK_SEQPACKET}),
			on("socket socketpair", fail(unix.EACCES)),
			// Host processes of the same user are in reach, so only oneself may be named.
			on("prlimit64 "+scheduling, allow, is(0, 0)),
			on("setpriority", allow, is(0, unix.PRIO_PROCESS), is(1, 0)),
			on("prlimit64 setpriority "+scheduling, refuse),
			// A supervisor of the job's own would take precedence over ours.
			on("seccomp", refuse, hasAny(1, unix.SECCOMP_FILTER_FLAG_NEW_LISTENER)),
			on(oldTimes, refuse),
			on(attributes, fail(unix.EOPNOTSUPP)),
		}, common(gaps.Memory)))
}

// ioctl requests that x/sys lacks. They are the same on amd64 and arm64.
const (
	fionbio  = 0x5421
	fionclex = 0x5450
	fioclex  = 0x5451
)
