package scheduler_test

import (
	"encoding/json"
	"io"
	"log/slog"
	"mime/multipart"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/getkin/kin-openapi/openapi3"
	"github.com/getkin/kin-openapi/openapi3filter"
	"github.com/getkin/kin-openapi/routers"

	"sbx/capability"
	"sbx/internal/access"
	"sbx/internal/api"
	"sbx/internal/records"
	"sbx/internal/scheduler"
	"sbx/internal/telemetry"
	"sbx/jobs"
)

func TestOpenAPIDescribesRealTraffic(t *testing.T) {
	const id = "0123456789ab"
	const batch, job = " /v1/batches/" + id, " /v1/jobs/" + id + "-0"
	a := serveChecked(t)
	user := a.issue(access.User, "ada")
	example := a.example

	a.call(user, 200, "GET /v1/batches")
	a.call(user, 200, "GET /v1/workers")
	a.call(user, 200, "GET /metrics")
	a.call(user, 404, "GET"+batch)
	a.call(user, 404, "GET"+job+"/logs")

	// The document's own examples, and a job as Go writes it.
	lines := example("Job") + "\n" + line(func(j *jobs.Job) {
		j.Shell, j.Command, j.Sample = "", []string{"true"}, 1
		j.Uploads, j.Requires = []jobs.Upload{{To: "data", SHA256: digest("archive")}}, map[string]string{"gpu": ""}
		j.Setup = &jobs.Setup{Shell: "true", Capability: capability.Default()}
	}) + line(func(j *jobs.Job) {
		j.Shell, j.Code, j.Language, j.Sample, j.Context = "", "print(1)", "python", 2, map[string]any{"team": nil}
		j.Capability.ToolAllowlist, j.Grader = []string{"search"}, &jobs.Grader{Shell: "true", Capability: capability.Default(), SameSandbox: true}
	})
	a.send(user, 400, "PUT"+batch, batchBody(example("Submission"), "nonsense"))
	a.send(user, 400, "PUT"+batch, batchBody(`{"key": "`+digest("tiny")+`", "settings": {"budget": {"max_cost_usd": 4e-7}}}`, lines))
	a.send(user, 400, "PUT"+batch, batchBody(example("Submission"), lines, lines))
	a.send(user, 403, "PUT"+batch, batchBody(toJSON(t, api.Submission{Key: digest("local"), Local: true}), lines))
	a.send(user, 403, "PUT"+batch, batchBody(toJSON(t, api.Submission{Key: digest("local"), Home: "home"}), lines))
	a.send(user, 400, "PUT"+batch, batchBody(example("Submission"), line(func(j *jobs.Job) { j.From = "missing" })))
	submitted := fromJSON[*jobs.Batch](t, a.send(user, 200, "PUT"+batch, batchBody(example("Submission"), lines)))
	a.send(user, 409, "PUT"+batch, batchBody(toJSON(t, api.Submission{Key: digest("other")}), lines))
	a.call(user, 200, "GET"+batch+"?wait=1ms")
	a.call(user, 400, "GET"+batch+"?wait=soon")
	a.call(user, 409, "DELETE"+batch)
	a.send(user, 409, "POST"+batch+"/retry", jsonBody(example("Retry")))
	a.call(user, 200, "GET"+batch+"/results")
	a.call(user, 200, "GET"+batch+"/report")
	a.call(user, 200, "GET"+batch+"/samples?job=hello")
	a.call(user, 400, "GET"+batch+"/samples")
	a.call(user, 200, "GET"+job)
	a.call(user, 200, "GET"+batch+"/jobs?state=queued&search=hello&sort=-cost&offset=0&limit=5")
	a.call(user, 400, "GET"+batch+"/jobs?state=late")
	a.call(user, 200, "GET"+job+"/logs?cursor=0")
	a.call(user, 400, "GET"+job+"/logs?cursor=-1")
	a.call(user, 404, "GET"+job+"/artifacts/0")
	a.call(user, 404, "POST"+batch+"/cancel?job=missing")
	a.call(user, 200, "POST"+batch+"/cancel?job=1")

	a.finish(submitted, func(int) *jobs.Result {
		result := records.Decide(records.NewResult(id, id+"-0", fromJSON[*jobs.Job](t, example("Job"))), jobs.Killed, "out of memory")
		result.Limit, result.ExitCode, result.Stdout = jobs.LimitMemory, new(137), "not UTF-8: \xff"
		result.Scores, result.Grader = map[string]float64{"style": 0}, &jobs.Grading{Status: jobs.Timeout}
		result.Labels = map[string]string{"suite": "smoke"}
		result.Artifacts = []jobs.Artifact{{Name: "out", Size: 8, SHA256: digest("artifact")}}
		records.Charge(result, jobs.Bill{{Source: jobs.Metered, Model: "m", Spend: jobs.Spend{CostUSD: 5, Tokens: 7}}})
		result.Refusals = []jobs.Decision{{Kind: jobs.OnEgress, Target: "example.com", Reason: "no rule", Count: 1}}
		return result
	})
	a.call(user, 200, "GET /v1/batches")
	a.call(user, 200, "GET"+batch+"/results?job=hello")
	a.call(user, 200, "GET"+batch+"/results?after="+id+"-0")
	for _, format := range []string{"json", "text", "csv", "junit", "html"} {
		a.call(user, 200, "GET"+batch+"/report?k=1&format="+format)
	}
	a.call(user, 200, "GET"+batch+"/report?by=suite")
	a.call(user, 200, "GET"+batch+"/report?by=suite&other="+id)
	a.call(user, 400, "GET"+batch+"/report?k=1,99")
	a.call(user, 404, "GET"+batch+"/report?other=missing")
	a.call(user, 200, "GET"+job+"/logs")
	a.call(user, 200, "GET"+job+"/artifacts/0")
	a.call(user, 200, "GET"+job)
	a.call(user, 200, "GET"+batch+"/jobs")
	a.send(user, 400, "POST"+batch+"/retry", jsonBody(`{"unknown": 1}`))
	a.send(user, 403, "POST"+batch+"/retry", jsonBody(`{"home": "home"}`))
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

	upload := " /v1/uploads/" + digest("layer")
	a.call(user, 404, "GET"+upload)
	a.send(user, 400, "PUT"+upload, bytesBody("other"))
	a.send(user, 200, "PUT"+upload, bytesBody("layer"))
	a.call(user, 200, "GET"+upload)

	newest := fromJSON[jobs.Event](t, a.call(user, 200, "GET /v1/audit?limit=1&batch="+id+
		"&level=info&level=error&min_level=info&category=batch&since=2000-01-01T00:00:00Z&until=2200-01-01T00:00:00Z"))
	if newest.Action != "removed" {
		t.Errorf("the batch's newest event is %+v", newest)
	}
	a.call(user, 200, "GET /v1/audit?denied=true&sandbox="+id+"-0")
	a.call(user, 400, "GET /v1/audit?level=loud")
	a.refuse(user, 404, api.CodeNoSandbox, "GET /v1/audit?sandbox=missing", requestBody{})
	a.call(user, 404, "GET /v1/audit?batch=missing")
	log := a.open(http1, user, 200, "GET /v1/audit?follow=true&category=access&after="+newest.Cursor)
	a.issue(access.User, "late")
	for next[jobs.Event](log).Target != "late" {
		continue
	}
	log.close()
	a.call(operator, 400, "DELETE /v1/audit?sandbox="+id+"-0")
	a.call(operator, 200, "DELETE /v1/audit?sandbox=ba9876543210")
	if cleared := fromJSON[api.Clearance](t, a.call(operator, 200, "DELETE /v1/audit?batch="+id)); cleared.Cleared == 0 {
		t.Error("cleared none of the batch's events")
	}

	a.covers(false)
}

// covers wants a success for each operation and query parameter, of those that need a worker or of the others.
func (a *checkedAPI) covers(withWorker bool) {
	a.t.Helper()
	for pattern, route := range a.operations {
		if slices.Contains([]string{"sandboxes", "checkpoints", "tools"}, route.Operation.Tags[0]) != withWorker {
			continue
		}
		documented := []string{pattern}
		for _, parameter := range route.Operation.Parameters {
			if parameter.Value.In == openapi3.ParameterInQuery {
				documented = append(documented, pattern+"?"+parameter.Value.Name)
			}
		}
		sameWords(a.t, "successful requests of this test", documented, sortedKeys(a.succeeded[pattern]))
	}
}

// A checkedAPI is a rig whose requests and responses are held against the document.
type checkedAPI struct {
	*rig
	public     http.Handler
	doc        *openapi3.T
	operations map[string]*routers.Route
	succeeded  map[string]map[string]bool // by pattern: PATTERN, and each PATTERN?PARAMETER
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
	return &checkedAPI{rig: r, public: front.PublicHandler(), doc: doc, operations: operationsOf(doc), succeeded: map[string]map[string]bool{}}
}

// example returns that of a schema, as JSON.
func (a *checkedAPI) example(schema string) string {
	a.t.Helper()
	return toJSON(a.t, a.doc.Components.Schemas[schema].Value.Example)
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

// refuse is send for a failure that has a code.
func (a *checkedAPI) refuse(token string, status int, code, request string, body requestBody) {
	a.t.Helper()
	if problem := fromJSON[api.Problem](a.t, a.send(token, status, request, body)); problem.Code != code {
		a.t.Errorf("%s: got %+v, want the code %q", request, problem, code)
	}
}

// send makes a request such as "GET /v1/batches", and returns the response's body.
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
	handler.ServeHTTP(reply, r)
	if reply.Code != status {
		t.Fatalf("%s: got %d, want %d: %s", request, reply.Code, status, reply.Body)
	}
	a.check(request, body, status, reply.Header(), reply.Body.Bytes())
	return reply.Body.String()
}

// check wants the document to allow a response and, if that is a success, its request.
func (a *checkedAPI) check(request string, body requestBody, status int, header http.Header, reply []byte) {
	t := a.t
	t.Helper()
	method, target, _ := strings.Cut(request, " ")
	r, mux := httptest.NewRequestWithContext(t.Context(), method, target, strings.NewReader(body.text)), http.NewServeMux()
	r.Header.Set("Content-Type", body.contentType)
	for pattern := range a.operations {
		mux.Handle(pattern, http.NotFoundHandler())
	}
	mux.ServeHTTP(httptest.NewRecorder(), r) // which sets the request's pattern and path values
	route := a.operations[r.Pattern]
	if route == nil {
		t.Fatalf("%s: the document lacks it", request)
	}

	options := &openapi3filter.Options{IncludeResponseStatus: true, SkipSettingDefaults: true, AuthenticationFunc: openapi3filter.NoopAuthenticationFunc}
	input := &openapi3filter.RequestValidationInput{Request: r, Route: route, PathParams: map[string]string{}, Options: options}
	output := &openapi3filter.ResponseValidationInput{RequestValidationInput: input, Status: status, Header: header, Options: options}
	if err := openapi3filter.ValidateResponse(t.Context(), output.SetBodyBytes(reply)); err != nil {
		t.Errorf("%s: %v", request, err)
	} else if status != http.StatusOK {
		code, described := fromJSON[api.Problem](t, string(reply)).Code, *route.Operation.Responses.Status(status).Value.Description
		if code != "" && !strings.Contains(described, "`"+code+"`:") {
			t.Errorf("%s: the description of %d lacks the code %q", request, status, code)
		}
	}
	if status == http.StatusOK {
		for _, parameter := range route.Operation.Parameters {
			input.PathParams[parameter.Value.Name] = r.PathValue(parameter.Value.Name)
		}
		if err := openapi3filter.ValidateRequest(t.Context(), input); err != nil {
			t.Errorf("%s: %v", request, err)
		}
		if a.succeeded[r.Pattern] == nil {
			a.succeeded[r.Pattern] = map[string]bool{r.Pattern: true}
		}
		for name := range r.URL.Query() {
			a.succeeded[r.Pattern][r.Pattern+"?"+name] = true
		}
	}
}

func init() {
	for _, mediaType := range []string{"application/x-tar", "application/xml", "text/html"} {
		openapi3filter.RegisterBodyDecoder(mediaType, openapi3filter.FileBodyDecoder)
	}
	// The document describes JSON lines as an array.
	openapi3filter.RegisterBodyDecoder("application/jsonl", func(body io.Reader, _ http.Header, _ *openapi3.SchemaRef, _ openapi3filter.EncodingFn) (any, error) {
		text, err := io.ReadAll(body)
		values := []any{}
		if err == nil {
			err = json.Unmarshal([]byte("["+strings.ReplaceAll(strings.TrimSpace(string(text)), "\n", ",")+"]"), &values)
		}
		return values, err
	})
}

type requestBody struct{ contentType, text string }

func jsonBody(text string) requestBody { return requestBody{"application/json", text} }

func bytesBody(text string) requestBody { return requestBody{"application/octet-stream", text} }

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
