package telemetry

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/exporters/otlp/otlpmetric/otlpmetricgrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlpmetric/otlpmetrichttp"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracegrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	otelprometheus "go.opentelemetry.io/otel/exporters/prometheus"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"

	"sbx/internal/input"
)

const (
	// lastExport is all that a collector can add to a command's time.
	lastExport = time.Second
	// quietTime is the least between two warnings about the collector.
	quietTime = 5 * time.Minute
)

// Config describes a process.
type Config struct {
	// Role is its command, such as "worker".
	Role, Version string
	// Scraped asks for Exporters.Metrics.
	Scraped bool
	Log     *slog.Logger
}

// Exporters send spans and metrics in the background, and drop what a collector does not take.
type Exporters struct {
	// Metrics serves them in Prometheus's format, if that was asked for.
	Metrics http.Handler
	closers []func(context.Context) error
}

// Export sets up what the environment asks for, for the whole process.
func Export(ctx context.Context, config Config) (*Exporters, error) {
	e := &Exporters{}
	traces, err := protocolOf("TRACES")
	if err != nil {
		return nil, err
	}
	metrics, err := protocolOf("METRICS")
	if err != nil || traces == "" && metrics == "" && !config.Scraped {
		return e, err
	}
	var warned atomic.Int64
	otel.SetErrorHandler(otel.ErrorHandlerFunc(func(err error) {
		if last := warned.Load(); time.Since(time.Unix(last, 0)) > quietTime && warned.CompareAndSwap(last, time.Now().Unix()) {
			config.Log.Warn("cannot export telemetry", "error", err)
		}
	}))
	host, _ := os.Hostname()
	about, err := resource.New(ctx, resource.WithAttributes(
		attribute.String("service.name", "sbx-"+config.Role), attribute.String("service.version", config.Version),
		attribute.String("service.instance.id", fmt.Sprint(host, "-", os.Getpid())), attribute.String("host.name", host),
	), resource.WithFromEnv(), resource.WithTelemetrySDK())
	if errors.Is(err, resource.ErrPartialResource) {
		err = nil
		config.Log.Warn("a part of OTEL_RESOURCE_ATTRIBUTES is not KEY=VALUE, and is left out")
	}
	if err == nil && traces != "" {
		err = e.exportTraces(ctx, traces, about)
	}
	if err == nil && (metrics != "" || config.Scraped) {
		err = e.exportMetrics(ctx, metrics, config.Scraped, about)
	}
	if err != nil {
		return nil, input.WithHint(fmt.Errorf("set up OpenTelemetry: %w", err), "check the OTEL_* variables")
	}
	return e, nil
}

// protocolOf returns how a signal is exported, or "" if it is not.
func protocolOf(signal string) (string, error) {
	either := func(name string) string {
		return cmp.Or(os.Getenv("OTEL_EXPORTER_OTLP_"+signal+"_"+name), os.Getenv("OTEL_EXPORTER_OTLP_"+name))
	}
	exporters := strings.ToLower(os.Getenv("OTEL_" + signal + "_EXPORTER"))
	if strings.EqualFold(os.Getenv("OTEL_SDK_DISABLED"), "true") || !strings.Contains(exporters, "otlp") && (exporters != "" || either("ENDPOINT") == "") {
		return "", nil
	}
	protocol := cmp.Or(strings.ToLower(either("PROTOCOL")), "http/protobuf")
	if protocol != "grpc" && !strings.HasPrefix(protocol, "http/") {
		return "", input.WithHint(fmt.Errorf("OTEL_EXPORTER_OTLP_PROTOCOL: %q is unknown", protocol), "use http/protobuf or grpc")
	}
	return protocol, nil
}

func (e *Exporters) exportTraces(ctx context.Context, protocol string, about *resource.Resource) (err error) {
	var exporter sdktrace.SpanExporter
	if protocol == "grpc" {
		exporter, err = otlptracegrpc.New(ctx)
	} else {
		exporter, err = otlptracehttp.New(ctx)
	}
	if err != nil {
		return err
	}
	provider := sdktrace.NewTracerProvider(sdktrace.WithBatcher(exporter), sdktrace.WithResource(about), sdktrace.WithIDGenerator(ids{}))
	otel.SetTracerProvider(provider)
	e.closers = append(e.closers, provider.Shutdown)
	return nil
}

func (e *Exporters) exportMetrics(ctx context.Context, protocol string, scraped bool, about *resource.Resource) (err error) {
	options := []sdkmetric.Option{sdkmetric.WithResource(about)}
	if protocol != "" {
		var exporter sdkmetric.Exporter
		if protocol == "grpc" {
			exporter, err = otlpmetricgrpc.New(ctx)
		} else {
			exporter, err = otlpmetrichttp.New(ctx)
		}
		if err != nil {
			return err
		}
		options = append(options, sdkmetric.WithReader(sdkmetric.NewPeriodicReader(exporter)))
	}
	if scraped {
		registry := prometheus.NewRegistry()
		reader, err := otelprometheus.New(otelprometheus.WithRegisterer(registry), otelprometheus.WithoutScopeInfo())
		if err != nil {
			return err
		}
		options, e.Metrics = append(options, sdkmetric.WithReader(reader)), promhttp.HandlerFor(registry, promhttp.HandlerOpts{})
	}
	provider := sdkmetric.NewMeterProvider(options...)
	otel.SetMeterProvider(provider)
	e.closers = append(e.closers, provider.Shutdown)
	return nil
}

// Flush waits until the spans that have ended are exported, or ctx ends.
func Flush(ctx context.Context) error {
	if provider, ok := otel.GetTracerProvider().(*sdktrace.TracerProvider); ok {
		return provider.ForceFlush(ctx)
	}
	return nil
}

// Close sends what is left, for a second at most.
func (e *Exporters) Close() {
	ctx, cancel := context.WithTimeout(context.Background(), lastExport)
	defer cancel()
	var closing sync.WaitGroup
	for _, closer := range e.closers {
		closing.Go(func() {
			if err := closer(ctx); err != nil {
				otel.Handle(err)
			}
		})
	}
	closing.Wait()
}
