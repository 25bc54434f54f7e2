package scheduler

import (
	"context"
	"net/http"

	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/trace"

	"sbx/internal/queue"
	"sbx/internal/telemetry"
	"sbx/jobs"
)

// Only the scheduler that leads counts, so a sum over all schedulers is the fleet's.
var (
	jobsGauge    = telemetry.Metric{Name: "sbx.jobs", Unit: "{job}", Description: "Jobs that have no result yet"}
	slotsGauge   = telemetry.Metric{Name: "sbx.slots", Unit: "{slot}", Description: "Slots of the live workers"}
	workersGauge = telemetry.Metric{Name: "sbx.workers", Unit: "{worker}", Description: "Live workers"}
	outcomes     = telemetry.Metric{Name: "sbx.results", Unit: "{job}", Description: "Jobs that have ended"}
	runTime      = telemetry.Metric{Name: "sbx.job.duration", Unit: "s", Description: "Time that a job's command ran"}
	tokensSpent  = telemetry.Metric{Name: "sbx.tokens", Unit: "{token}", Description: "Tokens of the jobs that have ended"}
	moneySpent   = telemetry.Metric{Name: "sbx.cost.usd", Unit: "{USD}", Description: "Dollars of the jobs that have ended"}
)

// watchFleet keeps the gauges until stop is called.
func (s *Scheduler) watchFleet() (stop func()) {
	watch := func(gauge *telemetry.Metric, count func(into map[string]int), states ...string) func() {
		return gauge.Watch(func() map[string]int {
			counts := map[string]int{}
			if s.leads() {
				for _, state := range states {
					counts[state] = 0
				}
				count(counts)
			}
			return counts
		})
	}
	stops := []func(){
		watch(&jobsGauge, func(into map[string]int) {
			s.depths.Range(func(_, value any) bool {
				d := value.(depth)
				into["queued"], into["running"] = into["queued"]+d.queued, into["running"]+d.running
				return true
			})
		}, "queued", "running"),
		watch(&slotsGauge, func(into map[string]int) {
			for _, w := range s.roster.Workers() {
				into["used"], into["free"] = into["used"]+w.Running, into["free"]+w.Slots-w.Running
			}
		}, "used", "free"),
		watch(&workersGauge, func(into map[string]int) {
			for _, w := range s.roster.Workers() {
				into[string(w.State)]++
			}
		}, string(jobs.WorkerReady), string(jobs.WorkerDraining)),
	}
	return func() {
		for _, stop := range stops {
			stop()
		}
	}
}

// depth is what a batch has left.
type depth struct{ queued, running int }

func (l ledger) depth(workers []jobs.Worker) depth {
	view := l.view(workers, nil)
	return depth{view.Queued, view.Running}
}

func (s *Scheduler) metrics(w *response, r *http.Request) error {
	if s.Fleet == nil || s.Fleet.Metrics == nil {
		return fail(http.StatusNotFound, "start sbx serve", "only a server keeps metrics")
	}
	s.Fleet.Metrics.ServeHTTP(w, r)
	return nil
}

// fold takes in a record, and reports the end of its job.
func (d *driver) fold(ctx context.Context, l ledger, event queue.Event) {
	if !l.fold(event) {
		return
	}
	status := telemetry.Status.String(string(event.Status))
	outcomes.Add(ctx, 1, status)
	tokensSpent.Add(ctx, float64(event.Spend.Tokens))
	moneySpent.Add(ctx, event.Spend.CostUSD.Float())
	if event.Seconds > 0 {
		runTime.Record(ctx, event.Seconds, status)
	}
	// A retry's spans join the trace that its job has.
	if !telemetry.Tracing() || l.Round > 0 && event.Earlier > 0 {
		return
	}
	_, span := telemetry.StartJob(ctx, queue.Ref{Batch: d.batch.ID, Index: event.Index}.String(),
		trace.WithTimestamp(d.batch.CreatedAt), trace.WithLinks(trace.LinkFromContext(telemetry.WithParent(context.Background(), d.batch.Trace))),
		trace.WithAttributes(telemetry.BatchID.String(d.batch.ID), status, telemetry.CostUSD.Float64(event.Spend.CostUSD.Float()), telemetry.Tokens.Int64(event.Spend.Tokens)))
	if event.Status == jobs.Error {
		span.SetStatus(codes.Error, event.Message)
	}
	span.End()
}

// trace gives each offer a span, from the submission until now, for its worker to go on from.
func (d *driver) trace(ctx context.Context, offers []queue.Offer) {
	if !telemetry.Tracing() {
		return
	}
	for i, offer := range offers {
		ctx, span := telemetry.Start(telemetry.InJob(ctx, queue.Ref{Batch: d.batch.ID, Index: offer.Index}.String()), "admit",
			trace.WithSpanKind(trace.SpanKindProducer), trace.WithTimestamp(d.batch.CreatedAt))
		offers[i].TraceParent = telemetry.TraceParent(ctx)
		span.End()
	}
}
