package keeper

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"strings"
	"time"

	"sbx/internal/tiers/azure/internal/service"
)

const (
	// In base64, mostInline bytes stay well under what one argument of a shell may have.
	mostInline, mostInAFile = 45 << 10, 4 << 20
	// A call waits for a gap in what is sent, but not for long.
	gap, longestGathering = 3 * time.Millisecond, 100 * time.Millisecond
	pollsPerLease         = 6
	exitKeeperGone        = 70
)

var errKeeperGone = errors.New("its keeper has ended")

// A link carries a stream of bytes each way, by calls that name their offsets and so
// can be repeated. python/link.py is its other end. No shell sees more of what it
// carries than base64.
type link struct {
	client *service.Client
	id     string
	timing Timing
	mux    net.Conn
}

func (l *link) send(ctx context.Context) error {
	for offset := 0; ; {
		data, err := l.gather()
		if err == nil {
			err = l.persist(ctx, func(ctx context.Context) error { return l.sendAt(ctx, offset, data) })
		}
		if err != nil {
			return err
		}
		offset += len(data)
	}
}

// gather waits for something to send.
func (l *link) gather() (data []byte, _ error) {
	var first, deadline time.Time
	for part := make([]byte, 16<<10); len(data)+len(part) <= mostInAFile; deadline = time.Now().Add(gap) {
		_ = l.mux.SetReadDeadline(deadline) // Read says if it is closed
		n, err := l.mux.Read(part)
		if data = append(data, part[:n]...); first.IsZero() {
			first = time.Now()
		}
		if errors.Is(err, os.ErrDeadlineExceeded) || time.Since(first) > longestGathering {
			break
		} else if err != nil {
			return nil, err
		}
	}
	return data, nil
}

func (l *link) sendAt(ctx context.Context, offset int, data []byte) error {
	inline := ""
	if len(data) <= mostInline {
		inline = base64.StdEncoding.EncodeToString(data)
	} else if err := l.client.WriteFile(ctx, l.id, fmt.Sprint(folder, "/up-", offset), data); err != nil {
		return err
	}
	answer, err := l.relay(ctx, fmt.Sprintf("send %d %d %s", offset, len(data), inline))
	if err == nil && answer != "ok" {
		err = fmt.Errorf("its keeper answered %.80q", answer)
	}
	return err
}

func (l *link) poll(ctx context.Context) error {
	for offset := 0; ; {
		var data []byte
		err := l.persist(ctx, func(ctx context.Context) (err error) {
			data, err = l.pollAt(ctx, offset)
			return err
		})
		if err == nil && len(data) > 0 {
			_, err = l.mux.Write(data)
		}
		if err != nil {
			return err
		}
		offset += len(data)
	}
}

func (l *link) pollAt(ctx context.Context, offset int) (data []byte, _ error) {
	answer, err := l.relay(ctx, fmt.Sprintf("poll %d %.3f", offset, l.timing.Lease.Seconds()/pollsPerLease))
	if err != nil {
		return nil, err
	}
	var form, inline string
	length := -1
	if _, _ = fmt.Sscan(answer, &form, &length, &inline); form == "file" { // what is missing shows in the length
		data, err = l.client.ReadFile(ctx, l.id, fmt.Sprint(folder, "/down-", offset, "-", length))
	} else {
		data, err = base64.StdEncoding.DecodeString(inline)
	}
	if err == nil && len(data) != length {
		err = fmt.Errorf("its keeper answered %.80q, with %d bytes", answer, len(data))
	}
	return data, err
}

func (l *link) relay(ctx context.Context, words string) (answer string, _ error) {
	outcome, err := l.client.Exec(ctx, l.id, "exec python3 -I -S "+folder+"/relay.py "+words)
	switch {
	case err != nil:
		return "", err
	case outcome.ExitCode == exitKeeperGone:
		return "", errKeeperGone
	case outcome.ExitCode != 0:
		return "", fmt.Errorf("the relay to its keeper exited with %d: %.200q", outcome.ExitCode, outcome.Stderr)
	}
	return strings.TrimSpace(outcome.Stdout), nil
}

// persist tries a call for a whole lease, unless the sandbox or its keeper is gone.
func (l *link) persist(ctx context.Context, call func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, l.timing.Lease)
	defer cancel()
	for last := error(nil); ; {
		err := call(ctx)
		if status := service.Status(err); err == nil || errors.Is(err, errKeeperGone) || status == http.StatusNotFound || status == http.StatusConflict {
			return err
		} else if ctx.Err() == nil || last == nil {
			last = err
		}
		select {
		case <-time.After(l.timing.Pause):
		case <-ctx.Done():
			return fmt.Errorf("it could not be reached for %s: %w", l.timing.Lease, last)
		}
	}
}
