package queue

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"sbx/internal/input"
)

// FormatVersion is the version of all that this package stores.
const FormatVersion = 1

const (
	streamWork  = "SBX_WORK"  // sbx.work.<class>.<batch>.<index>: jobs on offer
	streamState = "SBX_STATE" // sbx.job.<batch>.<index>: what became of each
	streamBlobs = "SBX_BLOBS" // sbx.blob.<batch>.<name>.<chunk>: manifests, uploads, output, artifacts
	streamLogs  = "SBX_LOGS"  // sbx.log.<batch>.<index>.<nonce>: output of running jobs

	bucket       = "sbx_ctl" // format, batch.<batch>, ckpt.<batch>, open.<batch>
	streamBucket = "KV_" + bucket

	keyFormat = "format"
)

func streams() []jetstream.StreamConfig {
	return []jetstream.StreamConfig{
		{Name: streamWork, Subjects: []string{"sbx.work.>"}, Retention: jetstream.WorkQueuePolicy, Discard: jetstream.DiscardNew},
		// No direct gets: a decision must rest on the leader's copy.
		{Name: streamState, Subjects: []string{"sbx.job.>"}, Discard: jetstream.DiscardNew, DenyDelete: true, MaxMsgSize: 64 << 10},
		{Name: streamBlobs, Subjects: []string{"sbx.blob.>"}, Discard: jetstream.DiscardNew, AllowDirect: true, Compression: jetstream.S2Compression},
		{Name: streamLogs, Subjects: []string{"sbx.log.>"}, MaxAge: 24 * time.Hour, AllowDirect: true},
	}
}

// Provision creates the streams of a new store, and refuses a store of another format.
func (q *Queue) Provision(ctx context.Context) error {
	var version int
	_, err := q.getKey(ctx, keyFormat, &version)
	switch {
	case err == nil && version == FormatVersion:
		return q.checkStreams(ctx)
	case err == nil:
		return input.WithHint(fmt.Errorf("the store has format %d, and this sbx reads format %d", version, FormatVersion),
			"upgrade sbx, or name another data directory with --data-dir")
	case !errors.Is(err, ErrNotFound) && !errors.Is(err, jetstream.ErrBucketNotFound):
		return err
	}
	err = q.do(ctx, func(ctx context.Context) error {
		for _, config := range streams() {
			if _, err := q.js.CreateOrUpdateStream(ctx, config); err != nil {
				return fmt.Errorf("create stream %s: %w", config.Name, err)
			}
		}
		_, err := q.js.CreateOrUpdateKeyValue(ctx, jetstream.KeyValueConfig{Bucket: bucket, History: 1})
		return err
	})
	if err != nil {
		return err
	}
	return q.putKey(ctx, keyFormat, FormatVersion) // last, so it vouches for the rest
}

// checkStreams finds a stream that the broker could not load. Making it anew
// would hide the loss.
func (q *Queue) checkStreams(ctx context.Context) error {
	for _, config := range streams() {
		if err := q.withStream(ctx, config.Name, func(context.Context, jetstream.Stream) error { return nil }); err != nil {
			return input.WithHint(fmt.Errorf("cannot load the stream %s: %w", config.Name, err),
				"check that all files in the data directory are yours and readable")
		}
	}
	return nil
}

var batchID = regexp.MustCompile(`^[0-9a-f]{12}$`)

// ValidBatchID reports whether id is twelve hexadecimal digits. Only such an id
// may be passed to this package, which puts it in subjects and keys.
func ValidBatchID(id string) bool { return batchID.MatchString(id) }

// Ref names a job by its batch and its place in the manifest.
type Ref struct {
	Batch string
	Index int
}

// String returns the job's unique id, which is safe as a subject token.
func (r Ref) String() string { return r.Batch + "-" + strconv.Itoa(r.Index) }

// ParseRef is the inverse of Ref.String.
func ParseRef(id string) (Ref, bool) {
	batch, index, _ := strings.Cut(id, "-")
	n, err := strconv.Atoi(index)
	ref := Ref{batch, n}
	return ref, err == nil && n >= 0 && ValidBatchID(batch) && ref.String() == id
}

func (r Ref) tokens() string { return r.Batch + "." + strconv.Itoa(r.Index) }

func (r Ref) stateSubject() string { return "sbx.job." + r.tokens() }

// refOf reads the last two tokens of a work or state subject.
func refOf(subject string) (Ref, bool) {
	tokens := strings.Split(subject, ".")
	return ParseRef(strings.Join(tokens[max(len(tokens)-2, 0):], "-"))
}
