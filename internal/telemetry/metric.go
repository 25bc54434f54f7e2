package telemetry

import (
	"context"
	"sync"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
)

// Metric names a measure. Its instrument is made on first use, so declaring one costs nothing.
type Metric struct {
	Name, Unit, Description string

	once      sync.Once
	counter   metric.Float64Counter
	histogram metric.Float64Histogram
}

// The errors of making an instrument are about its name, and come with one that works.

// Add counts an amount.
func (m *Metric) Add(ctx context.Context, amount float64, attributes ...attribute.KeyValue) {
	m.once.Do(func() {
		m.counter, _ = otel.Meter(scope).Float64Counter(m.Name, metric.WithUnit(m.Unit), metric.WithDescription(m.Description))
	})
	m.counter.Add(ctx, amount, metric.WithAttributes(attributes...))
}

// Record adds a value to a histogram, of seconds or else of counts.
func (m *Metric) Record(ctx context.Context, value float64, attributes ...attribute.KeyValue) {
	m.once.Do(func() {
		bounds := []float64{1}
		if m.Unit == "s" {
			bounds[0] = 0.0025
		}
		for range 12 {
			bounds = append(bounds, 4*bounds[len(bounds)-1])
		}
		m.histogram, _ = otel.Meter(scope).Float64Histogram(m.Name, metric.WithUnit(m.Unit), metric.WithDescription(m.Description), metric.WithExplicitBucketBoundaries(bounds...))
	})
	m.histogram.Record(ctx, value, metric.WithAttributes(attributes...))
}

// Watch makes the metric a gauge until stop is called. read gives a value for each state.
func (m *Metric) Watch(read func() map[string]int) (stop func()) {
	meter := otel.Meter(scope)
	gauge, _ := meter.Int64ObservableGauge(m.Name, metric.WithUnit(m.Unit), metric.WithDescription(m.Description))
	registration, err := meter.RegisterCallback(func(_ context.Context, o metric.Observer) error {
		for state, value := range read() {
			o.ObserveInt64(gauge, int64(value), metric.WithAttributes(attribute.String("sbx.state", state)))
		}
		return nil
	}, gauge)
	return func() {
		if err == nil {
			_ = registration.Unregister()
		}
	}
}
