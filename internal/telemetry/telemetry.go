// Package telemetry is how sbx reports on itself: structured logs, and
// OpenTelemetry traces and metrics. The standard OTEL_* variables turn those on.
package telemetry

import (
	"context"
	"fmt"
	"io"
	"log/slog"

	"go.opentelemetry.io/otel/trace"
)

// NewLogger returns a logger for a level such as "debug". Empty means "warn". A
// line that is logged with a context has the id of that context's trace.
func NewLogger(w io.Writer, level string) (*slog.Logger, error) {
	threshold := slog.LevelWarn
	if level != "" && threshold.UnmarshalText([]byte(level)) != nil {
		return nil, fmt.Errorf("%q is not a log level: use debug, info, warn or error", level)
	}
	return slog.New(traced{slog.NewTextHandler(w, &slog.HandlerOptions{Level: threshold})}), nil
}

type traced struct{ slog.Handler }

func (h traced) Handle(ctx context.Context, record slog.Record) error {
	if span := trace.SpanContextFromContext(ctx); span.HasTraceID() {
		record.AddAttrs(slog.String("trace_id", span.TraceID().String()))
	}
	return h.Handler.Handle(ctx, record)
}

func (h traced) WithAttrs(attrs []slog.Attr) slog.Handler { return traced{h.Handler.WithAttrs(attrs)} }

func (h traced) WithGroup(name string) slog.Handler { return traced{h.Handler.WithGroup(name)} }
