package scheduler

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"sbx/internal/api"
	"sbx/internal/queue"
)

const (
	// drainPatience is how long a client of HTTP/1 may pause in sending what is no longer needed.
	drainPatience = time.Second
	// routeLife is less than it takes to give a worker up for gone.
	routeLife = localGrace / 2
)

// routeTo is enterBox, but spares a sandbox in steady use most reads of the store. Its
// worker and creator never change, and the worker refuses a request once it has ended.
func (s *Scheduler) routeTo(r *http.Request, name string) (*queue.Box, error) {
	if known, ok := s.routed.Load(name); ok && known.(*queue.Box).Creator == userOf(r) {
		return known.(*queue.Box), nil
	}
	box, err := s.enterBox(r, name)
	if err == nil && box.ID == name { // a name may pass to another
		if _, had := s.routed.LoadOrStore(name, box); !had {
			time.AfterFunc(routeLife, func() { s.routed.Delete(name) })
		}
	}
	return box, err
}

// relay passes a request on to the worker of its sandbox, once, and both ways at the same time.
func (s *Scheduler) relay(w *response, r *http.Request) error {
	box, err := s.routeTo(r, r.PathValue("sandbox"))
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(r.Context())
	defer cancel()
	body, finish := passBody(w, r)
	defer finish()
	rest := strings.SplitN(r.URL.EscapedPath(), "/", 5)[4]
	resp, err := s.send(ctx, r.Method, workerURL(box.Worker, "/v1/sandboxes/"+box.ID+"/"+rest+"?"+r.URL.Query().Encode()), body, r.ContentLength) //nolint:bodyclose // the end of ctx does
	if err != nil {
		w.fail(r, s.diagnose(ctx, box, err))
		return nil
	}
	api.CloseWith(ctx, resp)
	for _, name := range []string{"Content-Type", "Content-Length"} {
		w.Header()[name] = resp.Header[name]
	}
	w.Header().Set("X-Content-Type-Options", "nosniff")
	if resp.Header.Get("Content-Type") == "application/jsonl" {
		if err := passLines(w, resp.Body); err != nil {
			return json.NewEncoder(w).Encode(api.ExecLine{Problem: &s.diagnose(ctx, box, err).Problem})
		}
		return nil
	}
	to := io.Writer(w)
	if resp.ContentLength < 0 {
		to = flushing{w}
		_, _ = to.Write(nil) // a connection is open before either end has spoken
	}
	fault := (*api.Fault)(nil)
	if _, err := io.Copy(to, resp.Body); err != nil {
		fault = s.diagnose(ctx, box, err)
		if resp.Header.Get("Content-Type") == "application/x-tar" { // as a worker spoils one
			_, _ = w.Write([]byte("!"))
		}
	} else {
		fault = api.TrailingFault(resp)
	}
	if fault != nil {
		fault.Trail(w)
	}
	return nil
}

// passBody returns a request's body in a form whose reader can be stopped. Many
// clients of HTTP/1 read nothing until they have sent all, so finish takes the rest.
func passBody(w *response, r *http.Request) (body io.Reader, finish func()) {
	if r.ContentLength == 0 {
		return nil, func() {}
	}
	control := http.NewResponseController(w)
	_ = control.EnableFullDuplex() // which HTTP/2 is anyway
	var finishing atomic.Bool
	reader, writer := io.Pipe()
	drained := make(chan struct{})
	go func() {
		defer close(drained)
		_, err := io.Copy(writer, r.Body)
		_ = writer.CloseWithError(err)
		for more := errors.Is(err, io.ErrClosedPipe) && r.ProtoMajor == 1; more; more = err == nil {
			if finishing.Load() {
				_ = control.SetReadDeadline(time.Now().Add(drainPatience))
			}
			_, err = io.CopyN(io.Discard, r.Body, 64<<10)
		}
	}()
	return reader, func() {
		if _ = reader.Close(); r.ProtoMajor > 1 {
			return
		}
		select {
		case <-drained:
		default:
			finishing.Store(true)
			_, _ = control.Flush(), control.SetReadDeadline(time.Now().Add(drainPatience))
			<-drained
			_ = control.SetReadDeadline(time.Time{})
		}
	}
}

// passLines copies whole lines only, so that one more can follow an error.
func passLines(w *response, from io.Reader) error {
	for lines := bufio.NewReaderSize(from, 64<<10); ; {
		line, err := lines.ReadBytes('\n')
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if _, err := w.Write(line); err != nil {
			return err
		}
		if lines.Buffered() == 0 {
			w.flush()
		}
	}
}

type flushing struct{ w *response }

func (f flushing) Write(p []byte) (int, error) {
	defer f.w.flush()
	return f.w.Write(p)
}

// diagnose says what a failed request to a sandbox's worker means for its user.
func (s *Scheduler) diagnose(ctx context.Context, box *queue.Box, err error) *api.Fault {
	if fault := (*api.Fault)(nil); errors.As(err, &fault) && fault.Code != api.CodeNoSandbox {
		return fault
	}
	if now, failure := s.look(ctx, box); failure == nil && !now.Status.Live() {
		return api.Ended(now)
	}
	return api.NewFault(http.StatusInternalServerError, api.CodeInterrupted, "the way to the sandbox's worker broke: "+err.Error(),
		"the request was not repeated, and may have been carried out in part; sbx inspect shows the sandbox")
}
