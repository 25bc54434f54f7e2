package cgroup

import (
	"os"
	"path/filepath"
	"testing"
)

func TestOnlyAUnitThatSystemdKeepsIsRefused(t *testing.T) {
	const systemctl = `#!/bin/sh
case "$1 $5" in
"--system kept.service" | "--user kept.scope") printf 'Delegate=no\nLoadState=loaded\n' ;;
*given*) printf 'Delegate=yes\nLoadState=loaded\n' ;;
*silent*) exit 1 ;;
*) printf 'Delegate=no\nLoadState=not-found\n' ;;
esac`
	bin := t.TempDir()
	must(t, os.WriteFile(filepath.Join(bin, "systemctl"), []byte(systemctl), 0o755))
	t.Setenv("PATH", bin)
	for own, refused := range map[string]bool{
		"/cg/system.slice/kept.service":                         true,
		"/cg/user.slice/user@1000.service/app.slice/kept.scope": true,
		"/cg/system.slice/given.service":                        false,
		"/cg/system.slice/silent.service":                       false,
		"/cg/system.slice/unknown.scope":                        false,
		"/cg/by-hand":                                           false,
	} {
		if err := checkDelegated(own); (err != nil) != refused {
			t.Errorf("%s: got %v", own, err)
		}
	}
}
