package queue

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"sbx/internal/input"
)

// formatVersion is the version of all that this package stores and sends.
// Processes work together only if theirs are equal.
const formatVersion = 1

const (
	streamWork  = "SBX_WORK"  // sbx.work.<batch>.<round>.<class>.<index>: jobs on offer
	streamState = "SBX_STATE" // sbx.job.<batch>.<index>: what became of each
	streamBlobs = "SBX_BLOBS" // sbx.blob.<batch>.(in|out).<owner>.<name>.<chunk>: content, large results, artifacts
	streamLogs  = "SBX_LOGS"  // sbx.log.<batch>.<index>.<nonce>: output of running jobs
	streamAudit = "SBX_AUDIT" // sbx.audit.<batch or sandbox>: events

	// mostConsumers leaves room beyond MaxQueues for those that are being replaced.
	mostConsumers = 10 * MaxQueues

	keyFormat = "format"
)

var (
	// control holds format, batch.<batch>, ckpt.<batch>, open.<batch>.<round> and draft.<batch>.<name>;
	// and box.<sandbox>, gone.<sandbox>, saved.<checkpoint in hex> and object.<name>.
	control = table{"SBX_CONTROL", "sbx.key."}
	// secrets holds authority and token.<digest>. Workers cannot read it.
	secrets = table{"SBX_SECRETS", "sbx.secret."}
)

// No stream allows direct gets. A decision must rest on the leader's copy, and a
// direct get would let a worker send bytes of its choice to any subject, by
// naming that for the reply.
//
// Nor is any compressed by the broker. NATS 2.15 compresses the open block of a
// replica that it rolls back after a crash, appends plain records to that, and
// loses the replica. Blobs compress their own chunks.
func streams() []jetstream.StreamConfig {
	return []jetstream.StreamConfig{
		{Name: streamWork, Subjects: []string{"sbx.work.>"}, Retention: jetstream.WorkQueuePolicy, Discard: jetstream.DiscardNew, MaxConsumers: mostConsumers},
		{Name: streamState, Subjects: []string{"sbx.job.>"}, Discard: jetstream.DiscardNew, DenyDelete: true, MaxMsgSize: 64 << 10, MaxConsumers: mostConsumers},
		{Name: streamBlobs, Subjects: []string{"sbx.blob.>"}, Discard: jetstream.DiscardNew},
		{Name: streamLogs, Subjects: []string{"sbx.log.>"}, MaxAge: 24 * time.Hour},
		{Name: streamAudit, Subjects: []string{"sbx.audit.*"}, DenyDelete: true, MaxConsumers: mostConsumers},
		{Name: control.stream, Subjects: []string{control.prefix + ">"}, MaxMsgsPerSubject: 1},
		// Written once, so that no misdirected reply can replace a secret.
		{Name: secrets.stream, Subjects: []string{secrets.prefix + ">"}, MaxMsgsPerSubject: 1, Discard: jetstream.DiscardNew, DiscardNewPerSubject: true},
	}
}

// ErrIncompatible means that the store has another format than formatVersion.
var ErrIncompatible = errors.New("incompatible versions")

// CheckFormat returns ErrNotFound for a store that no scheduler has set up, and
// ErrIncompatible for one that this version must leave alone.
func (q *Queue) CheckFormat(ctx context.Context) error {
	var version int
	_, err := q.getKey(ctx, control, keyFormat, &version)
	switch {
	case errors.Is(err, jetstream.ErrStreamNotFound):
		return ErrNotFound
	case err != nil || version == formatVersion:
		return err
	}
	hint := "upgrade sbx on this machine"
	if version < formatVersion {
		hint = "upgrade the server or the schedulers first"
	}
	return input.WithHint(fmt.Errorf("%w: the store has format %d, and this sbx reads format %d", ErrIncompatible, version, formatVersion), hint)
}

// Provision creates the streams of a new store, each with so many replicas, and
// refuses a store of another format.
func (q *Queue) Provision(ctx context.Context, replicas int) error {
	if err := q.CheckFormat(ctx); err == nil {
		return q.checkStreams(ctx)
	} else if !errors.Is(err, ErrNotFound) {
		return err
	}
	for _, config := range streams() {
		config.Replicas = replicas
		err := q.do(ctx, func(ctx context.Context) error {
			_, err := q.js.CreateStream(ctx, config) // which accepts an identical one
			return err
		})
		if err != nil {
			return fmt.Errorf("create the stream %s: %w", config.Name, err)
		}
	}
	_, err := q.swapKey(ctx, control, keyFormat, formatVersion, 0) // last, so it vouches for the rest
	return err
}

// Usage returns how many bytes the broker's account has stored, and how many it
// may. Both are zero if there is no limit.
func (q *Queue) Usage(ctx context.Context) (used, limit int64, err error) {
	err = q.do(ctx, func(ctx context.Context) error {
		account, err := q.js.AccountInfo(ctx)
		if err != nil || account.Limits.MaxStore <= 0 {
			return err
		}
		// The account's figure reaches a node only every few seconds.
		var own uint64
		for _, name := range []string{streamBlobs, streamState, streamLogs, streamAudit} {
			stream, err := q.js.Stream(ctx, name)
			if err != nil {
				return err
			}
			own += stream.CachedInfo().State.Bytes * uint64(stream.CachedInfo().Config.Replicas)
		}
		used, limit = int64(max(account.Store, own)), account.Limits.MaxStore
		return nil
	})
	return used, limit, err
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
