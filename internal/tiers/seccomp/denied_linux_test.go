package seccomp

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"testing"

	"sbx/internal/tiers/internal/conformance"
	"sbx/internal/tiers/internal/hostview"
)

func TestAMountIsSearchedForEachJob(t *testing.T) {
	tools, data := linkFree(t, t.TempDir()), linkFree(t, t.TempDir())
	s := conformance.Open(t, subject, conformance.Setting{})
	s.AllowedPaths = []string{data}
	s.Host.View.Toolchains = append(s.Host.View.Toolchains, hostview.Share{Path: "/opt/tools", Source: tools})
	must(t, errors.Join(os.WriteFile(tools+"/a.key", nil, 0o644), os.WriteFile(tools+"/open", nil, 0o644)))
	for _, name := range []string{"first.key", "second.key"} {
		must(t, os.WriteFile(data+"/"+name, nil, 0o644))
		b := s.Create(t, fmt.Sprintf(`filesystem_config: {mounts: [{host: %q, path: /opt/data}], denied_paths: ["/opt/*.key", .env]}`, data), nil)
		b.Want("", `cat /opt/tools/open && [ -e "/opt/data/$1" ]`, name)
		b.Refuses(`cat /opt/tools/a.key || cat "/opt/data/$1" || echo > .env`, name)
	}
}

func TestAJobCanStartInAFolderThatItMayNotUse(t *testing.T) {
	b := conformance.Open(t, subject, conformance.Setting{}).Create(t, `{user: root, filesystem_config: {denied_paths: ["/workspace/*"]}}`, nil)
	b.Want("/workspace", `pwd`)
	b.Refuses(`ls || echo > f`)
	if _, err := b.Files(); !errors.Is(err, fs.ErrPermission) {
		t.Errorf("its files gave %v", err)
	}
}
