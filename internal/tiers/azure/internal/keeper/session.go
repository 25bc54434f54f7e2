// Package keeper puts a small Python program into a remote sandbox, and talks to it.
// The service can only run a shell command to its end and move a file. The keeper adds
// the rest: it runs as root, starts the job's commands as nobody, and holds them to
// their limits. Nothing that comes from it is trusted.
package keeper

import (
	"archive/zip"
	"bytes"
	"cmp"
	"context"
	"embed"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"strings"
	"sync"
	"time"

	"github.com/libp2p/go-yamux/v5"

	"sbx/internal/tiers"
	"sbx/internal/tiers/azure/internal/service"
)

const folder = "/.sbx"

//go:embed python/*.py
var source embed.FS

// Timing says how patient both ends are.
type Timing struct {
	// Lease is how long either goes on without word from the other.
	Lease time.Duration
	// Pause comes after a call that has failed.
	Pause time.Duration
}

// A Session is the connection to one keeper.
type Session struct {
	// Faults are those of its calls to the service.
	Faults service.Faults

	mux   *yamux.Session
	ctx   context.Context // ends with it, and has the reason
	end   context.CancelCauseFunc
	pumps sync.WaitGroup
}

// Start starts the keeper of a sandbox that is running. ctx bounds only that.
func Start(ctx context.Context, client *service.Client, id string, timing Timing) (*Session, error) {
	if err := install(ctx, client, id, timing.Lease); err != nil {
		return nil, err
	}
	config := yamux.DefaultConfig()
	config.EnableKeepAlive, config.MeasureRTTInterval, config.ConnectionWriteTimeout = false, 24*time.Hour, 3*timing.Lease
	config.MaxStreamWindowSize, config.LogOutput = mostInAFile, io.Discard
	ours, theirs := net.Pipe()
	mux, err := yamux.Client(theirs, config, nil)
	if err != nil {
		return nil, err
	}
	s := &Session{mux: mux}
	s.ctx, s.end = context.WithCancelCause(s.Faults.Counting(context.Background()))
	l := &link{client: client, id: id, timing: timing, mux: ours}
	for _, pump := range []func(context.Context) error{l.send, l.poll} {
		s.pumps.Go(func() { s.Lose(pump(s.ctx)) })
	}
	context.AfterFunc(s.ctx, func() { _, _ = ours.Close(), mux.Close() })
	return s, nil
}

func install(ctx context.Context, client *service.Client, id string, lease time.Duration) error {
	var program bytes.Buffer
	archive := zip.NewWriter(&program)
	files, _ := fs.Sub(source, "python")
	if err := errors.Join(archive.AddFS(files), archive.Close()); err != nil {
		return err
	}
	if err := client.WriteFile(ctx, id, folder+"/keeper.zip", program.Bytes()); err != nil {
		return fmt.Errorf("upload the keeper: %w", err)
	}
	outcome, err := client.Exec(ctx, id, fmt.Sprintf("exec python3 -I -S %s/keeper.zip %.3f", folder, lease.Seconds()))
	if err != nil {
		return fmt.Errorf("start the keeper: %w", err)
	} else if outcome.ExitCode != 0 {
		lines := strings.Split(strings.TrimSpace(outcome.Stderr), "\n")
		return &tiers.Refusal{
			Reason: fmt.Sprintf("the azure tier cannot start its keeper in the sandbox: %.300q", lines[len(lines)-1]),
			Hint:   "--azure-disk must name a disk that has Python 3.9 or later as python3, and whose user is root",
		}
	}
	return nil
}

// Lose ends the session for a reason, unless it has ended.
func (s *Session) Lose(why error) {
	// Not wrapped, or an error of the connection could pass for one about a file.
	s.end(fmt.Errorf("%w: %s", tiers.ErrLost, why.Error()))
}

// Close ends the session, and waits for its calls. The keeper then ends with its lease.
func (s *Session) Close() {
	s.Lose(errors.New("it was closed"))
	s.pumps.Wait()
}

// Done is closed when the session has ended.
func (s *Session) Done() <-chan struct{} { return s.ctx.Done() }

// Err wraps tiers.ErrLost once the session has ended.
func (s *Session) Err() error { return context.Cause(s.ctx) }

// Open opens a stream and sends its first message.
func (s *Session) Open(ctx context.Context, request any) (*Stream, error) {
	inner, err := s.mux.OpenStream(ctx)
	if err != nil {
		return nil, s.explain(ctx, err)
	}
	stream := &Stream{inner, s}
	defer context.AfterFunc(ctx, stream.Abort)()
	if err := stream.Send(request, nil); err != nil {
		stream.Abort()
		return nil, s.explain(ctx, err)
	}
	return stream, nil
}

// Begin is Open for a request whose first answer may be a Failure. ctx bounds only that.
func (s *Session) Begin(ctx context.Context, request, answer any) (*Stream, error) {
	stream, err := s.Open(ctx, request)
	if err != nil {
		return nil, err
	}
	return stream, stream.Await(ctx, answer)
}

// Call opens a stream for as long as use takes, or ctx lasts.
func (s *Session) Call(ctx context.Context, request any, use func(*Stream) error) error {
	stream, err := s.Open(ctx, request)
	if err != nil {
		return err
	}
	defer stream.Abort()
	defer context.AfterFunc(ctx, stream.Abort)()
	if err := use(stream); err != nil {
		return s.explain(ctx, err)
	}
	return nil
}

// Accept returns the next stream that the keeper opens.
func (s *Session) Accept() (*Stream, error) {
	inner, err := s.mux.AcceptStream()
	if err != nil {
		return nil, err
	}
	return &Stream{inner, s}, nil
}

// explain returns the cause of an error, if that is the end of ctx or of the session.
func (s *Session) explain(ctx context.Context, err error) error {
	return cmp.Or(ctx.Err(), s.Err(), err)
}
