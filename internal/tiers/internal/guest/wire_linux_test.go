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

func TestAFaultOfTheImageArrivesWithItsHint(t *testing.T) {
	sent := &tiers.PullError{Reference: "sha256:ab", Err: errors.New("it has no user ada"), Hint: "name another", Lasting: true}
	var wire bytes.Buffer
	var got reply
	if err := errors.Join(send(&wire, reply{Fault: faultOf(sent)}), receive(&wire, largestReply, &got)); err != nil {
		t.Fatal(err)
	}
	if pull := (*tiers.PullError)(nil); !errors.As(got.Fault, &pull) || pull.Error() != sent.Error() || pull.Hint != sent.Hint || !pull.Lasting {
		t.Errorf("got %+v", pull)
	}
}
