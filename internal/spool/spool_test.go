package spool

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"sbx/internal/input"
)

func TestAFailureSaysNothingOfWhatTheFileWasFor(t *testing.T) {
	missing := filepath.Join(t.TempDir(), "missing")
	t.Setenv("TMPDIR", missing)
	t.Setenv("TMP", missing) // for Windows
	_, err := New()
	if !strings.HasPrefix(fmt.Sprint(err), "cannot write a temporary file: ") || !strings.Contains(input.HintOf(err), "TMPDIR") {
		t.Errorf("got %v, with the hint %q", err, input.HintOf(err))
	}
}
