package worker

import (
	"context"
	"errors"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/trace"

	"sbx/internal/queue"
	"sbx/internal/telemetry"
	"sbx/jobs"
)

var (
	slotsGauge = telemetry.Metric{Name: "sbx.worker.slots", Unit: "{slot}", Description: "This worker's slots"}
	queueWait  = telemetry.Metric{Name: "sbx.queue.wait", Unit: "s", Description: "Time from a job's offer to its first attempt"}
	startTime  = telemetry.Metric{Name: "sbx.sandbox.start.duration", Unit: "s", Description: "Time to make a sandbox"}
)

// joinTrace returns an attempt's context within its job's trace, and records the wait for it.
func joinTrace(attempt *queue.Attempt) context.Context {
	traceParent, offered := attempt.Origin()
	ctx := telemetry.InJob(attempt.Context(), attempt.Ref.String())
	if sent := telemetry.WithParent(ctx, traceParent); trace.SpanContextFromContext(sent).TraceID() == trace.SpanContextFromContext(ctx).TraceID() {
		ctx = sent
	}
	if waited := max(time.Since(offered), 0); attempt.Number() == 1 && !offered.IsZero() {
		_, span := telemetry.Start(ctx, "queue wait", trace.WithTimestamp(time.Now().Add(-waited)))
		span.End()
		queueWait.Record(ctx, waited.Seconds())
	}
	return ctx
}

func (e *Execution) startSpan(ctx context.Context) (context.Context, trace.Span) {
	return telemetry.Start(ctx, "attempt", trace.WithSpanKind(trace.SpanKindConsumer), trace.WithAttributes(
		telemetry.JobID.String(e.JobID), telemetry.BatchID.String(e.batch), telemetry.Tier.String(string(e.Job.Capability.Tier)),
		attribute.Int("sbx.attempt", e.Attempt), attribute.String("sbx.worker", e.Worker), attribute.String("sbx.task", e.Job.Task)))
}

func endSpan(span trace.Span, result *jobs.Result) {
	span.SetAttributes(telemetry.Status.String(string(result.Status)), attribute.String("sbx.limit", string(result.Limit)),
		telemetry.CostUSD.Float64(result.Usage.CostUSD.Float()), telemetry.Tokens.Int64(result.Usage.TokensUsed))
	for _, refusal := range result.Refusals {
		span.AddEvent("refusal", trace.WithAttributes(attribute.String("sbx.kind", string(refusal.Kind)),
			attribute.String("sbx.target", refusal.Target), attribute.String("sbx.reason", refusal.Reason), attribute.Int64("sbx.count", refusal.Count)))
	}
	var failure error
	if result.Status == jobs.Error {
		failure = errors.New(result.Message)
	}
	telemetry.End(span, failure)
}
