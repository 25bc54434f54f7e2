package scheduler_test

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"log/slog"
	"net"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"sbx/capability"
	"sbx/client"
	"sbx/internal/queuetest"
	"sbx/jobs"
	"sbx/jobs/queue"
	"sbx/scheduler"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// serve runs a scheduler until the test ends.
func serve(t *testing.T) (*client.Client, *queue.Queue, *httptest.Server) {
	t.Helper()
	q := queuetest.Start(t).Connect()
	s, stopped := scheduler.New(q, slog.New(slog.DiscardHandler)), make(chan error)
	go func() { stopped <- s.Run(t.Context()) }()
	t.Cleanup(func() { must(t, <-stopped) })
	server := httptest.NewServer(s.Handler())
	t.Cleanup(server.Close)
	return client.New(func(ctx context.Context) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "tcp", server.Listener.Addr().String())
	}), q, server
}

type content struct {
	lines   string
	uploads map[string]string
}

func (c content) Jobs() io.Reader { return strings.NewReader(c.lines) }

func (c content) Uploads() iter.Seq2[string, io.Reader] {
	return func(yield func(string, io.Reader) bool) {
		for digest, text := range c.uploads {
			if !yield(digest, strings.NewReader(text)) {
				return
			}
		}
	}
}

func digest(text string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(text))) }

func line(change func(*jobs.Job)) string {
	job := jobs.Job{ID: "1", Shell: "true", Capability: capability.Default()}
	change(&job)
	text, _ := json.Marshal(job)
	return string(text) + "\n"
}

func submission(name string, n int) client.Submission {
	var lines strings.Builder
	for i := range n {
		lines.WriteString(line(func(j *jobs.Job) { j.ID, j.Task = fmt.Sprint(i), strings.Repeat("t", 2000) }))
	}
	return client.Submission{Settings: jobs.Settings{Name: name}, Content: content{lines: lines.String()}, Key: digest(name)}
}

func TestTheServerChecksWhatAnyClientSends(t *testing.T) {
	c, q, _ := serve(t)
	good := line(func(*jobs.Job) {})
	for want, bad := range map[string]content{
		"no jobs":        {},
		"job 2: invalid": {lines: good + "nonsense\n"},
		"more after":     {lines: strings.TrimSpace(good) + good},
		"unknown field":  {lines: strings.Replace(good, `{"id"`, `{"grader":{},"id"`, 1)},
		"capability":     {lines: line(func(j *jobs.Job) { j.Capability = nil })},
		"max_memory_mb":  {lines: line(func(j *jobs.Job) { j.Capability.Limits.MaxMemoryMB = 0 })},
		"cannot enforce": {lines: strings.Replace(good, `"capability":{`, `"capability":{"image":"python",`, 1)},
		"files":          {lines: line(func(j *jobs.Job) { j.Files = map[string]string{"../x": ""} })},
		"budget":         {lines: line(func(j *jobs.Job) { j.Capability.Limits.MaxCostUSD = 2 })},
		"was not sent":   {lines: line(func(j *jobs.Job) { j.Uploads = []jobs.Upload{{To: "x", SHA256: digest("x")}} })},
		"other content":  {lines: good, uploads: map[string]string{digest("x"): "y"}},
		"unexpected":     {lines: good, uploads: map[string]string{"a.>": "y"}},
	} {
		settings := jobs.Settings{Name: "b", Budget: jobs.Budget{MaxCostUSD: jobs.Dollars(1)}}
		_, _, err := c.Submit(t.Context(), client.Submission{Settings: settings, Content: bad, Key: digest(want)})
		if refusal := (*client.Error)(nil); !errors.As(err, &refusal) || refusal.StatusCode != 400 || !strings.Contains(err.Error(), want) {
			t.Errorf("want a refusal with %q, got %v", want, err)
		}
	}
	batches, err := c.Batches(t.Context())
	marks, marksErr := q.OpenBatches(t.Context())
	if len(batches)+len(marks) != 0 || err != nil || marksErr != nil {
		t.Errorf("left %v and %v: %v, %v", batches, marks, err, marksErr)
	}
}

func TestABatchIsFoundByIDPrefixOrName(t *testing.T) {
	c, _, _ := serve(t)
	var ids []string
	for _, name := range []string{"..", "a/b?c#d *", "a/b?c#d *"} {
		s := submission(name, 1)
		s.New = true
		batch, _, err := c.Submit(t.Context(), s)
		must(t, err)
		ids = append(ids, batch.ID)
	}
	for name, want := range map[string]string{ids[1]: ids[1], ids[1][:9]: ids[1], "..": ids[0], "a/b?c#d *": ids[2]} {
		if batch, err := c.Batch(t.Context(), name); err != nil || batch.ID != want {
			t.Errorf("%q: got %+v, %v", name, batch, err)
		}
	}
	for _, name := range []string{"*", ">", "ffffffffffff"} {
		if _, err := c.Batch(t.Context(), name); err == nil || !strings.Contains(err.Error(), "no batch") {
			t.Errorf("%q: got %v", name, err)
		}
	}
}

func TestJobsAreSkippedWhenTheBudgetIsSpent(t *testing.T) {
	c, q, _ := serve(t)
	s := submission("spend", 5)
	s.Settings.Budget.MaxCostUSD = jobs.Dollars(0.25)
	batch, _, err := c.Submit(t.Context(), s)
	must(t, err)
	claimant, err := q.NewClaimant("spender")
	must(t, err)
	source := q.Source(queue.Class{Tier: capability.TierSeccomp, Batch: batch.ID})
	for !batch.Finished() {
		delivery, err := source.Next(t.Context())
		if must(t, err); delivery != nil {
			attempt, err := claimant.Claim(t.Context(), delivery)
			must(t, err)
			must(t, attempt.Finish(t.Context(), &jobs.Result{Status: jobs.Completed, Usage: jobs.Usage{CostUSD: jobs.Dollars(0.07)}}))
		}
		batch, err = c.Wait(t.Context(), batch.ID, 10*time.Millisecond)
		must(t, err)
	}
	got := fmt.Sprint(batch.CostUSD.Float(), batch.Counts)
	must(t, c.Results(t.Context(), batch.ID, "", func(r *jobs.Result) error {
		got += " " + string(r.Status)
		return nil
	}))
	if want := "0.21 map[completed:3 skipped:2] completed completed completed skipped skipped"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestADamagedBatchStopsOnlyItselfAndCanBeCancelled(t *testing.T) {
	c, q, _ := serve(t)
	damaged := &queue.Batch{ID: "0123456789ab", Total: 3} // it has no manifest
	must(t, errors.Join(q.Begin(t.Context(), damaged.ID, "key"), q.Seal(t.Context(), damaged)))
	for err := error(nil); err == nil; {
		if _, err = c.Wait(t.Context(), damaged.ID, 10*time.Millisecond); err != nil && !strings.Contains(err.Error(), "cannot go on") {
			t.Fatal(err)
		}
	}
	_, _, err := c.Submit(t.Context(), submission("sound", 1))
	must(t, err)
	if batches, err := c.Batches(t.Context()); len(batches) != 2 || err != nil {
		t.Errorf("got %v, %v", batches, err)
	}
	for id, want := range map[string]int{"sound": 1, damaged.ID: 3} {
		if n, err := c.Cancel(t.Context(), id, ""); n != want || err != nil {
			t.Errorf("%s: cancelled %d, %v", id, n, err)
		}
	}
}

func TestResultsGoOnWhereAConnectionBroke(t *testing.T) {
	c, _, server := serve(t)
	const total = 8000 // more than the buffers on the way can hold
	batch, _, err := c.Submit(t.Context(), submission("long", total))
	must(t, err)
	if n, err := c.Cancel(t.Context(), batch.ID, ""); n != total || err != nil {
		t.Fatalf("cancelled %d: %v", n, err)
	}
	next := 0
	must(t, c.Results(t.Context(), batch.ID, "", func(r *jobs.Result) error {
		if r.ID != fmt.Sprint(next) {
			return fmt.Errorf("got job %s, want %d", r.ID, next)
		}
		if next++; next%2000 == 1 {
			server.CloseClientConnections()
		}
		return nil
	}))
	if next != total {
		t.Errorf("got %d results", next)
	}
}
