package queue

import (
	"context"
	"encoding/json"
	"fmt"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/errgroup"

	"sbx/jobs"
)

func connectTo(t *testing.T, options *server.Options) *Queue {
	t.Helper()
	options.DontListen, options.NoSigs, options.NoLog = true, true, true
	s, err := server.NewServer(options)
	if err != nil {
		t.Fatal(err)
	}
	if s.Start(); !s.ReadyForConnections(time.Minute) {
		t.Fatal("the broker did not start")
	}
	t.Cleanup(func() {
		s.Shutdown()
		s.WaitForShutdown()
	})
	q, err := Connect(AsScheduler, s)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(q.Close)
	return q
}

func offersOf(n int) (offers []Offer) {
	for i := range n {
		offers = append(offers, NewOffer(i, 0, nil))
	}
	return offers
}

func TestWritesThatAnOverloadedBrokerTurnsAwayAreStoredOnce(t *testing.T) {
	q := connectTo(t, &server.Options{JetStream: true, StoreDir: t.TempDir(), SyncAlways: true, StreamMaxBufferedMsgs: 2})
	ctx, batch := t.Context(), &Batch{ID: "0123456789ab"}
	if err := q.Provision(ctx, 1); err != nil {
		t.Fatal(err)
	}
	const n = 16
	var all errgroup.Group
	var events []jobs.Event
	for i := range n {
		events = append(events, jobs.Event{Sandbox: fmt.Sprint(i)})
		all.Go(func() error { return q.write(ctx, Ref{batch.ID, i}, &Record{Phase: Ended}, 0) })
	}
	all.Go(func() error { return q.PutEvents(ctx, events...) })
	all.Go(func() error { return q.Publish(ctx, batch, offersOf(n)) })
	if err := all.Wait(); err != nil {
		t.Fatal(err)
	}
	for _, name := range []string{streamState, streamAudit, streamWork} {
		stream, err := q.js.Stream(ctx, name)
		if err != nil {
			t.Fatal(err)
		}
		if got := stream.CachedInfo().State.Msgs; got != n {
			t.Errorf("%s has %d messages, want %d", name, got, n)
		}
	}
}

func TestMoreOffersThanTheClientLeavesUnansweredWaitForASilentBroker(t *testing.T) {
	q := connectTo(t, &server.Options{})
	if _, err := q.nc.Subscribe("sbx.work.>", func(*nats.Msg) {}); err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithTimeout(t.Context(), 500*time.Millisecond)
	defer cancel()
	if err := q.Publish(ctx, &Batch{ID: "0123456789ab"}, offersOf(5000)); !isAny(err, context.DeadlineExceeded) {
		t.Errorf("got %v", err)
	}
}

func TestAnAnswerThatSaysNotNowIsTriedAgain(t *testing.T) {
	for sent, want := range map[*server.ApiError]bool{
		server.NewJSClusterNotAvailError():                         true,
		server.NewJSStreamOfflineError():                           true,
		server.NewJSConsumerOfflineError():                         true,
		server.NewJSStreamTooManyRequestsError():                   true,
		server.NewJSStreamWrongLastSequenceConstantError():         true,
		server.NewJSStreamExpectedLastSeqPerSubjectNotReadyError(): true,
		server.NewJSStreamDuplicateMessageConflictError():          true,
		server.NewJSStreamWrongLastSequenceError(1):                false,
		server.NewJSStreamMessageExceedsMaximumError():             false,
		server.NewJSStreamNotFoundError():                          false,
	} {
		wire, err := json.Marshal(sent)
		answer := &jetstream.APIError{}
		if err != nil || json.Unmarshal(wire, answer) != nil || transient(answer) != want {
			t.Errorf("%s: want %t", wire, want)
		}
	}
}
