package queue

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"strings"
)

// A table is a stream that keeps one JSON value for each key. It is not a
// key-value bucket, because those may be read from a replica that is behind.
type table struct{ stream, prefix string }

// getKey reads a value and returns its revision, or ErrNotFound.
func (q *Queue) getKey(ctx context.Context, t table, key string, value any) (revision uint64, err error) {
	msg, err := q.last(ctx, t.stream, t.prefix+key)
	if err != nil {
		return 0, err
	}
	return msg.Sequence, decode(key, msg.Data, value)
}

// swapKey writes a value if the key is at the revision given, zero for a new key.
func (q *Queue) swapKey(ctx context.Context, t table, key string, value any, revision uint64) (uint64, error) {
	data, err := json.Marshal(value)
	if err != nil {
		return 0, err
	}
	return q.append(ctx, t.stream, t.prefix+key, data, revision)
}

// dropKeys removes the keys that match a pattern.
func (q *Queue) dropKeys(ctx context.Context, t table, pattern string) error {
	return q.purge(ctx, t.stream, t.prefix+pattern)
}

type entry[T any] struct {
	key      string
	value    T
	revision uint64
}

// entries yields the keys that match a pattern, oldest write first. One that is
// written meanwhile comes twice.
func entries[T any](ctx context.Context, q *Queue, t table, pattern string) iter.Seq2[entry[T], error] {
	return func(yield func(entry[T], error) bool) {
		for next := uint64(1); ; {
			var e entry[T]
			msg, err := q.surelyNext(ctx, t.stream, t.prefix+pattern, next)
			if errors.Is(err, ErrNotFound) {
				return
			} else if err == nil {
				e.key, e.revision, next = strings.TrimPrefix(msg.Subject, t.prefix), msg.Sequence, msg.Sequence+1
				err = decode(e.key, msg.Data, &e.value)
			}
			if !yield(e, err) || err != nil {
				return
			}
		}
	}
}

// values lists those of the control table whose keys match a pattern, oldest write first.
func values[T any](ctx context.Context, q *Queue, pattern string, note func(value *T, revision uint64)) ([]*T, error) {
	list, places := []*T{}, map[string]int{}
	for e, err := range entries[T](ctx, q, control, pattern) {
		if err != nil {
			return nil, err
		}
		note(&e.value, e.revision)
		if i, again := places[e.key]; again {
			list[i] = &e.value
		} else {
			places[e.key], list = len(list), append(list, &e.value)
		}
	}
	return list, nil
}

func decode(what string, data []byte, value any) error {
	if err := json.Unmarshal(data, value); err != nil {
		return fmt.Errorf("the stored %s is damaged: %w", what, err)
	}
	return nil
}
