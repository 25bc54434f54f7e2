package queue

import (
	"context"
	"fmt"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"sbx/internal/telemetry"
)

// largestInline is the largest job that travels in its offer. A worker reads a
// larger one from the manifest.
const largestInline = 32 << 10

// Offer is a job for workers to claim.
type Offer struct {
	Index, Class int
	// TraceParent, if set, is the span that the job's worker goes on from.
	TraceParent string
	inline      []byte // nil for a large job
}

// NewOffer returns the offer of a job. It keeps no large line in memory.
func NewOffer(index, class int, line []byte) Offer {
	offer := Offer{Index: index, Class: class}
	if len(line) <= largestInline {
		offer.inline = line
	}
	return offer
}

// Publish puts offers on the queues of a batch's round. One that is there already
// is left alone, and one for a job that has a result is dropped by the worker
// that gets it.
func (q *Queue) Publish(ctx context.Context, batch *Batch, offers []Offer) error {
	if len(offers) == 0 {
		return nil
	}
	defer q.wake(batch.ID)
	subjects := batch.mark().subjects()
	msgs := make([]*nats.Msg, len(offers))
	for i, offer := range offers {
		header := nats.Header{jetstream.ExpectedLastSubjSeqHeader: {"0"}}
		if offer.TraceParent != "" {
			header.Set(telemetry.Header, offer.TraceParent)
		}
		msgs[i] = &nats.Msg{Subject: fmt.Sprint(subjects, offer.Class, ".", offer.Index), Header: header, Data: offer.inline}
	}
	return q.publishAll(ctx, msgs)
}

const subjectWake = "sbx.wake" // carries a batch's id

// wake tells workers that jobs of a batch are on offer.
func (q *Queue) wake(batch string) { q.hint(subjectWake, batch) }
