package main

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/errgroup"
)

var payload = make([]byte, 300)

func connect(url string) (jetstream.JetStream, error) {
	nc, err := nats.Connect(url)
	if err != nil {
		return nil, err
	}
	return jetstream.New(nc, jetstream.WithPublishAsyncMaxPending(256), jetstream.WithDefaultTimeout(time.Minute))
}

// bareCycle returns the seconds that the least any durable queue must do takes for
// so many jobs: one publishes them, and each worker pulls one, writes twice by
// compare-and-set, and acknowledges.
func bareCycle(ctx context.Context, url string, workers, count int) (seconds float64, err error) {
	js, err := connect(url)
	if err != nil {
		return 0, err
	}
	defer js.Conn().Close()
	for _, config := range []jetstream.StreamConfig{
		{Name: "WORK", Subjects: []string{"work.*"}, Retention: jetstream.WorkQueuePolicy}, {Name: "STATE", Subjects: []string{"state.*"}},
	} {
		if _, err := js.CreateStream(ctx, config); err != nil {
			return 0, err
		}
		defer func() { err = errors.Join(err, js.DeleteStream(ctx, config.Name)) }()
	}
	config := jetstream.ConsumerConfig{Durable: "all", AckPolicy: jetstream.AckExplicitPolicy, AckWait: time.Hour, MaxAckPending: -1}
	if _, err := js.CreateConsumer(ctx, "WORK", config); err != nil {
		return 0, err
	}

	working, stop := context.WithCancel(ctx)
	defer stop()
	group, working := errgroup.WithContext(working)
	var done atomic.Int64
	for range workers {
		group.Go(func() error {
			return cycle(working, url, func() {
				if done.Add(1) == int64(count) {
					stop()
				}
			})
		})
	}
	time.Sleep(time.Second) // for them to connect
	start := time.Now()
	group.Go(func() (err error) {
		for i := 0; i < count && err == nil; i++ {
			_, err = js.PublishAsync(fmt.Sprint("work.", i), payload, jetstream.WithStallWait(time.Minute))
		}
		return err
	})
	<-working.Done()
	seconds = time.Since(start).Seconds()
	if err := group.Wait(); done.Load() < int64(count) {
		return 0, fmt.Errorf("the bare cycle ended after %d jobs: %w", done.Load(), err)
	}
	return seconds, nil
}

// cycle is one worker, which ends with an error.
func cycle(ctx context.Context, url string, finished func()) error {
	js, err := connect(url)
	if err != nil {
		return err
	}
	defer js.Conn().Close()
	consumer, err := js.Consumer(ctx, "WORK", "all")
	for err == nil {
		var msg jetstream.Msg
		if msg, err = consumer.Next(jetstream.FetchContext(ctx)); errors.Is(err, nats.ErrTimeout) {
			err = ctx.Err()
			continue
		} else if err != nil {
			break
		}
		subject, last := strings.Replace(msg.Subject(), "work", "state", 1), &jetstream.PubAck{}
		for i := 0; i < 2 && err == nil; i++ {
			last, err = js.Publish(ctx, subject, payload, jetstream.WithExpectLastSequencePerSubject(last.Sequence))
		}
		if err == nil {
			err = msg.Ack()
			finished()
		}
	}
	return err
}
