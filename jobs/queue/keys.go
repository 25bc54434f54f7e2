package queue

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/nats-io/nats.go/jetstream"
)

func keySubject(key string) string { return "$KV." + bucket + "." + key }

func (q *Queue) withBucket(ctx context.Context, try func(context.Context, jetstream.KeyValue) error) error {
	return q.do(ctx, func(ctx context.Context) (err error) {
		q.mu.Lock()
		kv := q.kv
		q.mu.Unlock()
		if kv == nil {
			if kv, err = q.js.KeyValue(ctx, bucket); err != nil {
				return err
			}
			q.mu.Lock()
			q.kv = kv
			q.mu.Unlock()
		}
		return try(ctx, kv)
	})
}

// getKey reads a JSON value and returns its revision, or ErrNotFound.
func (q *Queue) getKey(ctx context.Context, key string, value any) (revision uint64, err error) {
	err = q.withBucket(ctx, func(ctx context.Context, kv jetstream.KeyValue) error {
		entry, err := kv.Get(ctx, key)
		if errors.Is(err, jetstream.ErrKeyNotFound) {
			return ErrNotFound
		} else if err != nil {
			return err
		}
		revision = entry.Revision()
		return decode(key, entry.Value(), value)
	})
	return revision, err
}

// swapKey writes a value if the key is at the revision given, zero for a new key.
func (q *Queue) swapKey(ctx context.Context, key string, value any, revision uint64) (uint64, error) {
	data, err := json.Marshal(value)
	if err != nil {
		return 0, err
	}
	return q.append(ctx, streamBucket, keySubject(key), data, revision)
}

func (q *Queue) putKey(ctx context.Context, key string, value any) error {
	data, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return q.withBucket(ctx, func(ctx context.Context, kv jetstream.KeyValue) error {
		_, err := kv.Put(ctx, key, data)
		return err
	})
}

// listKeys returns the values of the keys that match a pattern, oldest write first.
func listKeys[T any](ctx context.Context, q *Queue, pattern string) ([]T, error) {
	var values []T
	for next := uint64(1); ; {
		msg, err := q.next(ctx, streamBucket, keySubject(pattern), next)
		if errors.Is(err, ErrNotFound) {
			return values, nil
		} else if err != nil {
			return nil, err
		}
		var value T
		if err := decode(msg.Subject, msg.Data, &value); err != nil {
			return nil, err
		}
		values, next = append(values, value), msg.Sequence+1
	}
}

// next returns the first message on a subject from a number on, or ErrNotFound.
func (q *Queue) next(ctx context.Context, name, subject string, from uint64) (msg *jetstream.RawStreamMsg, err error) {
	err = q.withStream(ctx, name, func(ctx context.Context, stream jetstream.Stream) error {
		msg, err = stream.GetMsg(ctx, from, jetstream.WithGetMsgSubject(subject))
		return err
	})
	if errors.Is(err, jetstream.ErrMsgNotFound) {
		return nil, ErrNotFound
	}
	return msg, err
}

func decode(what string, data []byte, value any) error {
	if err := json.Unmarshal(data, value); err != nil {
		return fmt.Errorf("the stored %s is damaged: %w", what, err)
	}
	return nil
}
