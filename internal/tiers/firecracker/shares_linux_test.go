package firecracker

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"sbx/capability"
	"sbx/internal/testbed"
	"sbx/internal/tiers"
	"sbx/internal/tiers/host"
)

func TestTheSharesHoldTheCheckpointAndNothingDenied(t *testing.T) {
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	dir, err := filepath.EvalSymlinks(t.TempDir())
	check(err)
	copied := map[string]bool{"open": true, "sub/open": true, "sub/.env": false, ".git/config": false, "sub/a.key": false, "private/f": false}
	for name := range copied {
		check(os.MkdirAll(filepath.Dir(dir+"/.shared/"+name), 0o755))
		check(os.WriteFile(dir+"/.shared/"+name, []byte("text of "+name), 0o644))
	}
	h, err := host.Open(host.Config{DataDir: dir + "/data", NoCgroups: true})
	check(err)
	defer func() { check(h.Close()) }()
	c, err := capability.Parse("test.yaml", fmt.Appendf(nil, `{resource_limits: {max_disk_mb: 1},
  filesystem_config: {mounts: [{host: %q, path: /data}], allow_hidden: false, denied_paths: ["*.key", /data/private]}}`, dir+"/.shared"))
	check(err)
	saved := testbed.Tar(t, testbed.File("workspace/large", strings.Repeat("saved", 1<<20)))
	spec := tiers.Spec{Capability: c, AllowedPaths: []string{dir}, Checkpoint: &tiers.Checkpoint{
		SHA256: fmt.Sprintf("%x", sha256.Sum256(saved)), Open: func() io.Reader { return bytes.NewReader(saved) },
	}}

	shared, err := planShares(h.View, spec)
	check(err)
	shared.checkpoint, err = (&tier{host: h}).fetch(t.Context(), spec.Checkpoint)
	check(err)
	defer shared.checkpoint.Release()
	_, err = shared.write(t.Context(), dir+"/disk", h.View.Hidden)
	check(err)
	disk, err := os.ReadFile(dir + "/disk")
	check(err)
	if !bytes.Contains(disk, saved) || shared.checkpoint.unpacked < 5<<20 {
		t.Errorf("the checkpoint is not there, or not measured: %+v", shared.checkpoint)
	}
	for name, want := range copied {
		if bytes.Contains(disk, []byte("text of "+name)) != want {
			t.Errorf("%s: want copied to be %t", name, want)
		}
	}
}
