package queue

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
)

const (
	// relistInterval bounds the delay when the hint of a new batch is lost.
	relistInterval = 10 * time.Second
	// soonestRelist keeps a queue that is in trouble from causing one at each look.
	soonestRelist = time.Second
)

// A Board is a worker's view of the queues that there are. Only one goroutine
// may call its methods.
type Board struct {
	q       *Queue
	prefix  string // of the keys of the marks that it shows
	stop    func()
	changed signal
	conn    context.Context // the connection on which it last listed
	listed  time.Time
	doubted bool

	mu      sync.Mutex
	sources map[string][]*Source // by the key of their mark
	news    map[string]bool      // marks that were posted (true) or retired since the last look
}

// Board returns a view of the queues of one batch, or of all if that is empty.
func (q *Queue) Board(batch string) (*Board, error) {
	b := &Board{q: q, prefix: "open.", changed: newSignal(), sources: map[string][]*Source{}, news: map[string]bool{}}
	if batch != "" {
		b.prefix += batch + "."
	}
	var err error
	if b.stop, err = q.subscribe(b.hear, subjectPosted, subjectRetired, subjectWake); err != nil {
		return nil, err
	}
	return b, nil
}

// Close stops listening.
func (b *Board) Close() { b.stop() }

// Changed signals when there may be new queues or offers.
func (b *Board) Changed() <-chan struct{} { return b.changed }

func (b *Board) hear(msg *nats.Msg) {
	b.mu.Lock()
	defer b.mu.Unlock()
	defer b.changed.raise()
	text := string(msg.Data)
	if msg.Subject != subjectWake {
		if strings.HasPrefix(text, b.prefix) && !strings.ContainsAny(text, "*> \t\r\n") {
			b.news[text] = msg.Subject == subjectPosted
		}
		return
	}
	for _, sources := range b.sources {
		for _, source := range sources {
			if source.post.ID == text {
				source.woken.Store(true)
			}
		}
	}
}

func (b *Board) doubt() { b.doubted = true }

// Refresh brings the board up to date, and reports whether Sources has changed.
// It returns ErrIncompatible once the store has another format.
func (b *Board) Refresh(ctx context.Context) (changed bool, err error) {
	b.mu.Lock()
	news := b.news
	b.news = map[string]bool{}
	b.mu.Unlock()

	age := time.Since(b.listed)
	if age > relistInterval || b.conn.Err() != nil || b.doubted && age > soonestRelist {
		if err := b.relist(ctx); err != nil {
			return true, err
		}
		changed = true
	}
	for key, posted := range news {
		mark := &Mark{}
		if posted {
			if _, err := b.q.getKey(ctx, control, key, mark); err != nil && !errors.Is(err, ErrNotFound) {
				b.doubt()
				return true, err
			}
		}
		b.show(key, mark)
	}
	return changed || len(news) > 0, nil
}

func (b *Board) relist(ctx context.Context) error {
	conn := b.q.connection()
	if err := b.q.CheckFormat(ctx); err != nil {
		return err
	}
	marks, err := b.q.marks(ctx, b.prefix+">")
	if err != nil {
		return err
	}
	current := map[string]*Mark{}
	for key := range b.sources { // only this goroutine writes the map
		current[key] = &Mark{}
	}
	for _, mark := range marks {
		current[mark.key()] = mark
	}
	for key, mark := range current {
		b.show(key, mark)
	}
	b.conn, b.listed, b.doubted = conn, time.Now(), false
	return nil
}

// show replaces the sources of a mark, unless it is the same posting.
func (b *Board) show(key string, mark *Mark) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if old := b.sources[key]; len(old) > 0 && old[0].post.Since.Equal(mark.Since) {
		return
	}
	delete(b.sources, key)
	if mark.Batch == nil || mark.AckWait <= 0 {
		return
	}
	for class, needs := range mark.Batch.Classes {
		b.sources[key] = append(b.sources[key], &Source{Needs: needs, board: b, post: mark, class: class})
	}
}

// Sources returns one source for each queue, those of older batches first.
func (b *Board) Sources() []*Source {
	sources := slices.Concat(slices.Collect(maps.Values(b.sources))...)
	slices.SortStableFunc(sources, func(x, y *Source) int { return x.Batch().CreatedAt.Compare(y.Batch().CreatedAt) })
	return sources
}
