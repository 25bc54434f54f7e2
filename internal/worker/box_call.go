package worker

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"time"

	"sbx/capability"
	"sbx/internal/api"
	"sbx/internal/jobspec"
	"sbx/internal/tiers"
	"sbx/internal/wire"
	"sbx/internal/worker/internal/httpconn"
	"sbx/jobs"
)

// lastLine is how long a client has to take the end of an answer, once its sandbox has ended.
const lastLine = time.Second

// A call is a request that is using a box.
type call struct {
	http.ResponseWriter
	r    *http.Request
	box  *box
	body *body
	ctx  context.Context
	user string
	// fail, if set, reports an error once the answer has begun.
	fail func(*api.Fault)
}

func (w *worker) serveCall(out http.ResponseWriter, r *http.Request, handle func(*call) error) {
	c := &call{ResponseWriter: out, r: r, user: r.Header.Get(api.HeaderUser), fail: func(f *api.Fault) { f.Write(out) }}
	var done func()
	var err error
	if c.box, err = w.boxes.find(r.PathValue("id")); err == nil {
		c.body, c.ctx, done, err = c.box.use(r.Context())
	}
	if err != nil {
		c.fail(faultOf(err))
		return
	}
	defer done()
	// A client that neither reads nor writes must not hold up the end of its sandbox.
	cutOff := make(chan struct{})
	stop := context.AfterFunc(c.body.ctx, func() {
		defer close(cutOff)
		_, _ = http.NewResponseController(out).SetWriteDeadline(time.Now().Add(lastLine)), r.Body.Close()
	})
	if err := handle(c); err != nil {
		c.fail(c.box.explain(c.body, err))
	}
	if !stop() {
		<-cutOff
	}
}

func (c *call) answer(value any) error {
	c.Header().Set("Content-Type", "application/json")
	return json.NewEncoder(c).Encode(value)
}

func (c *call) flush() { _ = http.NewResponseController(c.ResponseWriter).Flush() } // the next write fails too

// begin starts an answer of bytes, after which an error can only trail it.
func (c *call) begin(contentType string) {
	c.Header().Set("Content-Type", contentType)
	c.WriteHeader(http.StatusOK)
	c.fail = func(f *api.Fault) { f.Trail(c) }
}

// readOrder reads a command as JSON. What follows the end of its line is more of its stdin.
func (c *call) readOrder() (o order, err error) {
	head := &io.LimitedReader{R: c.r.Body, N: wire.MaxJobBytes}
	decoder := strictDecoder(api.BoundJSON(head, wire.MaxJobBytes))
	o = order{Exec: &jobs.Exec{}, user: c.user, started: func(string) {}}
	if err := decoder.Decode(o.Exec); err != nil {
		return o, fmt.Errorf("the request, of at most %d MiB: %w", wire.MaxJobBytes>>20, err)
	}
	if o.job, err = jobspec.ExecJob(o.Exec, c.box.spec.Capability); err != nil {
		return o, err
	}
	// With nothing to read, a command gets no pipe, which some would wait on or prefer to their arguments.
	if rest := c.r.ContentLength - decoder.InputOffset(); c.r.ContentLength < 0 || rest > 1 || o.Stdin != "" {
		o.stdin = io.MultiReader(strings.NewReader(o.Stdin), &afterLine{rest: io.MultiReader(decoder.Buffered(), c.r.Body)})
	}
	return o, nil
}

// afterLine skips the line break that its reader starts with.
type afterLine struct {
	rest  io.Reader
	begun bool
}

func (a *afterLine) Read(p []byte) (int, error) {
	n, err := a.rest.Read(p)
	if n > 0 && !a.begun {
		if a.begun = true; p[0] == '\n' {
			n = copy(p, p[1:n])
		}
	}
	return n, err
}

func (c *call) exec() error {
	o, err := c.readOrder()
	if err != nil {
		return badRequest(err)
	}
	if c.r.URL.Query().Get("stream") != "true" {
		result, err := c.box.exec(c.ctx, c.body, o)
		if err != nil {
			return err
		}
		return c.answer(result)
	}
	c.Header().Set("Content-Type", "application/jsonl")
	var writing sync.Mutex
	send := func(line api.ExecLine, now bool) error {
		writing.Lock()
		defer writing.Unlock()
		err := json.NewEncoder(c).Encode(line)
		if now {
			c.flush()
		}
		return err
	}
	begun, begin := context.WithCancel(c.ctx)
	defer begin()
	stream := func(name wire.Stream) io.Writer {
		return writerFunc(func(p []byte) (int, error) {
			<-begun.Done() // the id goes first
			return len(p), send(api.ExecLine{Stream: name, Data: p}, true)
		})
	}
	o.stdout, o.stderr = stream(wire.Stdout), stream(wire.Stderr)
	o.started = func(id string) {
		_ = send(api.ExecLine{ID: id}, o.Terminal != nil) // a client that has gone ends the context
		begin()
	}
	c.fail = func(f *api.Fault) { _ = send(api.ExecLine{Problem: &f.Problem}, true) }
	result, err := c.box.exec(c.ctx, c.body, o)
	if err != nil {
		return err
	}
	return send(api.ExecLine{Result: result}, false)
}

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(p []byte) (int, error) { return f(p) }

func (c *call) resize() error {
	var size jobs.Window
	if err := json.NewDecoder(io.LimitReader(c.r.Body, bufio.MaxScanTokenSize)).Decode(&size); err != nil {
		return badRequest(err)
	}
	r := c.body.monitor.find(c.r.PathValue("exec"))
	if r == nil {
		return api.NewFault(http.StatusNotFound, "", "no command with that id is running", "")
	}
	r.tree.Resize(tiers.Window(size))
	return c.answer(api.Empty{})
}

// forward makes the request and its answer the two ways of a connection. With the port 0 it only checks the permission.
func (c *call) forward() error {
	port, err := strconv.ParseUint(c.r.PathValue("port"), 10, 16)
	if err != nil {
		return badRequest(errors.New("a port is a number from 1 to 65535"))
	}
	e := jobs.Event{Category: jobs.AboutNetwork, Action: "forward", Target: fmt.Sprint("port ", port), User: c.user}
	if e.Allowed = c.box.spec.Capability.Permits(capability.PermListen); !e.Allowed {
		e.Target = strings.Replace(e.Target, "port 0", "any port", 1)
		e.Level, e.Details = jobs.LevelWarning, map[string]any{"reason": "it lacks the permission listen"}
		c.body.trail.Fold(e)
		return &tiers.Refusal{Reason: "the sandbox may take no connections", Hint: "create it with `permissions: [listen]`"}
	} else if port == 0 {
		return c.answer(api.Empty{})
	}
	conn, err := c.body.sandbox.Dial(c.ctx, uint16(port))
	if err != nil {
		return fmt.Errorf("port %d of the sandbox: %w", port, err)
	}
	defer context.AfterFunc(c.ctx, func() { httpconn.Reset(conn) })()
	defer conn.Close() //nolint:errcheck // the other end has had its say
	c.body.trail.Fold(e)
	c.begin("application/octet-stream")
	c.flush()
	go func() {
		if _, err := io.Copy(conn, c.r.Body); err == nil {
			_ = httpconn.CloseWrite(conn)
		}
	}()
	_, err = io.Copy(writerFunc(func(p []byte) (int, error) {
		defer c.flush()
		return c.Write(p)
	}), conn)
	return err
}
