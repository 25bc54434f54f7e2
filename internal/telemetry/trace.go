package telemetry

import (
	"context"
	"crypto/rand"
	"crypto/sha256"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/propagation"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"
)

const (
	scope = "sbx"
	// Header is the name under which a span's context travels, in NATS and in HTTP.
	Header = "traceparent"
)

// Attributes that several roles set.
const (
	BatchID = attribute.Key("sbx.batch.id")
	JobID   = attribute.Key("sbx.job.id")
	Status  = attribute.Key("sbx.status")
	Tier    = attribute.Key("sbx.tier")
	CostUSD = attribute.Key("sbx.cost_usd")
	Tokens  = attribute.Key("sbx.tokens")
)

// Start starts a span. It costs next to nothing while tracing is off.
func Start(ctx context.Context, name string, options ...trace.SpanStartOption) (context.Context, trace.Span) {
	return otel.Tracer(scope).Start(ctx, name, options...)
}

// End ends a span, as a failure if there is an error.
func End(span trace.Span, err error) {
	if err != nil {
		span.SetStatus(codes.Error, err.Error())
	}
	span.End()
}

// Tracing reports whether this process exports spans.
func Tracing() bool {
	_, on := otel.GetTracerProvider().(*sdktrace.TracerProvider)
	return on
}

// rootOf returns a job's root span. Its ids follow from the job's unique id, so
// every process arrives at the same for all attempts, whichever runs first.
func rootOf(jobID string) trace.SpanContext {
	sum := sha256.Sum256([]byte(jobID))
	return trace.NewSpanContext(trace.SpanContextConfig{TraceID: trace.TraceID(sum[:16]), SpanID: trace.SpanID(sum[16:24]), TraceFlags: trace.FlagsSampled})
}

// TraceID returns a job's W3C trace id.
func TraceID(jobID string) string { return rootOf(jobID).TraceID().String() }

// StartJob starts a job's root span. Only the one that sees the job's end ends it.
func StartJob(ctx context.Context, jobID string, options ...trace.SpanStartOption) (context.Context, trace.Span) {
	root := rootOf(jobID)
	if !Tracing() {
		ctx = trace.ContextWithSpanContext(ctx, root)
		return ctx, trace.SpanFromContext(ctx)
	}
	_, span := Start(context.WithValue(ctx, fixedKey{}, root), "job", append(options, trace.WithNewRoot(), trace.WithAttributes(JobID.String(jobID)))...)
	return trace.ContextWithSpan(ctx, span), span
}

// InJob returns a context whose spans are children of a job's root span, and are sampled if that is.
func InJob(ctx context.Context, jobID string) context.Context {
	_, root := StartJob(ctx, jobID)
	return trace.ContextWithSpanContext(ctx, root.SpanContext())
}

// TraceParent returns the W3C form of the span in a context, or "".
func TraceParent(ctx context.Context) string {
	carrier := propagation.MapCarrier{}
	propagation.TraceContext{}.Inject(ctx, carrier)
	return carrier[Header]
}

// WithParent is the inverse of TraceParent. Text that names no span changes nothing.
func WithParent(ctx context.Context, traceParent string) context.Context {
	return propagation.TraceContext{}.Extract(ctx, propagation.MapCarrier{Header: traceParent})
}

type fixedKey struct{}

// ids are random, but for a job's root.
type ids struct{}

func (i ids) NewIDs(ctx context.Context) (id trace.TraceID, _ trace.SpanID) {
	if root, ok := ctx.Value(fixedKey{}).(trace.SpanContext); ok {
		return root.TraceID(), root.SpanID()
	}
	_, _ = rand.Read(id[:]) // it never fails
	return id, i.NewSpanID(ctx, id)
}

func (ids) NewSpanID(context.Context, trace.TraceID) (id trace.SpanID) {
	_, _ = rand.Read(id[:])
	return id
}
