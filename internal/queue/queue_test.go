package queue_test

import (
	"bytes"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"sbx/capability"
	"sbx/internal/fit"
	"sbx/internal/queue"
	"sbx/internal/queuetest"
	"sbx/jobs"
)

var ref = queue.Ref{Batch: "0123456789ab"}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// seal stores a batch of one job that has some uploads, unless it is there.
func seal(t *testing.T, q *queue.Queue, uploads map[string][]byte) *queue.Batch {
	t.Helper()
	if batch, err := q.Batch(t.Context(), ref.Batch); err == nil {
		return batch
	}
	draft, err := q.Begin(t.Context(), ref.Batch)
	must(t, err)
	for name, data := range uploads {
		must(t, draft.PutUpload(t.Context(), name, bytes.NewReader(data)))
	}
	job := jobs.Job{ID: "1", Shell: "true", Capability: capability.Default()}
	line, err := json.Marshal(job)
	must(t, err)
	must(t, draft.PutManifest(t.Context(), func() (next []byte, _ int, err error) {
		if next, line = line, nil; next == nil {
			err = io.EOF
		}
		return next, 0, err
	}))
	batch := &queue.Batch{ID: ref.Batch, Total: 1, Classes: []jobs.Needs{fit.Needs(&job)}, Round: queue.Round{Sizes: []int{1}}}
	must(t, draft.Seal(t.Context(), batch))
	return batch
}

// A node is a worker's side of the protocol, with one job on offer.
type node struct {
	*queue.Queue
	t        *testing.T
	batch    *queue.Batch
	claimant *queue.Claimant
	board    *queue.Board
}

func newNode(t *testing.T, b *queuetest.Broker, name string) node {
	t.Helper()
	n := node{Queue: b.Connect(), t: t}
	var err error
	n.claimant, err = n.NewClaimant(name)
	must(t, err)
	n.board, err = n.Board("")
	must(t, err)
	n.batch = seal(t, n.Queue, nil)
	n.offer()
	return n
}

func (n node) offer() {
	n.t.Helper()
	must(n.t, n.Post(n.t.Context(), n.batch, 2*time.Second))
	must(n.t, n.Publish(n.t.Context(), n.batch, []queue.Offer{queue.NewOffer(0, 0, nil)}))
}

func (n node) next() *queue.Delivery {
	n.t.Helper()
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(10 * time.Millisecond) {
		_, err := n.board.Refresh(n.t.Context())
		must(n.t, err)
		for _, source := range n.board.Sources() {
			delivery, err := source.Next(n.t.Context())
			if must(n.t, err); delivery != nil {
				return delivery
			}
		}
	}
	n.t.Fatal("the job was not delivered")
	return nil
}

func (n node) claim(d *queue.Delivery) *queue.Attempt {
	n.t.Helper()
	attempt, err := n.claimant.Claim(n.t.Context(), d, true)
	must(n.t, err)
	return attempt
}

func (n node) record() *queue.Record {
	n.t.Helper()
	record, err := n.Record(n.t.Context(), ref, n.batch.Round.Number)
	must(n.t, err)
	return record
}

func verdict(stdout string) *jobs.Result { return &jobs.Result{Status: jobs.Completed, Stdout: stdout} }

func TestAZombiesLateResultIsRefused(t *testing.T) {
	b := queuetest.Start(t)
	zombie, heir := newNode(t, b, "zombie"), newNode(t, b, "heir")
	delivery := zombie.next()
	first := zombie.claim(delivery)
	zombie.claimant.Close() // it runs on, but answers no more

	second := heir.claim(delivery)
	if second.Number() != 2 {
		t.Fatalf("attempt %d", second.Number())
	}
	<-first.Context().Done()
	if err := first.Finish(t.Context(), verdict("late")); !errors.Is(err, queue.ErrFenced) {
		t.Errorf("got %v", err)
	}
	must(t, second.Finish(t.Context(), verdict("kept")))
	if result, err := heir.Result(t.Context(), ref, heir.record()); err != nil || result.Stdout != "kept" {
		t.Errorf("got %+v, %v", result, err)
	}
	if heir.claim(delivery) != nil {
		t.Error("a job with a result was claimed")
	}
}

func TestARunningJobSurvivesRedeliveryAndABrokerRestart(t *testing.T) {
	b := queuetest.Start(t)
	owner, rival := newNode(t, b, "owner"), newNode(t, b, "rival")
	delivery := owner.next()
	attempt := owner.claim(delivery)
	if rival.claim(delivery) != nil {
		t.Fatal("a running job was taken over")
	}

	b.Stop()
	finished := make(chan error)
	go func() { finished <- attempt.Finish(t.Context(), verdict("once")) }()
	b.Resume()
	must(t, <-finished)
	if record := rival.record(); record.Phase != queue.Ended || record.Attempts != 1 || record.Worker != "owner" {
		t.Errorf("got %+v", record)
	}
}

func TestAJobThatKeepsFailingEndsAsAnError(t *testing.T) {
	n := newNode(t, queuetest.Start(t), "worker")
	must(t, n.claim(n.next()).Release(t.Context(), nil)) // which does not count
	for want := 1; want <= queue.MaxAttempts; want++ {
		attempt, err := n.claimant.Claim(t.Context(), n.next(), false) // it lost no worker, so it need not run alone
		must(t, err)
		if attempt.Number() != want {
			t.Fatalf("attempt %d, want %d", attempt.Number(), want)
		}
		must(t, attempt.Retry(t.Context(), nil, time.Millisecond))
	}
	if n.claim(n.next()) != nil {
		t.Fatal("it was tried once more")
	}
	if record := n.record(); record.Status != jobs.Error || !strings.Contains(record.Message, "5 attempts") {
		t.Errorf("got %+v", record)
	}
}

func TestAJobThatKeepsLosingWorkersRunsAloneUnlessItIsGone(t *testing.T) {
	b := queuetest.Start(t)
	n := newNode(t, b, "last")
	delivery := n.next()
	for i := 1; i < queue.MaxAttempts; i++ {
		lost := newNode(t, b, fmt.Sprint("lost", i))
		lost.claim(delivery)
		lost.claimant.Close()
	}
	if _, err := n.claimant.Claim(t.Context(), delivery, false); !errors.Is(err, queue.ErrSuspect) || n.Obsolete(t.Context(), delivery) {
		t.Errorf("got %v, want a suspect that is still wanted", err)
	}
	must(t, n.Remove(t.Context(), n.batch))
	if !n.Obsolete(t.Context(), delivery) {
		t.Error("a job of a removed batch is still wanted")
	}
}

func TestWhatALostOrCancelledAttemptHeldCountsAsSpent(t *testing.T) {
	b := queuetest.Start(t)
	zombie, heir := newNode(t, b, "zombie"), newNode(t, b, "heir")
	delivery := zombie.next()
	first := zombie.claim(delivery)
	bill := jobs.Bill{{Source: jobs.Metered, Model: "m", Spend: jobs.Spend{CostUSD: 1, Tokens: 10}}}
	must(t, first.Hold(t.Context(), nil, jobs.Spend{CostUSD: 50}))
	must(t, first.Hold(t.Context(), bill, jobs.Spend{CostUSD: 20, Tokens: 200}))
	zombie.claimant.Close()

	second := heir.claim(delivery)
	if got := fmt.Sprint(len(second.Earlier()), second.Earlier().Total()); got != "2 {$0.000021 210}" {
		t.Errorf("the heir starts with %s", got)
	}
	if err := first.Hold(t.Context(), bill, jobs.Spend{CostUSD: 999}); !errors.Is(err, queue.ErrFenced) {
		t.Errorf("the zombie got more: %v", err)
	}
	many := second.Earlier()
	for i := range 1000 {
		many = many.Plus(jobs.Charge{Source: jobs.Reported, Model: fmt.Sprintf("%0200d", i), Spend: jobs.Spend{Tokens: 1}})
	}
	must(t, second.Hold(t.Context(), many, jobs.Spend{CostUSD: 300}))
	_, err := heir.Cancel(t.Context(), ref, 0, 0)
	must(t, err)
	if record := heir.record(); record.Spend != (jobs.Spend{CostUSD: 321, Tokens: 1210}) || record.Bill.Total() != record.Spend {
		t.Errorf("got %+v", record.Spend)
	}
}

func TestCancellingFencesARunningAttempt(t *testing.T) {
	n := newNode(t, queuetest.Start(t), "worker")
	attempt := n.claim(n.next())
	for _, want := range []bool{true, false} {
		if got, err := n.Cancel(t.Context(), ref, 0, 0); got != want || err != nil {
			t.Errorf("got %v, %v; want %v", got, err, want)
		}
	}
	<-attempt.Context().Done()
	if err := attempt.Finish(t.Context(), verdict("")); !errors.Is(err, queue.ErrFenced) || n.record().Status != jobs.Cancelled {
		t.Errorf("got %v and %+v", err, n.record())
	}
}

func TestARetryLiftsAnEndButNeverAVerdict(t *testing.T) {
	n := newNode(t, queuetest.Start(t), "worker")
	stale := n.next()
	must(t, n.claim(stale).Finish(t.Context(), &jobs.Result{Status: jobs.Error}))

	n.batch.Round.Number++
	n.offer()
	attempt := n.claim(n.next())
	if job, err := attempt.Job(); attempt.Number() != 2 || attempt.Last() || err != nil || job.Shell != "true" {
		t.Fatalf("attempt %d of %+v: %v", attempt.Number(), job, err)
	}
	if cancelled, err := n.Cancel(t.Context(), ref, 0, 0); cancelled || err != nil || n.claim(stale) != nil {
		t.Errorf("the round before could touch the job: %v", err)
	}
	must(t, attempt.Finish(t.Context(), &jobs.Result{Status: jobs.Failed}))

	n.batch.Round.Number++
	n.offer()
	if n.claim(n.next()) != nil || n.record().Status != jobs.Failed {
		t.Errorf("a verdict was lifted: %+v", n.record())
	}
}

func TestOnlyOneOfTwoLedgersIsSaved(t *testing.T) {
	q := queuetest.Start(t).Connect()
	a, errA := q.Ledger(t.Context(), seal(t, q, nil))
	b, errB := q.Ledger(t.Context(), seal(t, q, nil))
	must(t, errors.Join(errA, errB))
	a.Seq, b.Seq = 1, 2
	must(t, q.SaveLedger(t.Context(), ref.Batch, a))
	if err := q.SaveLedger(t.Context(), ref.Batch, b); !errors.Is(err, queue.ErrConflict) {
		t.Errorf("got %v", err)
	}
}

func TestAMillionCancelledSamplesFitInALedger(t *testing.T) {
	q, saved := queuetest.Start(t).Connect(), queue.NewLedger(queue.Round{Sizes: []int{1}})
	for i := range 1_000_000 {
		saved.Early[5+i+i/400_000] = true
	}
	must(t, q.SaveLedger(t.Context(), ref.Batch, saved))
	if read, err := q.Ledger(t.Context(), seal(t, q, nil)); err != nil || !maps.Equal(read.Early, saved.Early) {
		t.Errorf("the set changed: %v", err)
	}
}

func TestRecoveryRemovesOnlyTheDraftsThatWereNeverSealed(t *testing.T) {
	b := queuetest.Start(t)
	q := b.Connect()
	seal(t, q, nil)
	sealed := b.Subjects()
	draft, err := q.Begin(t.Context(), ref.Batch) // of a repeated request
	must(t, errors.Join(err, draft.PutUpload(t.Context(), "a", strings.NewReader("x"))))
	if err := draft.Seal(t.Context(), &queue.Batch{ID: ref.Batch}); !errors.Is(err, queue.ErrConflict) {
		t.Errorf("a second draft was sealed: %v", err)
	}
	must(t, q.SweepDrafts(t.Context(), time.Now().Add(-time.Hour)))
	if slices.Equal(b.Subjects(), sealed) {
		t.Error("a young draft was swept")
	}
	must(t, q.Recover(t.Context(), false))
	if left := b.Subjects(); !slices.Equal(left, sealed) {
		t.Errorf("left %v, want %v", left, sealed)
	}
}

func TestBlobsOfEverySizeComeBackWhole(t *testing.T) {
	b := queuetest.Start(t)
	const chunk = 512 << 10
	uploads := map[string][]byte{}
	for _, size := range []int{0, 1, chunk - 1, chunk, chunk + 1, 3 * chunk} {
		data := make([]byte, size)
		_, _ = rand.Read(data)
		uploads[rand.Text()], uploads[rand.Text()] = data, bytes.Repeat([]byte("x"), size)
	}
	seal(t, b.Connect(), uploads)
	n := newNode(t, b, "worker")
	attempt := n.claim(n.next())
	for name, data := range uploads {
		if got, err := io.ReadAll(attempt.OpenUpload(name)); err != nil || !bytes.Equal(got, data) {
			t.Errorf("%d bytes: got %d, %v", len(data), len(got), err)
		}
	}
	if _, err := io.ReadAll(attempt.OpenUpload("absent")); !errors.Is(err, queue.ErrNotFound) {
		t.Errorf("a missing blob gave %v", err)
	}
	for _, text := range []string{"one", "one", "other"} {
		if err := attempt.PutArtifact(0, strings.NewReader(text)); errors.Is(err, queue.ErrConflict) != (text == "other") {
			t.Errorf("storing %q gave %v", text, err)
		}
	}
}

func TestAStoreOfAnotherFormatIsRefused(t *testing.T) {
	b := queuetest.Start(t)
	nc, err := nats.Connect("", nats.InProcessServer(b))
	must(t, err)
	defer nc.Close()
	_, err = nc.Request("sbx.key.format", []byte("2"), time.Minute)
	must(t, err)
	if err := b.Connect().Provision(t.Context(), 1); !errors.Is(err, queue.ErrIncompatible) || !strings.HasSuffix(err.Error(), "the store has format 2, and this sbx reads format 1") {
		t.Errorf("got %v", err)
	}
}

func TestOnlyWellFormedIDsReachASubject(t *testing.T) {
	if got, ok := queue.ParseRef("0123456789ab-17"); !ok || got != (queue.Ref{Batch: ref.Batch, Index: 17}) {
		t.Errorf("got %v, %v", got, ok)
	}
	for _, id := range []string{"", "0123456789ab", "0123456789ab--1", "0123456789ab-01", "0123456789ab-*", "*-1", "0123456789a.-1", "0123456789ab\n-1"} {
		if _, ok := queue.ParseRef(id); ok {
			t.Errorf("%q was accepted", id)
		}
	}
}
