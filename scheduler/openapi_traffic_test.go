package scheduler_test

import (
	"encoding/json"
	"io"
	"log/slog"
	"mime/multipart"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/getkin/kin-openapi/openapi3"
	"github.com/getkin/kin-openapi/openapi3filter"
	"github.com/getkin/kin-openapi/routers"

	"sbx/capability"
	"sbx/internal/access"
	"sbx/internal/api"
	"sbx/jobs"
	"sbx/scheduler"
	"sbx/telemetry"
)

func TestOpenAPIDescribesRealTraffic(t *testing.T) {
	const id = "0123456789ab"
	const batch, job = " /v1/batches/" + id, " /v1/jobs/" + id + "-0"
	a := serveChecked(t)
	user := a.issue(access.User, "ada")
	example := func(schema string) string { return toJSON(t, a.doc.Components.Schemas[schema].Value.Example) }

	a.call(user, 200, "GET /v1/batches")
	a.call(user, 200, "GET /v1/workers")
	a.call(user, 200, "GET /metrics")
	a.call(user, 404, "GET"+batch)
	a.call(user, 404, "GET"+job+"/logs")

	// The document's own examples, and a job as Go writes it.
	lines := example("Job") + "\n" + line(func(j *jobs.Job) {
		j.Shell, j.Command, j.Sample = "", []string{"true"}, 1
		j.Uploads, j.Requires = []jobs.Upload{{To: "data", SHA256: digest("archive")}}, map[string]string{"gpu": ""}
	})
	a.send(user, 400, "PUT"+batch, batchBody(example("Submission"), "nonsense"))
	a.send(user, 400, "PUT"+batch, batchBody(`{"key": "`+digest("tiny")+`", "settings": {"budget": {"max_cost_usd": 4e-7}}}`, lines))
	a.send(user, 400, "PUT"+batch, batchBody(example("Submission"), lines, lines))
	a.send(user, 403, "PUT"+batch, batchBody(toJSON(t, api.Submission{Key: digest("local"), Local: true}), lines))
	submitted := fromJSON[*jobs.Batch](t, a.send(user, 200, "PUT"+batch, batchBody(example("Submission"), lines)))
	a.send(user, 409, "PUT"+batch, batchBody(toJSON(t, api.Submission{Key: digest("other")}), lines))
	a.call(user, 200, "GET"+batch+"?wait=1ms")
	a.call(user, 400, "GET"+batch+"?wait=soon")
	a.call(user, 409, "DELETE"+batch)
	a.send(user, 409, "POST"+batch+"/retry", jsonBody(example("Retry")))
	a.call(user, 200, "GET"+batch+"/results")
	a.call(user, 200, "GET"+batch+"/samples?job=hello")
	a.call(user, 400, "GET"+batch+"/samples")
	a.call(user, 200, "GET"+job+"/logs?cursor=0")
	a.call(user, 400, "GET"+job+"/logs?cursor=-1")
	a.call(user, 404, "GET"+job+"/artifacts/0")
	a.call(user, 404, "POST"+batch+"/cancel?job=missing")
	a.call(user, 200, "POST"+batch+"/cancel?job=1")

	a.finish(submitted, func(int) *jobs.Result {
		result := jobs.NewResult(id, id+"-0", fromJSON[*jobs.Job](t, example("Job"))).Decide(jobs.Killed, "out of memory")
		result.Limit, result.ExitCode, result.Stdout = jobs.LimitMemory, new(137), "not UTF-8: \xff"
		result.Artifacts = []jobs.Artifact{{Name: "out", Size: 8, SHA256: digest("artifact")}}
		result.Charge(jobs.Bill{{Source: jobs.Metered, Model: "m", Spend: jobs.Spend{CostUSD: 5, Tokens: 7}}})
		result.Refusals = []jobs.Decision{{Kind: jobs.OnEgress, Target: "example.com", Reason: "no rule", Count: 1}}
		return result
	})
	a.call(user, 200, "GET /v1/batches")
	a.call(user, 200, "GET"+batch+"/results?job=hello")
	a.call(user, 200, "GET"+batch+"/results?after="+id+"-0")
	a.call(user, 200, "GET"+job+"/logs")
	a.call(user, 200, "GET"+job+"/artifacts/0")
	a.send(user, 400, "POST"+batch+"/retry", jsonBody(`{"unknown": 1}`))
	a.send(user, 200, "POST"+batch+"/retry", jsonBody(example("Retry")))
	a.call(user, 200, "DELETE"+batch+"?force=true")

	announcer, err := a.queue.AnnounceWorker(func() jobs.Worker {
		return jobs.Worker{Name: "by-hand", State: jobs.WorkerReady, Offer: jobs.Offer{
			Tiers: []capability.Tier{capability.TierSeccomp}, Providers: []string{}, Labels: map[string]string{}, Paths: []string{},
		}}
	})
	must(t, err)
	defer announcer.Close()
	for deadline := time.Now().Add(time.Minute); !strings.Contains(a.call(user, 200, "GET /v1/workers"), "by-hand"); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("the worker is never listed")
		}
	}

	a.issue(access.Usage, "meter")
	a.send(operator, 400, "POST /v1/tokens", jsonBody(`{"name": "ada", "role": "root"}`))
	a.call(operator, 200, "GET /v1/tokens")
	a.call(operator, 200, "DELETE /v1/tokens/meter")
	a.call(operator, 404, "DELETE /v1/tokens/meter")

	var documented []string
	for pattern, route := range operationsOf(a.doc) {
		documented = append(documented, pattern)
		for _, parameter := range route.Operation.Parameters {
			if parameter.Value.In == openapi3.ParameterInQuery {
				documented = append(documented, pattern+"?"+parameter.Value.Name)
			}
		}
	}
	sameWords(t, "successful requests of this test", documented, sortedKeys(a.succeeded))
}

// A checkedAPI is a rig whose requests and responses are held against the document.
type checkedAPI struct {
	*rig
	public     http.Handler
	doc        *openapi3.T
	operations map[string]*routers.Route
	succeeded  map[string]bool // each PATTERN, and PATTERN?PARAMETER
}

// operator stands in for a token, and sends the request to the private handler.
const operator = "operator"

func serveChecked(t *testing.T) *checkedAPI {
	t.Helper()
	endpoint := access.Endpoint{URLs: []string{"http://127.0.0.1:1"}} // only written into tokens
	r, doc := serve(t, &scheduler.Fleet{API: endpoint, Broker: &endpoint}), loadOpenAPI(t)
	exporters, err := telemetry.Export(t.Context(), telemetry.Config{Scraped: true, Log: slog.New(slog.DiscardHandler)})
	must(t, err)
	t.Cleanup(exporters.Close)
	// Any scheduler on the store can answer, while the rig's drives the batches.
	front, err := scheduler.New(scheduler.Config{Queue: r.queue, Log: slog.New(slog.DiscardHandler), Fleet: &scheduler.Fleet{Metrics: exporters.Metrics}})
	must(t, err)
	return &checkedAPI{rig: r, public: front.PublicHandler(), doc: doc, operations: operationsOf(doc), succeeded: map[string]bool{}}
}

func (a *checkedAPI) issue(role access.Role, name string) string {
	a.t.Helper()
	reply := a.send(operator, 200, "POST /v1/tokens", jsonBody(toJSON(a.t, api.TokenRequest{Name: name, Role: role})))
	return fromJSON[api.IssuedToken](a.t, reply).Token
}

func (a *checkedAPI) call(token string, status int, request string) string {
	a.t.Helper()
	return a.send(token, status, request, requestBody{})
}

// send makes a request such as "GET /v1/batches", and returns the response's body.
// The document must allow the response and, if that is a success, the request.
func (a *checkedAPI) send(token string, status int, request string, body requestBody) string {
	t := a.t
	t.Helper()
	method, target, _ := strings.Cut(request, " ")
	r, reply, handler := httptest.NewRequestWithContext(t.Context(), method, target, strings.NewReader(body.text)), httptest.NewRecorder(), a.public
	r.Header.Set("Content-Type", body.contentType)
	if token == operator {
		handler = a.server.Config.Handler
	} else if token != "" {
		r.Header.Set("Authorization", "Bearer "+token)
	}
	handler.ServeHTTP(reply, r) // which sets the request's pattern and path values
	route := a.operations[r.Pattern]
	if reply.Code != status {
		t.Fatalf("%s: got %d, want %d: %s", request, reply.Code, status, reply.Body)
	} else if route == nil {
		t.Fatalf("%s: the document lacks %q", request, r.Pattern)
	}

	options := &openapi3filter.Options{IncludeResponseStatus: true, SkipSettingDefaults: true, AuthenticationFunc: openapi3filter.NoopAuthenticationFunc}
	input := &openapi3filter.RequestValidationInput{Request: r, Route: route, PathParams: map[string]string{}, Options: options}
	output := &openapi3filter.ResponseValidationInput{RequestValidationInput: input, Status: status, Header: reply.Header(), Options: options}
	if err := openapi3filter.ValidateResponse(t.Context(), output.SetBodyBytes(reply.Body.Bytes())); err != nil {
		t.Errorf("%s: %v", request, err)
	}
	if status == http.StatusOK {
		r.Body = io.NopCloser(strings.NewReader(body.text))
		for _, parameter := range route.Operation.Parameters {
			input.PathParams[parameter.Value.Name] = r.PathValue(parameter.Value.Name)
		}
		if err := openapi3filter.ValidateRequest(t.Context(), input); err != nil {
			t.Errorf("%s: %v", request, err)
		}
		a.succeeded[r.Pattern] = true
		for name := range r.URL.Query() {
			a.succeeded[r.Pattern+"?"+name] = true
		}
	}
	return reply.Body.String()
}

// The document describes JSON lines as an array.
func init() {
	openapi3filter.RegisterBodyDecoder("application/jsonl", func(body io.Reader, _ http.Header, _ *openapi3.SchemaRef, _ openapi3filter.EncodingFn) (any, error) {
		text, err := io.ReadAll(body)
		var values []any
		if err == nil {
			err = json.Unmarshal([]byte("["+strings.ReplaceAll(strings.TrimSpace(string(text)), "\n", ",")+"]"), &values)
		}
		return values, err
	})
}

type requestBody struct{ contentType, text string }

func jsonBody(text string) requestBody { return requestBody{"application/json", text} }

func batchBody(submission string, lines ...string) requestBody {
	const upload = "archive"
	part := func(name, file, contentType, text string) string {
		return "--part\r\nContent-Disposition: " + multipart.FileContentDisposition(name, file) + "\r\nContent-Type: " + contentType + "\r\n\r\n" + text + "\r\n"
	}
	body := part(api.PartSubmission, "", "application/json", submission) + part(api.PartUpload, digest(upload), "application/octet-stream", upload)
	for _, text := range lines {
		body += part(api.PartJobs, "jobs.jsonl", "application/jsonl", text)
	}
	return requestBody{"multipart/form-data; boundary=part", body + "--part--\r\n"}
}

func toJSON(t *testing.T, value any) string {
	t.Helper()
	text, err := json.Marshal(value)
	must(t, err)
	return string(text)
}

func fromJSON[T any](t *testing.T, text string) (value T) {
	t.Helper()
	must(t, json.Unmarshal([]byte(text), &value))
	return value
}
