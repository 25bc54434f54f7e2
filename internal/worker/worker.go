// Package worker runs jobs: it claims them from the queues as room comes free,
// gives each a sandbox, watches its limits, and records its result.
package worker

import (
	"context"
	"crypto/rand"
	"errors"
	"log/slog"
	"maps"
	"os"
	"runtime"
	"slices"
	"strings"
	"sync"
	"time"

	"sbx/capability"
	"sbx/internal/lazy"
	"sbx/internal/queue"
	"sbx/internal/tiers"
	"sbx/jobs"
)

// Config describes a worker.
type Config struct {
	Queue *queue.Queue
	// Tiers are those that have passed their probe.
	Tiers map[capability.Tier]tiers.Tier
	// Late are those whose probe is under way.
	Late   LateTiers
	Images tiers.Images
	// Offer is what the worker has for jobs. Run fills in its tiers.
	Offer jobs.Offer
	// AllowedPaths are the offer's paths with their links followed.
	AllowedPaths []string
	Network      *Network
	// Batch, if set, is the only batch that the worker serves. Such a worker
	// belongs to a command with a user at it, so it ends on a fault of the store
	// where a fleet's waits.
	Batch string
	// Home is as in jobs.Worker. Idle, unless nil, is told whether the worker has
	// nothing in hand, each time that it announces itself or takes a sandbox.
	Home string
	Idle func(bool)
	// Drain, once closed, makes the worker finish what it has and take no more.
	Drain   <-chan struct{}
	Version string
	Log     *slog.Logger
}

type worker struct {
	Config
	name      string
	started   time.Time
	claimant  *queue.Claimant
	announcer *queue.Announcer
	auditor   *queue.Auditor
	boxes     boxes
	stock     *stock

	mu       sync.Mutex // which also guards Tiers
	load     load
	troubles map[capability.Tier]string // tiers that are withdrawn, and why
}

// LateTiers are tiers whose probe ends once the worker has started. The zero value has none.
type LateTiers struct {
	Names []capability.Tier
	// Probed brings each of them.
	Probed <-chan Probed
}

// Probed is the end of a probe. Tier is nil unless it passed.
type Probed struct {
	Name capability.Tier
	Tier tiers.Tier
}

// Run runs jobs until the worker has drained or ctx ends. It then kills those
// that are running, hands them back without using up an attempt, and returns
// nil. An error means that the store has failed, or refuses this worker.
func Run(ctx context.Context, config Config) (err error) {
	w := &worker{Config: config, name: NewName(), started: time.Now(), troubles: map[capability.Tier]string{}}
	w.Tiers, w.boxes.byID = maps.Collect(maps.All(w.Tiers)), map[string]*box{}
	guarded, stop := w.Queue.Guard(ctx)
	defer stop()
	if w.Batch == "" {
		w.Queue.Persist()
	}
	switch err = w.run(guarded); {
	case w.Queue.Err() != nil:
		return w.Queue.Err()
	case errors.Is(err, context.Canceled):
		return nil
	}
	return err
}

var unsafeInSubject = lazy.Regexp(`[^A-Za-z0-9_-]+`)

// NewName returns a name for a worker on this machine that no other has.
func NewName() string {
	host, _ := os.Hostname()
	host, _, _ = strings.Cut(host, ".")
	return unsafeInSubject().ReplaceAllString(host, "_") + "-" + strings.ToLower(rand.Text()[:8])
}

func (w *worker) run(ctx context.Context) (err error) {
	// Draining ends all waiting for the broker but that for a job in hand.
	taking, stopTaking := context.WithCancel(ctx)
	defer stopTaking()
	go func() {
		select {
		case <-w.Drain:
			stopTaking()
		case <-taking.Done():
		}
	}()
	if err := w.awaitStore(taking); err != nil {
		return err
	}
	if w.claimant, err = w.Queue.NewClaimant(w.name); err != nil {
		return err
	}
	defer w.claimant.Close()
	// It leaves the rosters after its last events are written: a scheduler that finds it gone looks at those.
	if w.announcer, err = w.Queue.AnnounceWorker(w.describe); err != nil {
		return err
	}
	defer w.announcer.Close()
	if w.auditor, err = w.Queue.NewAuditor(w.name); err != nil {
		return err
	}
	defer func() {
		if err := w.auditor.Close(); err != nil {
			w.Log.Warn("the store did not take the last audit events", "error", err)
		}
	}()
	board, err := w.Queue.Board(w.Batch)
	if err != nil {
		return err
	}
	defer board.Close()
	defer slotsGauge.Watch(w.slots)()
	if w.Batch == "" {
		stop, err := w.serveBoxes(ctx)
		if err != nil {
			return err
		}
		defer stop()
		offer := w.offer()
		w.Log.Info("taking jobs", "worker", w.name, "tiers", offer.Tiers, "slots", offer.Slots, "memory_mb", offer.MemoryMB)
	}
	w.stock = newStock(min(w.Offer.Slots, runtime.NumCPU()), w.hasRoom, w.Log)
	err = newDispatcher(w, board).run(ctx, taking)
	if w.stock.close(); err == nil {
		w.boxes.drain(ctx)
	}
	return err
}

// awaitStore waits until a scheduler has set the store up, and checks its format.
func (w *worker) awaitStore(ctx context.Context) error {
	for first := true; ; first = false {
		if err := w.Queue.CheckFormat(ctx); !errors.Is(err, queue.ErrNotFound) {
			return err
		} else if first {
			w.Log.Warn("the broker has no store of sbx yet; waiting for a scheduler to set it up")
		}
		select {
		case <-time.After(idlePoll):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (w *worker) draining() bool {
	select {
	case <-w.Drain:
		return true
	default:
		return false
	}
}

func (w *worker) tier(name capability.Tier) tiers.Tier {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.Tiers[name]
}

// offer returns the worker's offer as of now.
func (w *worker) offer() jobs.Offer {
	w.mu.Lock()
	defer w.mu.Unlock()
	offer := w.Offer
	offer.Tiers = []capability.Tier{}
	for _, name := range slices.Sorted(maps.Keys(w.Tiers)) {
		if w.troubles[name] == "" {
			offer.Tiers = append(offer.Tiers, name)
		}
	}
	return offer
}

func (w *worker) describe() jobs.Worker {
	w.mu.Lock()
	probing := w.Late.Names // before the offer, so that no tier is in neither
	w.mu.Unlock()
	about := jobs.Worker{
		Name: w.name, State: jobs.WorkerReady, Version: w.Version, Platform: runtime.GOOS + "/" + runtime.GOARCH,
		Offer: w.offer(), Probing: probing, Batch: w.Batch, Home: w.Home, StartedAt: w.started,
	}
	if w.draining() {
		about.State = jobs.WorkerDraining
	}
	live, all := w.boxes.count()
	w.mu.Lock()
	defer w.mu.Unlock()
	if about.Sandboxes = live; w.Idle != nil {
		w.Idle(all == 0 && w.load == load{})
	}
	about.Running, about.ReservedMB = w.load.slots, w.load.memoryMB
	about.Trouble = strings.Join(slices.Sorted(maps.Values(w.troubles)), "; ")
	return about
}
