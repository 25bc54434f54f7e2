package scheduler_test

// The openapi files hold docs/openapi.yaml against the code. A new route needs an
// operation there, and a request in TestOpenAPIDescribesRealTraffic or, if it needs a
// worker, in TestOpenAPIDescribesASandboxsTraffic. A new type that a handler reads
// or writes goes into TestOpenAPISchemasMatchTheGoTypes.

import (
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/getkin/kin-openapi/openapi3"
	"github.com/getkin/kin-openapi/routers"

	"sbx/internal/access"
	"sbx/internal/scheduler"
)

func loadOpenAPI(t *testing.T) *openapi3.T {
	t.Helper()
	doc, err := openapi3.NewLoader().LoadFromFile("../../docs/openapi.yaml")
	must(t, err)
	return doc
}

// operationsOf returns a document's operations by their patterns, as http.ServeMux writes them.
func operationsOf(doc *openapi3.T) map[string]*routers.Route {
	operations := map[string]*routers.Route{}
	for path, item := range doc.Paths.Map() {
		for method, operation := range item.Operations() {
			operations[method+" "+path] = &routers.Route{Spec: doc, Path: path, PathItem: item, Method: method, Operation: operation}
		}
	}
	return operations
}

// sameWords reports each word that only the document or only the code has.
func sameWords(t *testing.T, what string, documented, coded []string) {
	t.Helper()
	for _, word := range coded {
		if !slices.Contains(documented, word) {
			t.Errorf("%s: the document lacks %q", what, word)
		}
	}
	for _, word := range documented {
		if !slices.Contains(coded, word) {
			t.Errorf("%s: the code lacks %q", what, word)
		}
	}
}

func sortedKeys[V any](m map[string]V) []string { return slices.Sorted(maps.Keys(m)) }

func TestOpenAPIIsValid(t *testing.T) {
	must(t, loadOpenAPI(t).Validate(t.Context(), openapi3.EnableSchemaFormatValidation()))
}

func TestOpenAPIHasExactlyTheRoutes(t *testing.T) {
	doc, private := loadOpenAPI(t), scheduler.Routes()
	operations := operationsOf(doc)
	sameWords(t, "routes", sortedKeys(operations), sortedKeys(private))
	if len(doc.Security) != 1 || doc.Security[0]["userToken"] == nil {
		t.Errorf("the default security is %v, want a user token", doc.Security)
	}
	for pattern, route := range operations {
		marked, security := route.Operation.Extensions["x-private"] == true, route.Operation.Security
		if private[pattern] && (!marked || security == nil || len(*security) > 0) {
			t.Errorf("%s is private: want x-private: true and security: []", pattern)
		} else if !private[pattern] && (marked || security != nil) {
			t.Errorf("%s is public: want neither x-private nor security", pattern)
		}
	}
}

func TestOpenAPIRoutesRefuseAllButAUserToken(t *testing.T) {
	a := serveChecked(t)
	user, worker, revoked := a.issue(access.User, "ada"), a.issue(access.Worker, "gpu"), a.issue(access.User, "gone")
	a.call(revoked, 200, "GET /v1/batches")
	a.call(operator, 200, "DELETE /v1/tokens/gone")
	wrong := access.NewToken(access.User, access.Endpoint{}).Encode()
	relabelled := strings.Replace(worker, "sbx_worker_", "sbx_user_", 1) // the stored role is what counts

	for pattern, private := range scheduler.Routes() {
		request := regexp.MustCompile(`\{.*?\}`).ReplaceAllString(pattern, "0")
		refusals := map[string]int{"": 401, "nonsense": 401, wrong: 401, revoked: 401, worker: 403, relabelled: 403}
		if private || strings.Contains(pattern, " /v1/tokens") || pattern == "DELETE /v1/audit" {
			refusals[user] = 403
		}
		for token, status := range refusals {
			if reply := a.call(token, status, request); token != "" && strings.Contains(reply, token) {
				t.Errorf("%s: the refusal quotes the token: %s", pattern, reply)
			}
		}
	}
}
