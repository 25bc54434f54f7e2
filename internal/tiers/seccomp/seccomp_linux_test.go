package seccomp

import (
	"net"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"sbx/internal/tiers"
	"sbx/internal/tiers/internal/conformance"
	"sbx/internal/tiers/internal/hostview"
)

var subject = conformance.Subject{Name: "seccomp", New: New}

func TestConformance(t *testing.T) { conformance.Run(t, subject) }

func TestEveryNamespaceIsFresh(t *testing.T) {
	s := conformance.Open(t, subject, conformance.Setting{})
	first, second := s.Create(t, "", nil), s.Create(t, "", nil)
	for _, kind := range []string{"user", "pid", "mnt", "net", "ipc", "uts"} {
		path := "/proc/self/ns/" + kind
		ours, _ := os.Readlink(path)
		a, b := first.Sh(`readlink -n "$1"`, path).Stdout, second.Sh(`readlink -n "$1"`, path).Stdout
		if a == "" || a == b || a == ours {
			t.Errorf("host %s, sandboxes %q and %q", ours, a, b)
		}
	}
}

const connect = `perl -MSocket -e 'socket S, AF_UNIX, SOCK_STREAM, 0; connect S, sockaddr_un $ARGV[0] or exit 1' "$1"`

func TestSocketsInACallersFolderLeadNowhere(t *testing.T) {
	s := conformance.Open(t, subject, conformance.Setting{})
	listen := func(path string) {
		listener, err := net.Listen("unix", path)
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = listener.Close() })
	}
	dir := t.TempDir()
	listen(filepath.Join(dir, "early"))
	t.Chdir(dir)
	listen("relative")
	writing := s.Create(t, "filesystem_config: {mode: read_write}", &tiers.Caller{Dir: dir})
	reading := s.Create(t, "", &tiers.Caller{Dir: dir})
	listen(filepath.Join(dir, "late"))

	writing.Want("", connect, "late") // the probe works, within the grant
	writing.Refuses(connect, "early")
	writing.Refuses(connect, "relative")
	reading.Refuses(connect, "early")
	reading.Refuses(connect, "late")
}

func TestAJobIsNotTheHostsRoot(t *testing.T) {
	s := conformance.Open(t, subject, conformance.Setting{})
	b := s.Create(t, "", nil)
	b.Want("", `echo > made`)
	made, _ := filepath.Glob(filepath.Join(s.DataDir, "run/*/scratch/*/workspace/made"))
	if len(made) != 1 {
		t.Fatalf("found %v", made)
	}
	if info, err := os.Stat(made[0]); err != nil || info.Sys().(*syscall.Stat_t).Uid == 0 {
		t.Errorf("the job's file belongs to root: %v", err)
	}
}

func TestPollingIsLeftNoMemoryThatItCannotSee(t *testing.T) {
	b := conformance.Open(t, subject, conformance.Setting{NoCgroups: true}).Create(t, "", nil)
	b.Want("", `perl -e 'defined shmget(0, 56, 0600) or exit 1'`)
	for _, call := range []string{"shmget(0, 1 << 20, 0600)", "shmget(0, 1 << 32 | 1, 0600)", "semget(0, 1, 0600)", "msgget(0, 0600)"} {
		b.Refuses(`perl -e "defined $1 or exit 1"`, call)
	}
}

func TestTheDataDirectoryStaysHiddenInACopiedToolchain(t *testing.T) {
	tools := linkFree(t, t.TempDir())
	must(t, os.WriteFile(tools+"/tool", []byte("seen"), 0o644))
	s := conformance.Open(t, subject, conformance.Setting{DataDir: tools + "/state/sbx"})
	view := s.Host.View
	view.Toolchains = append(view.Toolchains, hostview.Share{Path: "/opt/tools", Source: tools})
	b := s.Create(t, "filesystem_config: {mode: read_write, writable_paths: [/opt]}", nil)
	b.Want("seen", `cd /opt/tools && echo > new && cat tool && ls -A state/sbx`)
}
