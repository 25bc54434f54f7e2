package jail

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"sbx/capability"
	"sbx/internal/testbed"
	"sbx/internal/tiers"
	"sbx/internal/tiers/host"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestWhatIsSwappedInAfterTheCheckIsNotMounted(t *testing.T) {
	root, err := filepath.EvalSymlinks(t.TempDir())
	must(t, err)
	t.Chdir(root)
	must(t, errors.Join(os.MkdirAll("allowed/in/sub", 0o700), os.MkdirAll("outside/sub", 0o700), os.WriteFile("allowed/f", nil, 0o600),
		os.Symlink("../outside", "allowed/out"), unix.Mkfifo("allowed/pipe", 0o600)))
	h, err := host.Open(host.Config{DataDir: root + "/data"})
	must(t, err)
	defer func() { must(t, h.Close()) }()
	b, err := NewBuilder(h, nil)
	must(t, err)
	defer func() { must(t, b.Close()) }()

	build := func(hostPath string, meanwhile func()) error {
		c := capability.Default()
		c.Filesystem.Mounts = []capability.Mount{{Host: root + "/" + hostPath, Path: "/data"}}
		l, err := b.newLayout(tiers.Spec{Capability: c, AllowedPaths: []string{root + "/allowed"}}, checkpoint{})
		must(t, err)
		meanwhile()
		defer meanwhile()
		template, err := newTemplate(h, b.id, l)
		if err == nil {
			must(t, template.close())
		}
		return err
	}
	if err := build("allowed/in", func() {}); err != nil {
		testbed.Lacking(t, "seccomp", err)
	}
	for _, swap := range []struct{ host, name, with string }{
		{"allowed/in", "allowed/in", "allowed/out"},
		{"allowed/in/sub", "allowed/in", "allowed/out"},
		{"allowed/f", "allowed/f", "allowed/pipe"},
	} {
		err := build(swap.host, func() {
			must(t, unix.Renameat2(unix.AT_FDCWD, swap.name, unix.AT_FDCWD, swap.with, unix.RENAME_EXCHANGE))
		})
		if err == nil || !strings.Contains(err.Error(), "has replaced") {
			t.Errorf("%+v: got %v", swap, err)
		}
	}
}
