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
	"sbx/internal/queue"
	"sbx/internal/queuetest"
	"sbx/internal/records"
	"sbx/internal/scheduler"
	"sbx/jobs"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// A rig is a scheduler on a real broker, and a worker that a test moves by hand.
type rig struct {
	*client.Client
	t      *testing.T
	broker *queuetest.Broker
	queue  *queue.Queue
	server *httptest.Server

	claimant *queue.Claimant
	board    *queue.Board
}

// serve runs a scheduler until the test ends.
func serve(t *testing.T, fleet *scheduler.Fleet) *rig {
	t.Helper()
	r := &rig{t: t, broker: queuetest.Start(t)}
	r.queue = r.broker.Connect()
	s, err := scheduler.New(scheduler.Config{Queue: r.queue, Log: slog.New(slog.DiscardHandler), Fleet: fleet})
	must(t, err)
	stopped := make(chan error)
	go func() { stopped <- s.Run(t.Context()) }()
	t.Cleanup(func() { must(t, <-stopped) })
	r.server = listen(t, http2, s.PrivateHandler())
	r.Client = client.New(func(ctx context.Context) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "tcp", r.server.Listener.Addr().String())
	})
	r.claimant, err = r.queue.NewClaimant("by-hand")
	must(t, err)
	r.board, err = r.queue.Board("")
	must(t, err)
	return r
}

// finish gives each job of a batch the result that decide returns.
func (r *rig) finish(batch *jobs.Batch, decide func(index int) *jobs.Result) *jobs.Batch {
	r.t.Helper()
	for ctx := r.t.Context(); !batch.Finished(); {
		_, err := r.board.Refresh(ctx)
		must(r.t, err)
		for _, source := range r.board.Sources() {
			delivery, err := source.Next(ctx)
			if must(r.t, err); delivery == nil {
				continue
			}
			attempt, err := r.claimant.Claim(ctx, delivery, true)
			if must(r.t, err); attempt != nil {
				must(r.t, attempt.PutArtifact(0, strings.NewReader("artifact")))
				must(r.t, attempt.Finish(ctx, decide(attempt.Ref.Index)))
			}
		}
		batch, err = r.Wait(ctx, batch.ID, 10*time.Millisecond)
		must(r.t, err)
	}
	return batch
}

// outcome sums a batch up: its spend, its counts, and each result's status.
func (r *rig) outcome(id string) string {
	r.t.Helper()
	batch, err := r.Batch(r.t.Context(), id)
	must(r.t, err)
	got := fmt.Sprint(batch.CostUSD.Float(), batch.Counts)
	must(r.t, r.Results(r.t.Context(), id, "", func(result *jobs.Result) error {
		got += " " + string(result.Status)
		return nil
	}))
	return got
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
	c := serve(t, nil)
	good := line(func(*jobs.Job) {})
	for want, bad := range map[string]content{
		"no jobs":         {},
		"job 2: invalid":  {lines: good + "nonsense\n"},
		"job 2: the line": {lines: good + "\n" + good},
		"requires":        {lines: line(func(j *jobs.Job) { j.Requires = map[string]string{"a b": ""} })},
		"more after":      {lines: strings.TrimSpace(good) + good},
		"unknown field":   {lines: strings.Replace(good, `{"id"`, `{"judge":{},"id"`, 1)},
		"grader.command":  {lines: line(func(j *jobs.Job) { j.Grader = &jobs.Grader{Capability: j.Capability} })},
		"capability":      {lines: line(func(j *jobs.Job) { j.Capability = nil })},
		"max_memory_mb":   {lines: line(func(j *jobs.Job) { j.Capability.Limits.MaxMemoryMB = 0 })},
		"cannot enforce":  {lines: line(func(j *jobs.Job) { j.Capability.Tier, j.Capability.DeniedHosts = "process", []string{"a"} })},
		"/etc was not":    {lines: line(func(j *jobs.Job) { j.Capability.Image = "/etc" })},
		"image sha256:":   {lines: line(func(j *jobs.Job) { j.Capability.Image = "sha256:" + digest("x") })},
		"files":           {lines: line(func(j *jobs.Job) { j.Files = map[string]string{"../x": ""} })},
		"budget":          {lines: line(func(j *jobs.Job) { j.Capability.Limits.MaxCostUSD = 2 })},
		"was not sent":    {lines: line(func(j *jobs.Job) { j.Uploads = []jobs.Upload{{To: "x", SHA256: digest("x")}} })},
		"other content":   {lines: good, uploads: map[string]string{digest("x"): "y"}},
		"sample must":     {lines: good + good},
		"jobs 1 and 3":    {lines: good + line(func(j *jobs.Job) { j.ID = "2" }) + line(func(j *jobs.Job) { j.Sample = 1 })},
		"unexpected":      {lines: good, uploads: map[string]string{"a.>": "y"}},
	} {
		settings := jobs.Settings{Name: "b", Budget: jobs.Budget{MaxCostUSD: jobs.Dollars(1)}}
		_, _, err := c.Submit(t.Context(), client.Submission{Settings: settings, Content: bad, Key: digest(want)})
		if refusal := (*client.Error)(nil); !errors.As(err, &refusal) || refusal.StatusCode != 400 || !strings.Contains(err.Error(), want) {
			t.Errorf("want a refusal with %q, got %v", want, err)
		}
	}
	if left := c.broker.Subjects(); len(left) != 1 {
		t.Errorf("left more than the format: %v", left)
	}
}

func TestMemoryIsRoundedOnlyOnceThereAreManyClasses(t *testing.T) {
	c := serve(t, nil)
	var lines string
	for mb := range int64(1000) {
		lines += line(func(j *jobs.Job) { j.ID, j.Capability.Limits.MaxMemoryMB = fmt.Sprint(mb), 1800+mb })
	}
	batch, _, err := c.Submit(t.Context(), client.Submission{Content: content{lines: lines}, Key: digest("sizes")})
	must(t, err)
	var sizes []int64
	for _, needs := range batch.Needs {
		sizes = append(sizes, needs.MemoryMB)
	}
	if got := fmt.Sprint(sizes[0], sizes[31:]); got != "1800 [1831 2048 2560 2799]" {
		t.Errorf("got %s", got)
	}
}

func TestResultsAreWholeOrAnErrorWhenTheirBatchIsRemoved(t *testing.T) {
	c := serve(t, nil)
	batch, _, err := c.Submit(t.Context(), submission("long", 200))
	must(t, err)
	c.finish(batch, func(int) *jobs.Result {
		return &jobs.Result{Status: jobs.Completed, Message: strings.Repeat("m", 200_000)}
	})
	count := 0
	err = c.Results(t.Context(), batch.ID, "", func(*jobs.Result) (err error) {
		if count++; count == 1 {
			err = c.Remove(t.Context(), batch.ID, false)
		}
		return err
	})
	if refusal := (*client.Error)(nil); !errors.As(err, &refusal) || refusal.StatusCode != 404 {
		t.Errorf("got %d results and %v", count, err)
	}
}

func TestABatchIsFoundByIDPrefixOrName(t *testing.T) {
	c := serve(t, nil)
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

func TestJobsAreSkippedWhenTheBudgetIsSpentAndRetriedUnderALargerOne(t *testing.T) {
	c, s := serve(t, nil), submission("spend", 6)
	s.Settings.Budget.MaxCostUSD = jobs.Dollars(0.25)
	batch, _, err := c.Submit(t.Context(), s)
	must(t, err)
	if _, err := c.Retry(t.Context(), batch, client.RetryOptions{}); err == nil || !strings.Contains(err.Error(), "unfinished") {
		t.Errorf("got %v", err)
	}
	ran := map[int]int{}
	decide := func(index int) *jobs.Result {
		status := jobs.Failed
		if ran[index]++; index == 1 && ran[index] == 1 {
			status = jobs.Error
		} else if index > 0 {
			status = jobs.Completed
		}
		result := &jobs.Result{Status: status}
		records.Charge(result, jobs.Bill{{Source: jobs.Metered, Spend: jobs.Spend{CostUSD: jobs.Dollars(0.07)}}})
		return result
	}
	batch = c.finish(batch, decide)
	if got, want := c.outcome(batch.ID), "0.21 map[completed:1 error:1 failed:1 skipped:3] failed error completed skipped skipped skipped"; got != want {
		t.Fatalf("got %s, want %s", got, want)
	}
	if _, err := c.Retry(t.Context(), batch, client.RetryOptions{}); err == nil || !strings.Contains(err.Error(), "no room") {
		t.Errorf("got %v", err)
	}

	for _, step := range []struct {
		budget float64
		want   string
	}{
		{0.40, "0.35 map[completed:3 failed:1 skipped:2] failed completed completed completed skipped skipped"},
		{1.00, "0.49 map[completed:5 failed:1] failed completed completed completed completed completed"},
	} {
		options := client.RetryOptions{Budget: jobs.Budget{MaxCostUSD: jobs.Dollars(step.budget)}}
		again, err := c.Retry(t.Context(), batch, options)
		must(t, err)
		again = c.finish(again, decide)
		if repeated, err := c.Retry(t.Context(), batch, options); err != nil || repeated.Retries != again.Retries {
			t.Errorf("a repeated request gave %+v, %v", repeated, err)
		}
		if batch = again; c.outcome(batch.ID) != step.want {
			t.Fatalf("got %s, want %s", c.outcome(batch.ID), step.want)
		}
	}
	if got := fmt.Sprint(ran); got != "map[0:1 1:2 2:1 3:1 4:1 5:1]" {
		t.Errorf("the jobs ran %s times", got)
	}
}

func TestRemovingAndExpiringLeaveNothingBehind(t *testing.T) {
	for name, fleet := range map[string]*scheduler.Fleet{"rm": nil, "retention": {Retention: time.Second}} {
		t.Run(name, func(t *testing.T) {
			c := serve(t, fleet)
			batch, _, err := c.Submit(t.Context(), submission("old", 3))
			must(t, err)
			if err := c.Remove(t.Context(), batch.ID, false); err == nil || !strings.Contains(err.Error(), "unfinished") {
				t.Errorf("got %v", err)
			}
			c.finish(batch, func(int) *jobs.Result {
				return &jobs.Result{Status: jobs.Completed, Stdout: strings.Repeat("x", 50_000)}
			})
			waiting, _, err := c.Submit(t.Context(), submission("unfinished", 1))
			must(t, err)
			if fleet == nil {
				must(t, c.Remove(t.Context(), batch.ID, false))
			}
			c.untilGone(batch.ID)
			if batches, err := c.Batches(t.Context()); err != nil || len(batches) != 1 || batches[0].ID != waiting.ID {
				t.Errorf("got %v, %v", batches, err)
			}
			must(t, c.Remove(t.Context(), waiting.ID, true))
			c.untilGone(waiting.ID)
		})
	}
}

func (r *rig) untilGone(id string) {
	r.t.Helper()
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(20 * time.Millisecond) {
		left := fmt.Sprint(r.broker.Subjects())
		if !strings.Contains(strings.ReplaceAll(left, "sbx.audit."+id, ""), id) { // the audit log outlasts a batch
			return
		} else if time.Now().After(deadline) {
			r.t.Fatalf("batch %s left %s", id, left)
		}
	}
}

func TestADriverThatIsLateMakesNoQueueForARemovedBatch(t *testing.T) {
	c := serve(t, nil)
	batch, _, err := c.Submit(t.Context(), submission("brief", 1))
	must(t, err)
	stored, err := c.queue.Batch(t.Context(), batch.ID)
	must(t, err)
	must(t, c.Remove(t.Context(), batch.ID, true))
	c.untilGone(batch.ID)
	stopped, stop := context.WithCancel(t.Context())
	stop()
	if err := c.queue.Post(stopped, stored, time.Second); err == nil {
		t.Error("a removed batch was posted")
	}
	if err := c.queue.Post(t.Context(), stored, time.Second); !errors.Is(err, queue.ErrConflict) {
		t.Errorf("got %v, want a conflict", err)
	}
	c.untilGone(batch.ID)
}

func TestADamagedBatchStopsOnlyItselfAndCanBeCancelled(t *testing.T) {
	c := serve(t, nil)
	damaged := &queue.Batch{ID: "0123456789ab", Draft: "lost", Total: 3, Classes: []jobs.Needs{{}}, Round: queue.Round{Sizes: []int{3}}}
	must(t, c.queue.SaveBatch(t.Context(), damaged))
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
	c := serve(t, nil)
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
			c.server.CloseClientConnections()
		}
		return nil
	}))
	if next != total {
		t.Errorf("got %d results", next)
	}
}
