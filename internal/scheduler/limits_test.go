package scheduler_test

import (
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/url"
	"regexp"
	"runtime"
	"strings"
	"testing"
	"time"

	"sbx/internal/access"
	"sbx/internal/api"
	"sbx/internal/scheduler"
	"sbx/internal/wire"
)

// A stoppedAPI has a clock that only its test moves.
type stoppedAPI struct {
	*checkedAPI
	*scheduler.Scheduler
	now time.Time
}

func serveStopped(t *testing.T) *stoppedAPI {
	a := &stoppedAPI{checkedAPI: serveChecked(t), now: time.Now()}
	var err error
	a.Scheduler, err = scheduler.New(scheduler.Config{Queue: a.queue, Log: slog.New(slog.DiscardHandler)})
	must(t, err)
	a.SetClock(func() time.Time { return a.now })
	a.public = a.PublicHandler()
	return a
}

// from returns the status of a request that claims an address.
func (a *stoppedAPI) from(address, token string) int {
	r, reply := &http.Request{Method: http.MethodGet, URL: &url.URL{Path: "/v1/batches"}, Header: http.Header{"Authorization": {"Bearer " + token}}, RemoteAddr: address}, httptest.NewRecorder()
	a.public.ServeHTTP(reply, r)
	return reply.Code
}

func TestEachTokenHasARate(t *testing.T) {
	a := serveStopped(t)
	ada, bob := a.issue(access.User, "ada"), a.issue(access.User, "bob")
	token, err := access.ParseToken(ada)
	must(t, err)
	for _, allowance := range []int{200_000, 20_000} {
		a.Spend(token, allowance-1)
		a.call(ada, 200, "GET /v1/batches")
		for pattern, private := range scheduler.Routes() {
			if !private {
				a.refuse(ada, 429, api.CodeRateLimited, regexp.MustCompile(`\{.*?\}`).ReplaceAllString(pattern, "0"), requestBody{})
			}
		}
		respelled := token
		respelled.Pin = "other"
		a.call(respelled.Encode(), 429, "GET /v1/batches")
		a.call(bob, 200, "GET /v1/batches")
		a.call(operator, 200, "GET /v1/batches")
		a.now = a.now.Add(time.Second)
	}
}

func TestFailedSignInsLockOutNoGoodToken(t *testing.T) {
	a := serveStopped(t)
	ada, wrong := a.issue(access.User, "ada"), access.NewToken(access.User, access.Endpoint{}).Encode()
	want := func(status int, address, token string) {
		t.Helper()
		if got := a.from(address, token); got != status {
			t.Fatalf("%s with %.12q: got %d, want %d", address, token, got, status)
		}
	}
	for _, c := range []struct{ same, other string }{{"192.0.2.1:%d", "192.0.2.2:1"}, {"[2001:db8::%d]:1", "[2001:db8:0:1::1]:1"}} {
		for _, allowance := range []int{1000, 10} {
			for n := range allowance {
				want(401, fmt.Sprintf(c.same, n), []string{wrong, "", "nonsense"}[n%3])
			}
			for token, status := range map[string]int{wrong: 429, "nonsense": 429, ada: 200} {
				want(status, fmt.Sprintf(c.same, 1), token)
			}
			want(401, c.other, wrong)
			a.now = a.now.Add(time.Second)
		}
	}

	const shared = "192.0.2.1:1234" // that of call
	flood := func() {
		for range 100 {
			a.from(shared, wrong)
		}
	}
	flood()
	a.refuse("", 429, api.CodeRateLimited, "GET /v1/batches", requestBody{})
	a.call(operator, 200, "DELETE /v1/tokens/ada")
	want(429, shared, ada)
	late := a.issue(access.User, "late")
	want(429, shared, late) // since the store is not asked
	a.now = a.now.Add(time.Second)
	flood()
	want(200, shared, late)
}

func TestManyAddressesTakeBoundedMemory(t *testing.T) {
	a := serveStopped(t)
	for n := range 1<<16 + 10 {
		a.from(fmt.Sprintf("[2001:db8:%x:%x::]:1", n>>16, n&0xffff), "")
	}
	if n := a.Addresses(); n == 0 || n > 1<<16 {
		t.Errorf("%d are on record", n)
	}
}

// An endless reader repeats a text.
type endless struct {
	text string
	read int
}

func (e *endless) Read(p []byte) (int, error) {
	n := copy(p, e.text[e.read%len(e.text):])
	e.read += n
	return n, nil
}

func TestWhatIsTooLargeOrDeepIsRefusedInLittleMemory(t *testing.T) {
	a := serveChecked(t)
	submission, _, _ := strings.Cut(batchBody(toJSON(t, api.Submission{Key: digest("large")}), "JOBS").text, "JOBS")
	const batch, sandbox = "/v1/batches/0123456789ab", "/v1/sandboxes/0123456789ab"
	for _, c := range []struct {
		path, start, repeated string
		size, mostMB          int64
		want                  string
	}{
		{sandbox, `{"name": "`, "x", 64 << 20, 8, "larger than 512 KiB"},
		{sandbox, `{}`, " ", 64 << 20, 8, "larger than 512 KiB"},
		{sandbox, `{"capability": `, "[", 64 << 20, 8, "nested more than 200 deep"},
		{"/v1/calls/0", `{"result": "`, "x", 64 << 20, 8, "larger than 513 KiB"},
		{batch, submission + `{"context": {"a": `, "[", 1 << 20, 16, "job 1: it is nested more than 200 deep"},
		{batch, submission + `{"context": {"a": [`, "{},", 6 << 20, 48, "job 1: it has more than 1000000 values"},
		{batch, submission + `{"stdin": "`, "x", wire.MaxJobBytes, 256, "job 1: it is larger than 64 MiB"},
	} {
		filler := &endless{text: strings.Repeat(c.repeated, 4096)}
		body := io.MultiReader(strings.NewReader(c.start), io.LimitReader(filler, c.size), strings.NewReader("\n\r\n--part--\r\n"))
		r, reply := httptest.NewRequestWithContext(t.Context(), http.MethodPut, c.path, body), httptest.NewRecorder()
		r.Header.Set("Content-Type", "multipart/form-data; boundary=part")
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		a.server.Config.Handler.ServeHTTP(reply, r)
		runtime.ReadMemStats(&after)
		problem, mb := fromJSON[api.Problem](t, reply.Body.String()), int64(after.TotalAlloc-before.TotalAlloc)>>20
		if reply.Code != 400 || !strings.Contains(problem.Error, c.want) || problem.Hint == "" || mb > c.mostMB {
			t.Errorf("%s: got %d and %+v, with %d MB", c.want, reply.Code, problem, mb)
		}
	}
}

func TestABatchHasAtMostTenMillionJobs(t *testing.T) {
	if last, past := scheduler.CheckNumber(10_000_000), scheduler.CheckNumber(10_000_001); last != nil || past == nil {
		t.Errorf("got %v and %v", last, past)
	}
}
