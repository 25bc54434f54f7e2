package guest

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"syscall"
	"testing"

	"sbx/internal/tiers"
)

func TestAnErrorKeepsItsKindBesideItsErrno(t *testing.T) {
	for _, sent := range []error{
		fmt.Errorf("%w: %w", tiers.ErrLost, syscall.EPIPE),
		fmt.Errorf("%w: %w", tiers.ErrBadCheckpoint, syscall.ENOTDIR),
		fmt.Errorf("open: %w", syscall.ENOENT),
		tiers.ErrUnsavable,
		errors.New("of no kind"),
	} {
		var wire bytes.Buffer
		var got reply
		if err := errors.Join(send(&wire, reply{Fault: faultOf(sent)}), receive(&wire, largestReply, &got)); err != nil {
			t.Fatal(err)
		}
		for _, kind := range []error{tiers.ErrLost, tiers.ErrBadCheckpoint, tiers.ErrUnsavable, syscall.EPIPE, syscall.ENOTDIR, fs.ErrNotExist} {
			if want := errors.Is(sent, kind); errors.Is(got.Fault, kind) != want {
				t.Errorf("%q arrived with errors.Is(%q) not %t", sent, kind, want)
			}
		}
	}
}
