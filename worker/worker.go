// Package worker runs jobs: it claims them from the queue as slots come free,
// gives each a sandbox, watches its limits, and records its result.
package worker

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"regexp"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"sbx/capability"
	"sbx/jobs/queue"
	"sbx/tiers"
)

// idlePoll bounds the delay for offers that come with no hint, such as those of
// a worker that died.
const idlePoll = 200 * time.Millisecond

// Config says what a worker offers.
type Config struct {
	Queue *queue.Queue
	// Batch is the id of the batch that the worker serves.
	Batch string
	// Tiers are those that have passed their probe.
	Tiers map[capability.Tier]tiers.Tier
	// Slots is how many jobs run at once.
	Slots int
	// CallerEnv is the submitter's environment, for jobs with the read_env permission.
	CallerEnv map[string]string
	Log       *slog.Logger
}

type worker struct {
	Config
	name     string
	claimant *queue.Claimant
	sources  []*queue.Source
}

// Run runs jobs until ctx ends. It then kills those that are running, hands
// them back without using up an attempt, and returns nil. An error means that
// the store has failed.
func Run(ctx context.Context, config Config) error {
	w := &worker{Config: config, name: NewName()}
	err := w.run(ctx)
	if ctx.Err() != nil && errors.Is(err, context.Canceled) {
		return nil
	}
	return err
}

var unsafeInSubject = regexp.MustCompile(`[^A-Za-z0-9_-]+`)

// NewName returns a name for a worker on this machine that no other has.
func NewName() string {
	host, _ := os.Hostname()
	host, _, _ = strings.Cut(host, ".")
	return unsafeInSubject.ReplaceAllString(host, "_") + "-" + strings.ToLower(rand.Text()[:8])
}

func (w *worker) run(ctx context.Context) (err error) {
	batch, err := w.Queue.Batch(ctx, w.Batch)
	if err != nil {
		return fmt.Errorf("read batch %s: %w", w.Batch, err)
	}
	for _, class := range batch.Classes {
		if w.Tiers[class.Tier] != nil {
			w.sources = append(w.sources, w.Queue.Source(class))
		}
	}
	if w.claimant, err = w.Queue.NewClaimant(w.name); err != nil {
		return err
	}
	defer w.claimant.Close()
	offered, stop, err := w.Queue.ListenForWork()
	if err != nil {
		return err
	}
	defer stop()

	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return w.dispatch(ctx, group, offered) })
	return group.Wait()
}

// dispatch takes a slot before it asks for a job, so the worker never holds one
// that it cannot start.
func (w *worker) dispatch(ctx context.Context, group *errgroup.Group, offered <-chan struct{}) error {
	slots := make(chan struct{}, w.Slots)
	for {
		select {
		case slots <- struct{}{}:
		case <-ctx.Done():
			return ctx.Err()
		}
		delivery, err := w.await(ctx, offered)
		if err != nil {
			return err
		}
		group.Go(func() error {
			defer func() { <-slots }()
			return w.handle(ctx, delivery)
		})
	}
}

// await returns the next delivery, taking the classes in turn.
func (w *worker) await(ctx context.Context, offered <-chan struct{}) (*queue.Delivery, error) {
	for ctx.Err() == nil {
		for range w.sources {
			source := w.sources[0]
			w.sources = append(w.sources[1:], source)
			if delivery, err := source.Next(ctx); delivery != nil || err != nil {
				return delivery, err
			}
		}
		select {
		case <-offered:
		case <-time.After(idlePoll):
		case <-ctx.Done():
		}
	}
	return nil, ctx.Err()
}
