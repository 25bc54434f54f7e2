package guest

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"net"
	"strings"
	"testing"

	"sbx/internal/tiers"
)

type saver struct {
	Inside
	text string
	err  error
}

func (saver) Info() tiers.Info { return tiers.Info{} }

func (s saver) Save(_ context.Context, archive io.Writer) error {
	_, err := io.WriteString(archive, s.text)
	return errors.Join(err, s.err)
}

func TestASaveBringsTheArchiveAndItsError(t *testing.T) {
	for _, inside := range []saver{{text: strings.Repeat("archive", 1<<18)}, {text: "some", err: tiers.ErrUnsavable}} {
		near, far := net.Pipe()
		go func() { _ = Serve(far, func([]byte) (Inside, error) { return inside, nil }) }()
		c, err := connect(near)
		if err == nil {
			_, err = c.setUp(t.Context(), nil)
		}
		if err != nil {
			t.Fatal(err)
		}
		var got bytes.Buffer
		if err := c.save(t.Context(), request{Op: opSave}, &got, 2<<20); !errors.Is(err, inside.err) || err == nil && got.String() != inside.text {
			t.Errorf("got %d bytes and %v", got.Len(), err)
		}
		if err := c.save(t.Context(), request{Op: opSave}, io.Discard, 3); !errors.Is(err, cmp.Or(inside.err, errOverlong)) {
			t.Errorf("with no room: %v", err)
		}
		_ = c.session.Close()
	}
}

func TestASaveThatBreaksOffIsAnError(t *testing.T) {
	for _, sent := range []string{"", "\x00\x00\x00\x04ab", "\x00\x00\x00\x02ab", "\x00\x00\x00\x02ab\x00\x00\x00\x00"} {
		c, _ := hostile(t, func(w io.Writer) { _, _ = io.WriteString(w, sent) })
		if err := c.save(t.Context(), request{Op: opSave}, io.Discard, 1<<20); !errors.Is(err, tiers.ErrLost) {
			t.Errorf("%q: got %v", sent, err)
		}
	}
}
