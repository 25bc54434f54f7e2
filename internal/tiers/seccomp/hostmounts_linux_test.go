package seccomp

import (
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"golang.org/x/sys/unix"

	"sbx/capability"
	"sbx/internal/tiers"
	"sbx/internal/tiers/internal/conformance"
)

// A site is a worker whose operator allows one folder, which also holds the
// data directory. Each file named f holds the name of its folder.
type site struct {
	*conformance.Suite
	t    *testing.T
	root string
}

func newSite(t *testing.T) *site {
	t.Helper()
	root, err := os.MkdirTemp("", "sbx") // short enough for a socket's name
	must(t, err)
	t.Cleanup(func() { must(t, os.RemoveAll(root)) })
	root = linkFree(t, root)
	for _, dir := range []string{"allowed", "allowed/in", "allowed/in/sub", "allowed-too", "outside", "outside/sub", "allowed/state/sbx"} {
		must(t, os.MkdirAll(filepath.Join(root, dir), 0o700))
		must(t, os.WriteFile(filepath.Join(root, dir, "f"), []byte(dir), 0o600))
	}
	s := &site{Suite: conformance.Open(t, subject, conformance.Setting{DataDir: root + "/allowed/state/sbx"}), t: t, root: root}
	s.AllowedPaths = []string{root + "/allowed"}
	return s
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func linkFree(t *testing.T, path string) string {
	t.Helper()
	path, err := filepath.EvalSymlinks(path)
	must(t, err)
	return path
}

// file returns a capability file with one mount.
func (s *site) file(host, path string, writable bool) string {
	return fmt.Sprintf("filesystem_config: {mounts: [{host: %q, path: %q, writable: %t}]}", s.root+"/"+host, path, writable)
}

func (s *site) mount(host, path string, writable bool) conformance.Box {
	s.t.Helper()
	return s.Create(s.t, s.file(host, path, writable), nil)
}

func (s *site) link(name, target string) {
	s.t.Helper()
	must(s.t, os.Symlink(target, s.root+"/"+name))
}

// spec passes host on as it stands, which loading a file would not.
func (s *site) spec(host string) tiers.Spec {
	c := capability.Default()
	c.Filesystem.Mounts = []capability.Mount{{Host: s.root + "/" + host, Path: "/data"}}
	return tiers.Spec{Capability: c, AllowedPaths: s.AllowedPaths}
}

// failure returns why host cannot be mounted.
func (s *site) failure(host string) error {
	s.t.Helper()
	sandbox, err := s.Tier.Create(s.t.Context(), s.spec(host))
	if err == nil {
		must(s.t, sandbox.Close())
		s.t.Fatalf("%s was mounted", host)
	}
	return err
}

// The template makes some mounts, and a sandbox those in its private folders.
var places = []string{"/data", "/workspace/deep/data"}

func TestAPathWithinTheAllowedOnesIsMounted(t *testing.T) {
	s := newSite(t)
	s.link("allowed/relative", "../allowed/in")
	s.link("allowed/absolute", s.root+"/allowed/in")
	s.link("outside/operators", "../allowed")
	for host, want := range map[string]string{
		"allowed": "allowed", "allowed/in": "allowed/in", "allowed/relative": "allowed/in",
		"allowed/absolute/sub": "allowed/in/sub", "outside/operators/in": "allowed/in",
	} {
		s.mount(host, "/data", false).Want(want, `cat /data/f`)
	}
	s.Create(t, "", nil).Refuses(`ls /data`)
}

func TestEveryPathOutsideGetsTheSameRefusal(t *testing.T) {
	s := newSite(t)
	s.link("allowed/out", "../outside")
	s.link("allowed/dangling", "../nowhere")
	s.link("allowed/right-guess", "../outside/sub/../../allowed/in")
	s.link("allowed/wrong-guess", "../outside/none/../../allowed/in")
	s.link("allowed/by-proc", "/proc/self/root"+s.root+"/allowed/in")
	s.link("outside/loop", "loop")
	check := func(host string) {
		var refusal *tiers.Refusal
		want := "filesystem_config.mounts: " + s.root + "/" + host + " is not within the paths that this worker lets jobs mount"
		if err := s.failure(host); !errors.As(err, &refusal) || err.Error() != want || !strings.Contains(refusal.Hint, "--allow-path") {
			t.Errorf("%s: got %#v", host, err)
		}
	}
	for host := range strings.FieldsSeq(`. outside outside/f outside/none outside/f/x outside/loop allowed-too allowed/../outside
		allowed/out allowed/out/f allowed/out/none allowed/dangling allowed/right-guess allowed/wrong-guess allowed/by-proc`) {
		check(host)
	}
	// What an earlier job was allowed does not carry over.
	s.mount("allowed/in", "/data", false)
	s.AllowedPaths = nil
	check("allowed/in")
}

func TestAMissingHostPathIsNoRefusal(t *testing.T) {
	s := newSite(t)
	s.link("allowed/dangling", "none")
	s.AllowedPaths = append(s.AllowedPaths, s.root+"/gone/too")
	for _, host := range []string{"allowed/none", "allowed/none/deeper", "allowed/dangling", "gone/too"} {
		err := s.failure(host)
		if errors.As(err, new(*tiers.Refusal)) || !errors.Is(err, fs.ErrNotExist) || !strings.Contains(err.Error(), host) {
			t.Errorf("%s: got %v", host, err)
		}
	}
}

func TestOnlyAWritableMountChangesTheHost(t *testing.T) {
	s := newSite(t)
	for _, at := range places {
		reading := s.mount("allowed/in", at, false)
		for _, change := range []string{`echo > "$1/f"`, `echo > "$1/new"`, `rm "$1/f"`, `chmod 777 "$1/f"`, `touch "$1/sub/f"`} {
			reading.Refuses(change, at)
		}
		reading.Want("allowed/in", `cat "$1/f"`, at)
		oneFile := s.mount("allowed/in/f", at, false)
		oneFile.Refuses(`echo > "$1"`, at)
		oneFile.Want("allowed/in", `cat "$1"`, at)

		writing := s.mount("allowed/in", at, true)
		writing.Want("", `printf %s "$1" > "$1/new"`, at)
		writing.Refuses(`chmod u+s "$1/new"`, at)
		s.mount("allowed/in/new", at, true).Want("", `printf ! >> "$1"`, at)
		if got, err := os.ReadFile(s.root + "/allowed/in/new"); string(got) != at+"!" {
			t.Errorf("the host has %q, %v", got, err)
		}
	}
}

func TestMountsKeepTheirAccessInEveryMode(t *testing.T) {
	s := newSite(t)
	modes := []string{"mode: none", "mode: read_write, writable_paths: [/mnt]"}
	if os.Geteuid() == 0 {
		modes = append(modes, "mode: read_write")
	}
	for _, mode := range modes {
		b := s.Create(t, fmt.Sprintf("filesystem_config: {%s, mounts: [{host: %s/allowed, path: /mnt/in}]}", mode, s.root), nil)
		b.Want("allowed", `cat /mnt/in/f; ls -A /mnt/in/state/sbx`)
		b.Refuses(`echo > /mnt/in/f`)
	}
}

func TestAMountCannotTakeAPlaceThatIsInUse(t *testing.T) {
	s := newSite(t)
	for at := range strings.FieldsSeq(`/usr /usr/share/x /lib/x /etc /etc/passwd /etc/passwd/x /proc/1 /dev/x /sys /tmp /var /home /workspace`) {
		s.Refused(t, s.file("allowed/in", at, false), nil)
	}
	s.Refused(t, s.file("allowed/in", s.root+"/outside/sub", false), &tiers.Caller{Dir: s.root + "/outside"})
}

func TestTheWorkerStaysOutOfMountsInTheWorkspace(t *testing.T) {
	s := newSite(t)
	b := s.Create(t, fmt.Sprintf(`{resource_limits: {max_disk_mb: 8}, filesystem_config: {mounts: [
		{host: %[1]s/allowed/in, path: /workspace/a/data, writable: true}, {host: %[1]s/allowed/f, path: /workspace/one}]}}`, s.root), nil)
	for _, name := range []string{"a/data/new", "a/data", "one"} {
		if err := b.WriteFile(t.Context(), name, 0o644, strings.NewReader("")); !errors.Is(err, fs.ErrExist) {
			t.Errorf("writing %s: got %v", name, err)
		}
	}
	must(t, b.WriteFile(t.Context(), "a/database", 0o644, strings.NewReader("own ")))
	b.Want("own allowed", `head -c 4000000 /dev/zero > a/data/big && cat a/database one`)
	must(t, b.Kill())

	files, err := b.Files()
	must(t, err)
	var names []string
	must(t, fs.WalkDir(files, ".", func(name string, _ fs.DirEntry, err error) error {
		names = append(names, name)
		return err
	}))
	if got := strings.Join(names, " "); got != ". a a/database" {
		t.Errorf("the workspace lists %s", got)
	}
	if usage, err := b.Usage(); err != nil || usage.Disk > 1<<20 {
		t.Errorf("got %+v, %v", usage, err)
	}
}

func TestTheDataDirectoryStaysHiddenInAMount(t *testing.T) {
	s := newSite(t)
	s.link("allowed/alias", "state/sbx")
	for _, host := range []string{"allowed/state/sbx", "allowed/state/sbx/run", "allowed/state/sbx/none", "allowed/alias/f"} {
		s.Refused(t, s.file(host, "/data", false), nil)
	}
	for _, at := range places {
		s.mount("allowed", at, false).Want("", `ls -A "$1/state/sbx"`, at)
		b := s.mount("allowed", at, true)
		b.Want("", `ls -A "$1/state/sbx" && echo > "$1/state/beside" && mv "$1/in" "$1/moved" && mv "$1/moved" "$1/in"`, at)
		b.Refuses(`echo > "$1/state/sbx/new"`, at)
		// Under another name, the next job would see it.
		b.Refuses(`mv "$1/state/sbx" "$1/state/moved"`, at)
		b.Refuses(`mv "$1/state" "$1/moved"`, at)
	}
}

func TestSocketsInAMountLeadNowhere(t *testing.T) {
	s := newSite(t)
	listen := func(name string) {
		listener, err := net.Listen("unix", s.root+"/allowed/in/"+name)
		must(t, err)
		t.Cleanup(func() { _ = listener.Close() })
	}
	listen("sub/early")
	s.Refused(t, s.file("allowed/in/sub/early", "/data", true), nil)
	for i, at := range places {
		reading, writing := s.mount("allowed/in", at, false), s.mount("allowed/in", at, true)
		late := fmt.Sprint("late", i)
		listen(late)
		writing.Want("", connect, at+"/"+late) // the probe works, within the grant
		reading.Refuses(connect, at+"/"+late)
		reading.Refuses(connect, at+"/sub/early")
		writing.Refuses(connect, at+"/sub/early")
		writing.Refuses(`mv "$1/sub" "$1/moved"`, at)

		writing.Want("", `chmod 0 "$1/sub"`, at)
		next := s.mount("allowed/in", at, true)
		next.Want("", `chmod 700 "$1/sub"`, at)
		next.Refuses(connect, at+"/sub/early")
	}
}

func (s *site) exchange(a, b string) error {
	return unix.Renameat2(unix.AT_FDCWD, s.root+"/"+a, unix.AT_FDCWD, s.root+"/"+b, unix.RENAME_EXCHANGE)
}

func TestARaceWithALinkNeverMountsWhatIsOutside(t *testing.T) {
	s := newSite(t)
	s.link("allowed/out", "../outside")
	var stop atomic.Bool
	var swapper sync.WaitGroup
	swapper.Go(func() {
		for !stop.Load() && s.exchange("allowed/in", "allowed/out") == nil {
			continue
		}
	})
	defer swapper.Wait()
	defer stop.Store(true)

	mounted, failed := 0, 0
	for range 2000 {
		if b, err := s.Try(t, s.file("allowed/in/sub", "/data", false), nil); err != nil {
			failed++
		} else {
			mounted++
			b.Want("allowed/in/sub", `cat /data/f`)
		}
		if mounted >= 20 && failed >= 20 {
			return
		}
	}
	t.Errorf("there was no race: %d were mounted and %d failed", mounted, failed)
}
