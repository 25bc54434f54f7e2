package queue

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"strings"
)

// Pin returns what a name stands for in the job's batch. The first worker to need
// it calls resolve and stores the answer, which then holds for all, also in a retry.
func (a *Attempt) Pin(name string, resolve func() (string, error)) (string, error) {
	q, blob := a.claimant.q, blobName(fmt.Sprintf("%sout.pin.%x", batchBlobs(a.Ref.Batch), sha256.Sum256([]byte(name))))
	read := func() (string, error) {
		value, err := io.ReadAll(q.readBlob(a.ctx, blob))
		return string(value), err
	}
	for {
		shared := a.claimant.pinning.DoChan(string(blob), func() (any, error) {
			value, err := read()
			if !errors.Is(err, ErrNotFound) {
				return value, err
			}
			if value, err = resolve(); err == nil {
				err = q.putBlob(a.ctx, blob, strings.NewReader(value))
			}
			if errors.Is(err, ErrConflict) {
				return read()
			} else if err != nil && a.ctx.Err() != nil {
				return "", context.Canceled
			}
			return value, err
		})
		select {
		case <-a.ctx.Done():
			return "", a.ctx.Err()
		case r := <-shared:
			if !errors.Is(r.Err, context.Canceled) || a.ctx.Err() != nil { // else it was another job's end
				return r.Val.(string), r.Err
			}
		}
	}
}
