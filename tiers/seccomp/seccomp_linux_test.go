package seccomp

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"sbx/tiers"
	"sbx/tiers/internal/conformance"
	"sbx/tiers/internal/hostview"
)

func TestConformance(t *testing.T) {
	conformance.Run(t, conformance.Subject{New: New, Isolates: true, TracksAll: true})
}

func TestEveryNamespaceIsFresh(t *testing.T) {
	s := conformance.Open(t, New, false)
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

func TestTheRootHoldsOnlyTheAllowlist(t *testing.T) {
	b := conformance.Open(t, New, false).Create(t, "", nil)
	b.Want("nobody sandbox /workspace", `echo $(whoami) $(uname -n) $(pwd)`)
	b.Want("", `for p in /root /run /sys /var/lib /etc/shadow /etc/ssh /proc/host /proc/scratch /proc/1; do [ -e $p ] && echo $p; done; :`)
	b.Want("", `for d in /workspace /tmp /var/tmp /dev/shm "$HOME"; do cp /bin/true $d/t && $d/t || echo $d; done`)
	for _, dir := range []string{"/", "/etc", "/usr", "/dev", "/home"} {
		b.Refuses(`echo > "$1/new"`, dir)
	}
}

func TestWritablePathsOfAJobArePrivate(t *testing.T) {
	s, hostDir := conformance.Open(t, New, false), t.TempDir()
	if err := os.WriteFile(filepath.Join(hostDir, "secret"), nil, 0o644); err != nil {
		t.Fatal(err)
	}
	file := fmt.Sprintf("{workdir: /app/src, filesystem_config: {mode: read_write, writable_paths: [/data/out, /usr/share, logs, %q]}}", hostDir)
	b := s.Create(t, file, nil)
	b.Want("/app/src", `echo > /data/out/f && echo > /usr/share/sbx-test && echo > logs/f && echo > "$1/f" && [ -d /usr/share/misc ] && pwd`, hostDir)
	b.Refuses(`cat "$1/secret"`, hostDir)
	b.Refuses(`echo > /usr/sbx-test`)
	s.Create(t, file, nil).Want("", `ls /data/out; ls /usr/share | grep sbx-test; :`)
	for _, path := range []string{"/usr/share/sbx-test", filepath.Join(hostDir, "f")} {
		if _, err := os.Lstat(path); err == nil {
			t.Errorf("%s reached the host", path)
		}
	}
}

func TestAWritableRootIsPrivateOrRefused(t *testing.T) {
	s := conformance.Open(t, New, false)
	const file = "filesystem_config: {mode: read_write}"
	if os.Geteuid() != 0 {
		s.Refused(t, file, nil)
		return
	}
	s.Create(t, file, nil).Want("nobody", `mkdir /anywhere && echo > /anywhere/f && echo > /etc/sbx-test && echo > /usr/bin/sbx-test && [ ! -e /proc/host ] && whoami`)
	s.Create(t, file, nil).Refuses(`ls /anywhere || ls /etc/sbx-test || ls /usr/bin/sbx-test`)
	if _, err := os.Lstat("/usr/bin/sbx-test"); err == nil {
		t.Error("the write reached the host")
	}
}

const connect = `perl -MSocket -e 'socket S, AF_UNIX, SOCK_STREAM, 0; connect S, sockaddr_un $ARGV[0] or exit 1' "$1"`

func TestSocketsInACallersFolderLeadNowhere(t *testing.T) {
	s := conformance.Open(t, New, false)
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
	s := conformance.Open(t, New, false)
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
	b := conformance.Open(t, New, true).Create(t, "", nil)
	b.Want("", `perl -e 'defined shmget(0, 56, 0600) or exit 1'`)
	for _, call := range []string{"shmget(0, 1 << 20, 0600)", "shmget(0, 1 << 32 | 1, 0600)", "semget(0, 1, 0600)", "msgget(0, 0600)"} {
		b.Refuses(`perl -e "defined $1 or exit 1"`, call)
	}
}

func TestTheDataDirectoryStaysHiddenInACopiedToolchain(t *testing.T) {
	tools := linkFree(t.TempDir())
	must(t, os.WriteFile(tools+"/tool", []byte("seen"), 0o644))
	s := conformance.OpenIn(t, New, false, tools+"/state/sbx")
	view := s.Tier.(*tier).host.View
	view.Toolchains = append(view.Toolchains, hostview.Share{Path: "/opt/tools", Source: tools})
	b := s.Create(t, "filesystem_config: {mode: read_write, writable_paths: [/opt]}", nil)
	b.Want("seen", `cd /opt/tools && echo > new && cat tool && ls -A state/sbx`)
}
