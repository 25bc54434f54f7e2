package meter

import (
	"cmp"
	"context"
	"strconv"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/trace"

	"sbx/internal/telemetry"
	"sbx/internal/worker/internal/purse"
	"sbx/jobs"
)

// The names are those of OpenTelemetry's conventions for generative AI. No prompt or reply is ever recorded.
var (
	tokenUsage   = telemetry.Metric{Name: "gen_ai.client.token.usage", Unit: "{token}", Description: "Tokens used by a model call"}
	callDuration = telemetry.Metric{Name: "gen_ai.client.operation.duration", Unit: "s", Description: "Time of a model call"}
	callCost     = telemetry.Metric{Name: "sbx.model.cost", Unit: "{USD}", Description: "Dollars spent on metered calls"}

	providerNames = map[string]string{"gemini": "gcp.gemini", "bedrock": "aws.bedrock"}
)

type callSpan struct {
	trace.Span
	start time.Time
	about []attribute.KeyValue
}

func (c *call) startSpan() (context.Context, *callSpan) {
	model := c.request.Model[:min(len(c.request.Model), purse.LongestName)]
	s := &callSpan{start: time.Now(), about: []attribute.KeyValue{
		attribute.String("gen_ai.operation.name", c.request.Operation), attribute.String("gen_ai.provider.name", cmp.Or(providerNames[c.to.API], c.to.API)),
		attribute.String("gen_ai.request.model", model), attribute.String("server.address", c.to.Target.Host), attribute.Int("server.port", c.to.Target.Port),
	}}
	ctx, span := telemetry.Start(c.ctx, c.request.Operation+" "+model, trace.WithSpanKind(trace.SpanKindClient), trace.WithAttributes(s.about...))
	span.SetAttributes(attribute.String("sbx.provider", c.to.Name), attribute.Bool("gen_ai.request.stream", c.request.Stream))
	if s.Span = span; c.request.Cap > 0 {
		span.SetAttributes(attribute.Int64("gen_ai.request.max_tokens", c.request.Cap))
	}
	return ctx, s
}

func (s *callSpan) firstChunk() {
	s.SetAttributes(attribute.Float64("gen_ai.response.time_to_first_chunk", time.Since(s.start).Seconds()))
}

func (s *callSpan) end(ctx context.Context, o *outcome, lines []purse.Line) {
	var sum jobs.Charge
	var dollars float64
	for _, line := range lines {
		sum, dollars = sum.Plus(line.Charge), dollars+line.Dollars()
	}
	with := func(key, value string) []attribute.KeyValue {
		return append(s.about[:len(s.about):len(s.about)], attribute.String(key, value))
	}
	if o.Final {
		s.SetAttributes(
			attribute.String("gen_ai.response.id", o.ID), attribute.String("gen_ai.response.model", o.Model), attribute.StringSlice("gen_ai.response.finish_reasons", o.FinishReasons),
			attribute.Int64("gen_ai.usage.input_tokens", sum.InputTokens), attribute.Int64("gen_ai.usage.output_tokens", sum.OutputTokens),
			attribute.Int64("gen_ai.usage.cache_read.input_tokens", sum.CacheReadTokens), attribute.Int64("gen_ai.usage.cache_write.input_tokens", sum.CacheWriteTokens),
			attribute.Int64("gen_ai.usage.reasoning.output_tokens", sum.ReasoningTokens))
		tokenUsage.Record(ctx, float64(sum.InputTokens), with("gen_ai.token.type", "input")...)
		tokenUsage.Record(ctx, float64(sum.OutputTokens), with("gen_ai.token.type", "output")...)
	}
	if s.SetAttributes(telemetry.CostUSD.Float64(dollars), attribute.Bool("sbx.estimated", sum.Estimated > 0)); o.limit > 0 {
		s.SetAttributes(attribute.Int64("sbx.output_cap", o.limit))
	}
	callCost.Add(ctx, dollars, s.about...)

	about, failure := s.about, error(nil)
	if o.trouble != nil || o.status/100 != 2 {
		kind := "_OTHER"
		if o.status >= 300 {
			kind = strconv.Itoa(o.status)
		}
		about, failure = with("error.type", kind), cmp.Or(o.trouble, &Trouble{Message: "the call failed"})
		s.SetAttributes(about...)
	}
	callDuration.Record(ctx, time.Since(s.start).Seconds(), about...)
	telemetry.End(s, failure)
}
