package queue_test

import (
	"bytes"
	"crypto/rand"
	"encoding/json"
	"errors"
	"io"
	"maps"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"sbx/capability"
	"sbx/internal/queuetest"
	"sbx/jobs"
	"sbx/jobs/queue"
)

var (
	ref   = queue.Ref{Batch: "0123456789ab"}
	class = queue.Class{Tier: capability.TierSeccomp, Batch: ref.Batch}
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// A node is a worker's side of the protocol, with one job on offer.
type node struct {
	*queue.Queue
	t        *testing.T
	claimant *queue.Claimant
}

func newNode(t *testing.T, b *queuetest.Broker, name string) node {
	t.Helper()
	q := b.Connect()
	claimant, err := q.NewClaimant(name)
	must(t, err)
	line, err := json.Marshal(jobs.Job{ID: "1", Shell: "true", Capability: capability.Default()})
	must(t, err)
	must(t, q.EnsureClass(t.Context(), class))
	must(t, q.Publish(t.Context(), []queue.Offer{queue.NewOffer(ref, class, queue.Line{JSON: line})}))
	return node{q, t, claimant}
}

func (n node) next() *queue.Delivery {
	n.t.Helper()
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(10 * time.Millisecond) {
		delivery, err := n.Source(class).Next(n.t.Context())
		must(n.t, err)
		if delivery != nil {
			return delivery
		}
	}
	n.t.Fatal("the job was not delivered")
	return nil
}

func (n node) claim(d *queue.Delivery) *queue.Attempt {
	n.t.Helper()
	attempt, err := n.claimant.Claim(n.t.Context(), d)
	must(n.t, err)
	return attempt
}

func (n node) record() *queue.Record {
	n.t.Helper()
	record, err := n.Record(n.t.Context(), ref)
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
	must(t, n.claim(n.next()).Release(t.Context())) // which does not count
	for want := 1; want <= queue.MaxAttempts; want++ {
		attempt := n.claim(n.next())
		if attempt.Number() != want {
			t.Fatalf("attempt %d, want %d", attempt.Number(), want)
		}
		must(t, attempt.Retry(t.Context()))
	}
	if n.claim(n.next()) != nil {
		t.Fatal("it was tried once more")
	}
	if record := n.record(); record.Status != jobs.Error || !strings.Contains(record.Message, "5 attempts") {
		t.Errorf("got %+v", record)
	}
}

func TestCancellingFencesARunningAttempt(t *testing.T) {
	n := newNode(t, queuetest.Start(t), "worker")
	attempt := n.claim(n.next())
	for _, want := range []bool{true, false} {
		if got, err := n.Cancel(t.Context(), ref); got != want || err != nil {
			t.Errorf("got %v, %v; want %v", got, err, want)
		}
	}
	<-attempt.Context().Done()
	if err := attempt.Finish(t.Context(), verdict("")); !errors.Is(err, queue.ErrFenced) || n.record().Status != jobs.Cancelled {
		t.Errorf("got %v and %+v", err, n.record())
	}
}

func TestOnlyOneOfTwoCheckpointsIsSaved(t *testing.T) {
	q := queuetest.Start(t).Connect()
	a, errA := q.Checkpoint(t.Context(), ref.Batch)
	b, errB := q.Checkpoint(t.Context(), ref.Batch)
	must(t, errors.Join(errA, errB))
	a.Next, b.Next = 1, 2
	must(t, q.SaveCheckpoint(t.Context(), ref.Batch, a))
	if err := q.SaveCheckpoint(t.Context(), ref.Batch, b); !errors.Is(err, queue.ErrConflict) {
		t.Errorf("got %v", err)
	}
}

func TestAMillionCancelledSamplesFitInACheckpoint(t *testing.T) {
	q, saved := queuetest.Start(t).Connect(), queue.NewCheckpoint()
	for i := range 1_000_000 {
		saved.Early[5+i+i/400_000] = true
	}
	must(t, q.SaveCheckpoint(t.Context(), ref.Batch, saved))
	if read, err := q.Checkpoint(t.Context(), ref.Batch); err != nil || !maps.Equal(read.Early, saved.Early) {
		t.Errorf("the set changed: %v", err)
	}
}

func TestRecoveryRemovesABatchThatWasNeverSealed(t *testing.T) {
	q := queuetest.Start(t).Connect()
	must(t, errors.Join(q.Begin(t.Context(), ref.Batch, "key"), q.PutUpload(t.Context(), ref.Batch, "a", strings.NewReader("x"))))
	must(t, q.Recover(t.Context(), false))
	marks, err := q.OpenBatches(t.Context())
	must(t, err)
	if _, err := io.ReadAll(q.OpenUpload(t.Context(), ref.Batch, "a")); len(marks) > 0 || !errors.Is(err, queue.ErrNotFound) {
		t.Errorf("left %v, and reading gave %v", marks, err)
	}
}

func TestBlobsOfEverySizeComeBackWhole(t *testing.T) {
	q := queuetest.Start(t).Connect()
	const chunk = 512 << 10
	for _, size := range []int{0, 1, chunk - 1, chunk, chunk + 1, 3 * chunk} {
		name, data := rand.Text(), make([]byte, size)
		_, _ = rand.Read(data)
		for range 2 {
			must(t, q.PutUpload(t.Context(), ref.Batch, name, bytes.NewReader(data)))
		}
		if got, err := io.ReadAll(q.OpenUpload(t.Context(), ref.Batch, name)); err != nil || !bytes.Equal(got, data) {
			t.Errorf("%d bytes: got %d, %v", size, len(got), err)
		}
		if err := q.PutUpload(t.Context(), ref.Batch, name, strings.NewReader("other")); !errors.Is(err, queue.ErrConflict) {
			t.Errorf("%d bytes were replaced: %v", size, err)
		}
	}
	if _, err := io.ReadAll(q.OpenUpload(t.Context(), ref.Batch, "absent")); !errors.Is(err, queue.ErrNotFound) {
		t.Errorf("a missing blob gave %v", err)
	}
}

func TestAStoreOfAnotherFormatIsRefused(t *testing.T) {
	b := queuetest.Start(t)
	nc, err := nats.Connect("", nats.InProcessServer(b))
	must(t, err)
	defer nc.Close()
	_, err = nc.Request("$KV.sbx_ctl.format", []byte("2"), time.Minute)
	must(t, err)
	if err := b.Connect().Provision(t.Context()); err == nil || err.Error() != "the store has format 2, and this sbx reads format 1" {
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
