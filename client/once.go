package client

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptrace"
	"sync"
	"sync/atomic"
	"time"

	"sbx/internal/api"
)

// inquestPatience is how long a request that broke off waits to learn what became of its sandbox.
const inquestPatience = 20 * time.Second

// once makes a request that must not be repeated. It tries again only while nothing was sent.
// write, unless nil, makes the body, and may be left blocked in a read of its own.
func (s *Sandbox) once(ctx context.Context, r request, write func(io.Writer) error) (*answer, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	var sent atomic.Bool
	traced := httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{WroteHeaders: func() { sent.Store(true) }})
	var resp *http.Response
	var failure error
	err := s.c.retry(ctx, func(server string, _ func()) error {
		if write != nil {
			r.body = newOutbound(write, cancel)
		}
		if resp, failure = s.c.open(traced, server, r); sent.Load() { //nolint:bodyclose // the answer does
			return nil
		}
		return failure
	})
	a := &answer{s, ctx, cancel, resp}
	if err == nil {
		err = a.explain(failure)
	}
	if err != nil {
		cancel(err)
		return nil, err
	}
	api.CloseWith(ctx, resp)
	return a, nil
}

// An outbound body starts to be written when it is first read.
type outbound struct {
	*io.PipeReader
	start func()
}

// newOutbound calls fail with an error of write's own.
func newOutbound(write func(io.Writer) error, fail func(error)) outbound {
	r, w := io.Pipe()
	return outbound{r, sync.OnceFunc(func() {
		go func() {
			err := write(w)
			if err != nil && !errors.Is(err, io.ErrClosedPipe) {
				fail(err)
			}
			_ = w.CloseWithError(err)
		}()
	})}
}

func (o outbound) Read(p []byte) (int, error) {
	o.start()
	return o.PipeReader.Read(p)
}

// An answer is the body of a response to a request that is made once.
type answer struct {
	sandbox *Sandbox
	ctx     context.Context
	cancel  context.CancelCauseFunc
	resp    *http.Response
}

func (a *answer) Read(p []byte) (int, error) {
	n, err := body{a.resp}.Read(p)
	return n, a.explain(err)
}

func (a *answer) Close() error {
	a.cancel(nil)
	return a.resp.Body.Close()
}

// explain says what a broken connection means.
func (a *answer) explain(err error) error {
	if !errors.As(err, new(brokenError)) {
		return err
	} else if a.ctx.Err() != nil {
		return context.Cause(a.ctx)
	}
	ctx, cancel := context.WithTimeout(a.ctx, inquestPatience)
	defer cancel()
	if now, err := a.sandbox.Inspect(ctx); err == nil && !now.Status.Live() {
		return errorOf(api.Ended(now))
	}
	return &Error{
		StatusCode: http.StatusInternalServerError, Code: api.CodeInterrupted, Message: "the connection to the server broke, as at a restart of that (" + err.Error() + ")",
		Hint: "the request was not repeated, and may have been carried out in part",
	}
}
