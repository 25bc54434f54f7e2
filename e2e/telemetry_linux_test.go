package e2e

import (
	"context"
	"encoding/hex"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"

	metricspb "go.opentelemetry.io/proto/otlp/collector/metrics/v1"
	tracespb "go.opentelemetry.io/proto/otlp/collector/trace/v1"
	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"
)

// A collector receives OTLP, by HTTP and its traces by gRPC too.
type collector struct {
	tracespb.UnimplementedTraceServiceServer
	httpURL, grpcURL string

	mu      sync.Mutex
	spans   []span
	metrics map[string]bool
}

type span struct {
	*tracepb.Span
	service string
}

func (w *world) collector() *collector {
	c := &collector{metrics: map[string]bool{}}
	web, rpc := httptest.NewServer(c), grpc.NewServer()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(w.T, err)
	tracespb.RegisterTraceServiceServer(rpc, c)
	go func() { _ = rpc.Serve(listener) }()
	w.Cleanup(web.Close)
	w.Cleanup(rpc.Stop)
	c.httpURL, c.grpcURL = web.URL, "http://"+listener.Addr().String()
	return c
}

func (c *collector) Export(_ context.Context, request *tracespb.ExportTraceServiceRequest) (*tracespb.ExportTraceServiceResponse, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, resource := range request.ResourceSpans {
		var service string
		for _, attribute := range resource.Resource.Attributes {
			if attribute.Key == "service.name" {
				service = attribute.Value.GetStringValue()
			}
		}
		for _, scope := range resource.ScopeSpans {
			for _, s := range scope.Spans {
				c.spans = append(c.spans, span{s, service})
			}
		}
	}
	return &tracespb.ExportTraceServiceResponse{}, nil
}

func (c *collector) ServeHTTP(_ http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	traces, metrics := &tracespb.ExportTraceServiceRequest{}, &metricspb.ExportMetricsServiceRequest{}
	if r.URL.Path == "/v1/traces" && proto.Unmarshal(body, traces) == nil {
		_, _ = c.Export(r.Context(), traces)
		return
	}
	_ = proto.Unmarshal(body, metrics) // what is missing fails the test
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, resource := range metrics.ResourceMetrics {
		for _, scope := range resource.ScopeMetrics {
			for _, metric := range scope.Metrics {
				c.metrics[metric.Name] = true
			}
		}
	}
}

// trace returns its spans by their ids.
func (c *collector) trace(id string) map[string]span {
	c.mu.Lock()
	defer c.mu.Unlock()
	spans := map[string]span{}
	for _, s := range c.spans {
		if hex.EncodeToString(s.TraceId) == id {
			spans[hex.EncodeToString(s.SpanId)] = s
		}
	}
	return spans
}

// paths returns, for each span, its service and the names from the root down to it.
func paths(spans map[string]span) string {
	var all []string
	for _, s := range spans {
		path := s.Name + " in " + s.service
		for len(s.ParentSpanId) > 0 {
			if s = spans[hex.EncodeToString(s.ParentSpanId)]; s.Span == nil {
				return "a span lacks its parent: " + path
			}
			path = s.Name + " > " + path
		}
		all = append(all, path)
	}
	return strings.Join(slices.Sorted(slices.Values(all)), "\n")
}

func TestAJobHasOneTraceAcrossThreeProcesses(t *testing.T) {
	t.Parallel()
	w := sandboxed(t)
	w.needPrograms("curl")
	c := w.collector()
	w.vendor("")
	settings := []string{"OTEL_EXPORTER_OTLP_ENDPOINT=" + c.httpURL, "OTEL_BSP_SCHEDULE_DELAY=50", "OTEL_METRIC_EXPORT_INTERVAL=200"}
	w.env = append(w.env, settings...)
	server := w.serve()
	machine := w.elsewhere(append(settings, "REAL_KEY="+realKey, "OTEL_EXPORTER_OTLP_TRACES_PROTOCOL=grpc", "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT="+c.grpcURL)...)
	worker := machine.daemon(takingJobs, "worker", "--join", w.token("worker"), "--providers", "providers.yaml", "--slots", "3")
	r := w.submit(0, w.batch("traced", calling(nil, `chat "a private prompt" >/dev/null; curl -s refused.test; echo $TRACEPARENT`)))[0]

	want := `job > admit > attempt > run > chat m in sbx-worker
job > admit > attempt > run in sbx-worker
job > admit > attempt > start sandbox in sbx-worker
job > admit > attempt in sbx-worker
job > admit > queue wait in sbx-worker
job > admit in sbx-serve
job > submit in sbx-submit
job in sbx-serve`
	w.until("the spans have arrived", func() bool { return len(c.trace(r.TraceID)) >= strings.Count(want, "\n")+1 })
	spans := c.trace(r.TraceID)
	equal(w, "the trace", paths(spans), want)
	parent := strings.Split(r.Stdout, "-")
	equal(w, "the job's parent", parent[1]+" "+spans[parent[2]].GetName(), r.TraceID+" run")
	text := strings.Join(strings.Fields(fmt.Sprint(slices.Collect(maps.Values(spans)))), " ")
	contains(w, "the attributes", text, `"gen_ai.usage.output_tokens" value:{int_value:999}`, `"gen_ai.request.model"`, "refused.test")
	if strings.Contains(text, "private prompt") || strings.Contains(text, realKey) {
		t.Error("a span has the prompt or the key")
	}
	for _, s := range spans {
		if s.Name == "job" {
			batch := hex.EncodeToString(s.Links[0].TraceId)
			w.until("the batch's spans have arrived", func() bool { return len(c.trace(batch)) == 2 })
			equal(w, "the batch's trace", paths(c.trace(batch)), "submit batch > accept batch in sbx-serve\nsubmit batch in sbx-submit")
		}
	}
	contains(w, "the worker's log", worker.log(), `msg=refused job_id=`+r.JobID, "trace_id="+r.TraceID)

	w.until("the metrics have arrived", func() bool {
		c.mu.Lock()
		defer c.mu.Unlock()
		return c.metrics["sbx.results"] && c.metrics["sbx.worker.slots"] && c.metrics["gen_ai.client.token.usage"] && c.metrics["sbx.queue.wait"]
	})
	w.detach(w.batch("waiting", job{"shell": "true", "requires": "absent"}))
	token, page := w.token("user", "prometheus"), ""
	w.until("the queue's depth shows", func() bool {
		page = w.expect(w.sh(`curl -sf -H "Authorization: Bearer $1" $2/metrics`, token, server.name), 0).stdout
		return strings.Contains(page, `sbx_jobs{sbx_state="queued"} 1`) && strings.Contains(page, `sbx_slots{sbx_state="free"} 3`)
	})
	contains(w, "/metrics", page, `sbx_results_total{sbx_status="completed"} 1`, "sbx_tokens_total 1009", "sbx_cost_usd_total 0.01", "sbx_job_duration_seconds_count")
}

func TestACollectorThatNeverAnswersHoldsNothingUp(t *testing.T) {
	t.Parallel()
	w := sandboxed(t)
	silent, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	defer silent.Close()
	// An export that anything waited for would outlast the test's patience.
	w.env = append(w.env, "OTEL_EXPORTER_OTLP_ENDPOINT=http://"+silent.Addr().String(), "OTEL_EXPORTER_OTLP_TIMEOUT=3600000", "OTEL_BSP_EXPORT_TIMEOUT=3600000", "OTEL_BSP_MAX_QUEUE_SIZE=16", "OTEL_RESOURCE_ATTRIBUTES=a=b,")
	equal(w, "results", len(w.submit(0, w.repeated("many", 300, "true", ""))), 300)
	w.ok("run", "true")
}
