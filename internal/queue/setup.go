package queue

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io"
	"time"
)

// setupPoll is how often a job that waits for a set-up looks.
const setupPoll = 100 * time.Millisecond

// Made is what came of a set-up step: an archive, or else why there is none.
type Made struct {
	Blob    string `json:"blob,omitempty"`
	SHA256  string `json:"sha256,omitempty"`
	Failure string `json:"failure,omitempty"`
	Hint    string `json:"hint,omitempty"`
}

// A lease says which attempt runs a set-up step, and then what came of it.
type lease struct {
	Worker string `json:"worker"`
	Nonce  string `json:"nonce"`
	Round  int    `json:"round"`
	Made   *Made  `json:"made,omitempty"`
}

// Once returns what came of a step of the job's batch. The first attempt to need it
// calls run, which writes the archive or returns a Made with a failure, and the
// others wait. One of them takes over if that attempt ends first. A failure holds
// for the round, but an error for this attempt only.
func (a *Attempt) Once(step string, run func(archive io.Writer) (*Made, error)) (*Made, error) {
	q, leases := a.claimant.q, table{streamBlobs, batchBlobs(a.Ref.Batch) + "out.setup."}
	for {
		var last lease
		revision, err := q.getKey(a.ctx, leases, step, &last)
		switch {
		case err != nil && !errors.Is(err, ErrNotFound):
			return nil, err
		case last.Made != nil && (last.Made.Failure == "" || last.Round >= a.started.Round):
			return last.Made, nil
		case last.Made == nil && last.Nonce != "" && last.Nonce != a.started.Nonce && q.running(a.ctx, last.Worker, last.Nonce, a.delivery):
			err = pause(a.ctx, setupPoll)
		default:
			own := lease{Worker: a.started.Worker, Nonce: a.started.Nonce, Round: a.started.Round}
			if revision, err = q.swapKey(a.ctx, leases, step, own, revision); err == nil {
				own.Made, err = a.make(run)
			}
			if err == nil {
				_, err = q.swapKey(a.ctx, leases, step, own, revision)
			}
		}
		if err != nil && !errors.Is(err, ErrConflict) {
			return nil, err
		}
	}
}

func (a *Attempt) make(run func(io.Writer) (*Made, error)) (*Made, error) {
	name := outputBlob(a.Ref, &a.started, "setup-"+rand.Text())
	sum, w := sha256.New(), a.claimant.q.newBlobWriter(a.ctx, name)
	if failed, err := run(io.MultiWriter(sum, w)); failed != nil || err != nil {
		return failed, err
	}
	return &Made{Blob: string(name), SHA256: hex.EncodeToString(sum.Sum(nil))}, w.Close()
}

// OpenMade reads the archive of a step.
func (a *Attempt) OpenMade(made *Made) io.Reader {
	return a.claimant.q.readBlob(a.ctx, blobName(made.Blob))
}
