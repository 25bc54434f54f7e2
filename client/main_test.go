package client_test

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/gofrs/flock"
)

// TestMain gives the examples an installed sbx and a data directory of their own.
func TestMain(m *testing.M) {
	dir, err := os.MkdirTemp("", "sbx-examples")
	check(err)
	defer func() { check(os.RemoveAll(dir)) }()
	sbx := filepath.Join(dir, "sbx.exe")
	check(errors.Join(
		os.Setenv("SBX_BIN", sbx), os.Setenv("SBX_DATA_DIR", filepath.Join(dir, "data")), os.Setenv("SBX_LINGER", "1"),
		os.Unsetenv("SBX_TOKEN"), os.Unsetenv("SBX_SERVER"), os.Setenv("CGO_ENABLED", "0"), os.Chmod(dir, 0o755)))
	if words, err := exec.Command("go", "build", "-o", sbx, "../cmd/sbx").CombinedOutput(); err != nil {
		panic(fmt.Sprintf("cannot build sbx: %v\n%s", err, words))
	}
	if words, err := exec.Command(sbx, "run", "--tier", "seccomp", "curl", "--version").CombinedOutput(); err != nil && os.Getenv("CI") == "" {
		fmt.Printf("skipping the examples, which need the seccomp tier and curl:\n%s", words)
		return
	}
	m.Run()
	workers, _ := filepath.Glob(filepath.Join(dir, "data/local/*.alive"))
	for _, alive := range workers { // which each holds until it ends
		lock := flock.New(alive)
		check(errors.Join(lock.RLock(), lock.Close()))
	}
}
