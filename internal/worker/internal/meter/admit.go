package meter

import (
	"cmp"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/klauspost/compress/zstd"

	"sbx/internal/price"
	"sbx/internal/worker/internal/egress"
	"sbx/internal/worker/internal/modelapi"
	"sbx/internal/worker/internal/purse"
	"sbx/jobs"
)

const (
	largestBody = 32 << 20
	// usualCap is given to a call that states none, if its model's own limit is unknown.
	usualCap = 128_000
)

// A call is one request of a job.
type call struct {
	*Meter
	to    *Upstream
	w     http.ResponseWriter
	r     *http.Request
	start time.Time

	request *modelapi.Request
	model   *price.Model
	worst   price.Worst
}

// A refusal is the meter's own answer to a call.
type refusal struct {
	status       int
	code         string
	reason, hint string
}

func (c *call) serve(base string) {
	size := int64(largestBody)
	if n := c.r.ContentLength; n >= 0 && c.r.Header.Get("Content-Encoding") == "" {
		size = min(n, size)
	}
	if c.bodies.Acquire(c.r.Context(), size) != nil {
		return
	}
	defer func() { c.bodies.Release(size) }()
	body, refused := c.read(base)
	c.bodies.Release(size - min(size, int64(len(body))))
	size = min(size, int64(len(body)))

	if refused == nil {
		refused = c.understand(strings.TrimPrefix(c.r.URL.EscapedPath(), base), body)
	}
	if refused == nil {
		refused = c.admit()
	}
	if refused == nil {
		return
	}
	c.Trail.Refuse(jobs.OnModel, fmt.Sprint(c.to.Name, ": ", c.r.Method, " ", strings.TrimPrefix(c.r.URL.Path, base)), refused.reason, refused.hint)
	c.to.Wire().WriteError(c.w, refused.status, refused.code, strings.TrimSuffix("sbx: "+refused.reason+"; "+refused.hint, "; "))
}

var unmeterable = &refusal{http.StatusForbidden, "route_not_metered", "this route cannot be metered, so it gets no key", ""}

func (c *call) read(base string) ([]byte, *refusal) {
	if strings.EqualFold(c.r.Header.Get("Upgrade"), "websocket") { // on which clients fall back to HTTP
		return nil, &refusal{http.StatusUpgradeRequired, unmeterable.code, "a WebSocket cannot be metered", "call the model over HTTP"}
	} else if c.r.Method != http.MethodPost || !strings.HasPrefix(c.r.URL.EscapedPath(), base+"/") {
		return nil, unmeterable
	}
	var from io.Reader = c.r.Body
	var err error
	switch encoding := strings.ToLower(c.r.Header.Get("Content-Encoding")); encoding {
	case "", "identity":
	case "gzip":
		from, err = gzip.NewReader(from)
	case "zstd":
		var decoder *zstd.Decoder
		if decoder, err = zstd.NewReader(from, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxMemory(largestBody)); err == nil {
			defer decoder.Close()
		}
		from = decoder
	default:
		return nil, &refusal{http.StatusUnsupportedMediaType, "invalid_request", fmt.Sprintf("the encoding %.20q is unknown", encoding), "send the request as it is, or with gzip or zstd"}
	}
	var body []byte
	if err == nil {
		body, err = io.ReadAll(io.LimitReader(from, largestBody+1))
	}
	if err != nil {
		return nil, &refusal{http.StatusBadRequest, "invalid_request", "the request cannot be read", ""}
	} else if len(body) > largestBody {
		return nil, &refusal{http.StatusRequestEntityTooLarge, "invalid_request", fmt.Sprintf("the request is larger than %d MiB", largestBody>>20), ""}
	}
	return body, nil
}

// understand finds out the most that the call can use, and at what price.
func (c *call) understand(path string, body []byte) *refusal {
	var err error
	if c.request, err = c.to.Wire().Parse(path, c.r.URL.Query(), c.r.Header, body); errors.Is(err, modelapi.ErrRoute) {
		return unmeterable
	} else if err != nil {
		return &refusal{http.StatusBadRequest, "invalid_request", err.Error(), ""}
	}
	request := c.request
	request.Compatible, c.worst = c.to.compatible() && c.recall(c.strict, c.modelKey()) == 0, request.Worst
	request.PinService = strings.HasSuffix(c.to.Target.Host, ".openai.com")

	var priced bool
	if c.model, priced = c.to.Price(request.Model, time.Now()); !priced {
		return c.setUpWrong("model_not_priced", fmt.Sprintf("the model %.100q has no price", request.Model),
			fmt.Sprintf("in the --providers file, give %s `prices: {%.100q: {input_mtok: 1.0, output_mtok: 4.0}}`, in dollars for a million tokens", c.to.Name, request.Model))
	} else if !c.model.Serves(c.worst.Service) {
		return c.setUpWrong("model_not_priced", fmt.Sprintf("the model %.100q has no price for the service %.20q", request.Model, c.worst.Service), "leave out service_tier or speed")
	}
	for _, stored := range []struct {
		named     bool
		key, what string
	}{{request.Previous != "", c.responseKey(request.Previous), "a previous_response_id"}, {request.Recalls, c.to.Name, "stored reasoning"}} {
		if !stored.named {
			continue
		}
		tokens, known := c.tokensOf(c.r.Context(), stored.key)
		if c.worst.Input += tokens; !known {
			request.Unbounded = cmp.Or(request.Unbounded, stored.what+" that is not from this attempt")
		}
	}
	switch {
	case request.Unbounded == "" || c.to.AllowUnbounded:
		return nil
	case request.Thread: // on this code, Anthropic's SDKs send the whole conversation instead
		return &refusal{http.StatusBadRequest, "thread_unsupported_request", "a thread's cost cannot be bounded beforehand", ""}
	}
	return c.setUpWrong("cost_not_bounded", "the cost cannot be bounded beforehand, because of "+request.Unbounded,
		"the operator can allow that with `allow_unbounded: true` in the --providers file")
}

func (c *call) responseKey(id string) string { return c.to.Name + " " + id }

// setUpWrong is a refusal that the operator can mend, so a job that fails on it has no verdict.
func (c *call) setUpWrong(code, reason, hint string) *refusal {
	c.noteTrouble(&Trouble{Message: fmt.Sprintf("%.300s", reason), Hint: hint})
	return &refusal{http.StatusForbidden, code, reason, hint}
}

// admit reserves the call's cost and makes it.
func (c *call) admit() *refusal {
	if refused := (*egress.Refusal)(nil); errors.As(c.Admit(c.to), &refused) { // which is in the trail already
		c.to.Wire().WriteError(c.w, refused.Status, "refused", "sbx: "+refused.Reason)
		return nil
	}
	want, unstated := c.wantedCap()
	asked := time.Now()
	reservation, err := c.Purse.Reserve(c.r.Context(), purse.Demand{Want: want, Least: c.request.LeastCap, Worst: c.worstUnder, Unbounded: c.request.Unbounded != ""})
	c.note(func(f *Findings) { f.Queued += time.Since(asked) })
	if breach := (*purse.Breach)(nil); errors.As(err, &breach) {
		return &refusal{http.StatusPaymentRequired, "budget_exceeded", breach.Message, ""}
	} else if err != nil { // its client, the job or the attempt is ending
		c.noteGivingUp()
		c.to.Wire().WriteError(c.w, http.StatusServiceUnavailable, "unavailable", "sbx: "+err.Error())
		return nil
	}
	limit := reservation.Cap
	if unstated && limit == want {
		limit = 0
	}
	c.make(reservation, limit)
	return nil
}

// wantedCap returns the output cap that would not change the call, and whether it holds without being stated.
func (c *call) wantedCap() (_ int64, unstated bool) {
	if c.request.Cap > 0 || c.request.Choices == 0 {
		return c.request.Cap, true
	}
	if longest := c.recall(c.longest, c.modelKey()); longest > 0 {
		return longest, false
	}
	return cmp.Or(c.model.ContextWindow(), usualCap), c.model.ContextWindow() > 0
}

func (c *call) modelKey() string { return c.to.Name + " " + c.request.Model }

func (c *call) worstUnder(outputCap int64) jobs.Spend {
	worst := c.worst
	worst.Output = outputCap * c.request.Choices
	return purse.SpendOf(c.model.Most(worst), worst.Input+worst.Output)
}
