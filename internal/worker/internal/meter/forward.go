package meter

import (
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptrace"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"

	"sbx/internal/worker/internal/modelapi"
	"sbx/internal/worker/internal/purse"
)

const (
	largestError = 1 << 20
	// mostResends bounds the search for an output cap that a model takes.
	mostResends = 6
	// statusGatewayGaveUp is Cloudflare's 504.
	statusGatewayGaveUp = 524
)

// An outcome is what became of a call that was let through.
type outcome struct {
	modelapi.Reply
	// limit is the output cap that sbx put on it, or zero.
	limit int64
	// billable is set if the provider may charge for it.
	billable bool
	status   int
	trouble  *Trouble
	// respelled is set if the provider refused a max_tokens that sbx had added.
	respelled bool
	// broken is set if the client has only a part of the reply.
	broken bool
}

// make makes the call, and settles its reservation whatever happens.
func (c *call) make(reservation *purse.Reservation, limit int64) {
	defer c.fly()()
	o := &outcome{limit: limit}
	ctx, span := c.startSpan()
	defer c.settle(ctx, span, reservation, o)

	for resends := 0; c.awaitTurn(c.r.Context(), c.to) == nil; resends++ {
		response, err := c.send(ctx, o)
		if err != nil {
			c.fail(o, http.StatusBadGateway, "cannot be reached: "+err.Error())
			return
		}
		again := c.answer(response, o, span, resends < mostResends)
		_ = response.Body.Close()
		if o.broken {
			panic(http.ErrAbortHandler) // or the client would take it for whole
		} else if !again {
			return
		}
	}
}

// send uses no http.Client, which would follow a redirect with the key.
func (c *call) send(ctx context.Context, o *outcome) (*http.Response, error) {
	var written atomic.Bool
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{WroteHeaders: func() { written.Store(true) }})
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, c.to.BaseURL+c.request.Target, bytes.NewReader(c.request.Body(o.limit)))
	if err != nil {
		return nil, err
	}
	request.Header = c.to.Wire().PassHeaders(c.r.Header)
	request.Header.Set("Accept-Encoding", "identity")
	c.request.Authorize(request.Header, c.to.Key())
	o.billable = true
	response, err := c.to.transport.RoundTrip(request)
	o.billable = err == nil || written.Load()
	return response, err
}

// fail answers for a provider that gave no answer which can be passed on.
func (c *call) fail(o *outcome, status int, what string) {
	message := "the provider " + c.to.Name + " " + hide(what, c.to.Key())
	if c.ctx.Err() == nil {
		o.trouble = &Trouble{Message: message, Passing: true}
	}
	c.to.Wire().WriteError(c.w, status, "upstream_error", "sbx: "+message)
}

// answer passes a response on, unless the call must be sent again.
func (c *call) answer(response *http.Response, o *outcome, span *callSpan, mayResend bool) (again bool) {
	o.status = response.StatusCode
	// An error is free, unless it only says that someone on the way gave up waiting.
	o.billable = o.status/100 == 2 || o.status == http.StatusGatewayTimeout || o.status == statusGatewayGaveUp
	var body io.Reader = response.Body
	var err error
	switch strings.ToLower(response.Header.Get("Content-Encoding")) {
	case "", "identity":
	case "gzip":
		body, err = gzip.NewReader(body)
	default:
		err = errors.ErrUnsupported
	}
	switch {
	case err != nil:
		c.fail(o, http.StatusBadGateway, "answered in an encoding that cannot be read")
	case o.status/100 == 2:
		if o.respelled {
			c.remember(c.strict, c.modelKey(), 1)
		}
		c.relay(response, body, o, span)
	case o.status < http.StatusBadRequest:
		o.trouble = &Trouble{Message: fmt.Sprintf("the provider %s answered with a redirect, %d", c.to.Name, o.status), Hint: "correct its base_url"}
		c.to.Wire().WriteError(c.w, http.StatusForbidden, "upstream_error", "sbx: "+o.trouble.Message)
	default:
		text, _ := io.ReadAll(io.LimitReader(body, largestError))
		if mayResend && c.mend(o, text) {
			return true
		}
		c.relayError(response, text, o)
	}
	return false
}

// mend changes what sbx has added to a request, if that is why it was refused.
func (c *call) mend(o *outcome, refusal []byte) bool {
	if smaller := c.request.SmallerCap(o.limit, o.status, refusal); smaller > 0 {
		o.limit = smaller
		c.remember(c.longest, c.modelKey(), smaller)
		return true
	}
	// A gateway may pass the request on to OpenAI, whose newer models take only max_completion_tokens.
	if !c.request.Compatible || o.status != http.StatusBadRequest || !bytes.Contains(refusal, []byte("max_tokens")) {
		return false
	}
	sent := c.request.Body(o.limit)
	c.request.Compatible = false
	o.respelled = !bytes.Equal(sent, c.request.Body(o.limit))
	return o.respelled
}

func (c *call) relayError(response *http.Response, text []byte, o *outcome) {
	fault := c.to.Wire().Fault(o.status, text)
	if fault != modelapi.NoFault {
		o.trouble = &Trouble{Message: fmt.Sprintf("the provider %s answered %d %s", c.to.Name, o.status, http.StatusText(o.status)), Passing: fault == modelapi.Passing}
	}
	if fault == modelapi.Lasting {
		o.trouble.Hint = "check the worker's key for it, and the account's credit"
	}
	if o.status == http.StatusUnauthorized { // its own text shows a part of the key
		c.to.Wire().WriteError(c.w, o.status, "invalid_api_key", "sbx: the provider "+c.to.Name+" refuses the worker's key")
		return
	}
	c.writeHeader(response, o)
	_, _ = io.WriteString(c.w, hide(string(text), c.to.Key()))
}

func (c *call) relay(response *http.Response, body io.Reader, o *outcome, span *callSpan) {
	c.writeHeader(response, o)
	client, source := &flusher{w: c.w, first: span.firstChunk}, &watchedReader{Reader: body}
	_ = http.NewResponseController(c.w).Flush() // a client that has gone shows at the next write
	out := newHider(client, c.to.Key())
	o.Reply, _ = c.request.Relay(out, source, response.Header.Get("Content-Type"))
	out.flush()
	switch o.broken = source.failed; {
	case o.Fault != modelapi.NoFault:
		o.trouble = &Trouble{Message: "the provider " + c.to.Name + " ended its reply with an error", Passing: o.Fault == modelapi.Passing}
	case c.ctx.Err() == nil && (source.failed || c.request.Stream && !o.Final && len(o.FinishReasons) == 0):
		o.trouble = &Trouble{Message: "the provider " + c.to.Name + " broke its reply off", Passing: true}
	}
}

// passedBack holds the beginnings of the names of the headers that a job sees.
var passedBack = []string{
	"content-type", "retry-after", "x-should-retry", "x-request-id", "request-id", "x-ratelimit-", "anthropic-ratelimit-",
	"openai-processing-ms", "x-amzn-requestid", "x-amzn-errortype",
}

func (c *call) writeHeader(response *http.Response, o *outcome) {
	for name := range response.Header {
		if slices.ContainsFunc(passedBack, func(start string) bool { return strings.HasPrefix(strings.ToLower(name), start) }) {
			c.w.Header().Set(name, hide(response.Header.Get(name), c.to.Key()))
		}
	}
	if o.limit > 0 {
		c.w.Header().Set("Sbx-Output-Cap", strconv.FormatInt(o.limit, 10))
	}
	c.w.WriteHeader(o.status)
}

// A flusher sends each write at once.
type flusher struct {
	w     http.ResponseWriter
	first func()
}

func (f *flusher) Write(p []byte) (int, error) {
	if f.first != nil {
		f.first()
		f.first = nil
	}
	n, err := f.w.Write(p)
	if err == nil {
		err = http.NewResponseController(f.w).Flush()
	}
	return n, err
}

type watchedReader struct {
	io.Reader
	failed bool
}

func (r *watchedReader) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	r.failed = err != nil && !errors.Is(err, io.EOF)
	return n, err
}
