package cli

import (
	"context"
	"os"
	"time"

	"go.opentelemetry.io/otel/trace"

	"sbx/internal/queue"
	"sbx/internal/telemetry"
	"sbx/jobs"
)

const (
	// spansAtOnce is well below what the exporter's queue holds.
	spansAtOnce = 256
	flushWait   = 10 * time.Second
)

// callersTrace returns a context within the trace of the program that started sbx, if it has one.
func callersTrace(ctx context.Context) context.Context {
	return telemetry.WithParent(ctx, os.Getenv("TRACEPARENT"))
}

// traceJobs puts the submission, whose span is in ctx, at the start of each job's
// trace. After the first few it goes on in the background, as fast as the
// collector takes them and for as long as the command runs.
func traceJobs(ctx context.Context, batch *jobs.Batch, start time.Time) {
	if !telemetry.Tracing() {
		return
	}
	link, end := trace.WithLinks(trace.LinkFromContext(ctx)), trace.WithTimestamp(time.Now())
	record := func(first int) {
		for index := first; index < min(first+spansAtOnce, batch.Total); index++ {
			_, span := telemetry.Start(telemetry.InJob(ctx, queue.Ref{Batch: batch.ID, Index: index}.String()), "submit", link, trace.WithTimestamp(start))
			span.End(end)
		}
	}
	record(0)
	go func() {
		for first := spansAtOnce; first < batch.Total; first += spansAtOnce {
			flushing, cancel := context.WithTimeout(ctx, flushWait)
			err := telemetry.Flush(flushing)
			if cancel(); err != nil {
				return
			}
			record(first)
		}
	}()
}
