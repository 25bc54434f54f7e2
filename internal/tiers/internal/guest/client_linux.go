package guest

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"time"

	"github.com/libp2p/go-yamux/v5"

	"sbx/internal/tiers"
)

// patience is how long an agent may take over an answer that is due.
const patience = time.Minute

// errSilent means that the agent is still connected, and did not answer in time.
var errSilent = fmt.Errorf("%w: its agent does not answer", tiers.ErrLost)

// client is the host's end of the stream.
type client struct{ session *yamux.Session }

func connect(conn net.Conn) (*client, error) {
	session, err := yamux.Client(conn, multiplexing(0), nil)
	return &client{session}, err
}

// open sends a request on a new stream.
func (c *client) open(ctx context.Context, r request) (*yamux.Stream, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, patience, errSilent)
	defer cancel()
	stream, err := c.session.OpenStream(ctx)
	if err == nil {
		if err = during(ctx, stream, func() error { return send(stream, r) }); err != nil {
			_ = stream.Reset()
		}
	}
	return stream, lost(ctx, err)
}

// ask is open, and then waits for the first reply.
func (c *client) ask(ctx context.Context, r request) (*yamux.Stream, reply, error) {
	stream, err := c.open(ctx, r)
	if err != nil {
		return nil, reply{}, err
	}
	answer, err := await(ctx, stream)
	if err != nil {
		hangUp(stream)
	}
	return stream, answer, err
}

// call is ask for a request that has no more to it.
func (c *client) call(ctx context.Context, r request) (reply, error) {
	stream, answer, err := c.ask(ctx, r)
	if err == nil {
		hangUp(stream)
	}
	return answer, err
}

func (c *client) setUp(ctx context.Context, setup any) (tiers.Info, error) {
	message, err := json.Marshal(setup)
	if err != nil {
		return tiers.Info{}, err
	}
	answer, err := c.call(ctx, request{Op: opSetup, Setup: message})
	return answer.Info, err
}

// upload is call for a request that content follows, unless that is nil.
func (c *client) upload(ctx context.Context, r request, content io.Reader) error {
	stream, err := c.open(ctx, r)
	if err != nil {
		return err
	}
	defer stream.Reset() //nolint:errcheck // so that a failed read does not pass for the end of the file
	if content != nil {
		out := &destination{Writer: impatient{stream}}
		err = during(ctx, stream, func() error {
			_, err := io.Copy(out, content)
			return err
		})
		if err != nil && !out.failed { // else the reply says why the agent stopped reading
			return err
		}
	}
	if err == nil {
		_ = stream.CloseWrite()
	}
	_, verdict := await(ctx, stream)
	if verdict == nil {
		return lost(ctx, err)
	}
	return verdict
}

// download is call for a request that is answered with data.
func (c *client) download(ctx context.Context, r request, to io.Writer) error {
	stream, answer, err := c.ask(ctx, r)
	if err != nil {
		return err
	}
	defer hangUp(stream)
	for ; err == nil && answer.Follows > 0; answer, err = await(ctx, stream) {
		out := &destination{Writer: to}
		err = during(ctx, stream, func() error {
			_, err := io.CopyN(out, impatient{stream}, answer.Follows)
			return err
		})
		if out.failed {
			return err
		} else if err != nil {
			return lost(ctx, err)
		}
	}
	return err
}

// await reads a reply that is due.
func await(ctx context.Context, stream *yamux.Stream) (answer reply, err error) {
	ctx, cancel := context.WithTimeoutCause(ctx, patience, errSilent)
	defer cancel()
	err = during(ctx, stream, func() (err error) {
		answer, err = next(stream)
		return err
	})
	return answer, lost(ctx, err)
}

// next reads a reply, however long that takes. A fault in it is the error.
func next(stream *yamux.Stream) (answer reply, err error) {
	if err = receive(stream, largestReply, &answer); err == nil && answer.Fault != nil {
		err = answer.Fault
	}
	answer.tame()
	return answer, err
}

// during resets a stream if ctx ends before use returns.
func during(ctx context.Context, stream *yamux.Stream, use func() error) error {
	defer context.AfterFunc(ctx, func() { _ = stream.Reset() })()
	return use()
}

// lost says what an error of the stream itself means.
func lost(ctx context.Context, err error) error {
	switch {
	case err == nil || errors.As(err, new(*fault)):
		return err
	case ctx.Err() != nil:
		return context.Cause(ctx)
	}
	return fmt.Errorf("%w: %w", errCut, err)
}

// errCut means that the agent has gone, or broke the protocol.
var errCut = fmt.Errorf("%w: the connection to its agent ended", tiers.ErrLost)
