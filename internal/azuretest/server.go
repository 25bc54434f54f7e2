// Package azuretest is a stateful fake of the service behind Azure Container Apps
// sandboxes. It answers as Microsoft's Python client expects, and is strict about
// what it is sent. Its sandboxes are real: those of the seccomp tier, entered as root.
package azuretest

import (
	"context"
	"encoding/json"
	"encoding/pem"
	"errors"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"

	"sbx/internal/testbed"
	"sbx/internal/tiers"
	"sbx/internal/tiers/host"
	"sbx/internal/tiers/seccomp"
)

// What the fake knows.
const (
	Subscription  = "00000000-0000-4000-8000-000000000001"
	ResourceGroup = "evals"
	SandboxGroup  = "jobs"
	Token         = "token-for-the-fake"
	// Identity is a variable in each sandbox's environment that no job may get.
	Identity = "IDENTITY_HEADER"
)

const (
	apiVersion = "2026-02-01-preview"
	sandboxes  = "/subscriptions/" + Subscription + "/resourceGroups/" + ResourceGroup + "/sandboxGroups/" + SandboxGroup + "/sandboxes"
)

// A Server is the service, with one sandbox group.
type Server struct {
	URL    string
	CAFile string // holds its certificate
	// Transport trusts it.
	Transport http.RoundTripper

	tier tiers.Tier
	path string

	mu       sync.Mutex
	machines []*machine // oldest first
	made     int
	hosts    map[string]http.Handler
	faults   []*Fault
	quirks   Quirks
	calls    map[Call]int
}

// Start serves until the test ends. It skips the test unless it is run by root, on
// Linux. SBX_TEST_PYTHON_DIR may name the folder of the python3 that its sandboxes have.
func Start(t testing.TB) *Server {
	t.Helper()
	if os.Geteuid() != 0 {
		testbed.Lacking(t, "azure", "the fake service needs root, for sandboxes with two users")
	}
	s := &Server{path: strings.TrimPrefix(os.Getenv("SBX_TEST_PYTHON_DIR")+":/usr/bin:/bin", ":"), hosts: map[string]http.Handler{}, calls: map[Call]int{}}
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	h, err := host.Open(host.Config{DataDir: t.TempDir(), Path: s.path})
	check(err)
	t.Cleanup(func() { check(h.Close()) })
	if h.Find("python3") == "" {
		testbed.Lacking(t, "azure", "the fake service needs python3 in "+s.path)
	}
	if s.tier, err = seccomp.New(h); err == nil {
		t.Cleanup(func() { check(s.tier.Close()) })
		_, err = tiers.Probe(t.Context(), s.tier)
	}
	if err != nil {
		testbed.Lacking(t, "azure", err)
	}

	web := httptest.NewUnstartedServer(s.routes())
	web.Config.ErrorLog = log.New(io.Discard, "", 0) // clients hang up on purpose
	web.StartTLS()
	t.Cleanup(func() {
		_ = web.Listener.Close()
		web.CloseClientConnections()
		web.Close()
		for _, m := range s.machines {
			check(m.close())
		}
	})
	s.URL, s.Transport, s.CAFile = web.URL, web.Client().Transport, filepath.Join(t.TempDir(), "ca.pem")
	check(os.WriteFile(s.CAFile, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: web.Certificate().Raw}), 0o644))
	return s
}

// Credential gives the Token, for the service's scope alone.
type Credential struct{}

// GetToken implements azcore.TokenCredential.
func (Credential) GetToken(_ context.Context, options policy.TokenRequestOptions) (azcore.AccessToken, error) {
	if scopes := strings.Join(options.Scopes, " "); scopes != "https://dynamicsessions.io/.default" {
		return azcore.AccessToken{}, errors.New("no token for " + scopes)
	}
	return azcore.AccessToken{Token: Token, ExpiresOn: time.Now().Add(time.Hour)}, nil
}

// A reply is a status and a body: bytes, nil, or a value to send as JSON.
type reply struct {
	status int
	body   any
}

func failure(status int, code string, why any) reply {
	if err, ok := why.(error); ok {
		why = err.Error()
	}
	return reply{status, map[string]any{"error": map[string]any{"code": code, "message": why}}}
}

func (s *Server) routes() http.Handler {
	mux := http.NewServeMux()
	route := func(call Call, method, path, parameters string, serve func(*http.Request) reply) {
		mux.HandleFunc(method+" "+sandboxes+path, func(w http.ResponseWriter, r *http.Request) {
			answer := vet(r, parameters)
			if answer.status == 0 {
				answer = s.disturb(call, w.Header(), func() reply { return serve(r) })
			}
			answer.send(w)
		})
	}
	route(Create, "PUT", "", "", s.create)
	route(List, "GET", "", "labels after", s.list)
	route(Get, "GET", "/{id}", "", s.on(s.get))
	route(Delete, "DELETE", "/{id}", "", s.on(s.delete))
	route(Exec, "POST", "/{id}/executeShellCommand", "", s.running((*machine).exec))
	route(WriteFile, "PUT", "/{id}/files", "path createDirs", s.running((*machine).writeFile))
	route(ReadFile, "GET", "/{id}/files", "path", s.running((*machine).readFile))
	route(Decisions, "GET", "/{id}/egress-decisions", "", s.on((*machine).decisions))
	return mux
}

// vet returns the zero reply for a request that may go on.
func vet(r *http.Request, parameters string) reply {
	query := r.URL.Query()
	if r.Header.Get("Authorization") != "Bearer "+Token {
		return failure(http.StatusUnauthorized, "Unauthorized", "the token is missing or wrong")
	}
	if query.Get("api-version") != apiVersion {
		return failure(http.StatusBadRequest, "UnsupportedApiVersion", query.Get("api-version"))
	}
	for name := range strings.FieldsSeq("api-version " + parameters) {
		query.Del(name)
	}
	if len(query) > 0 {
		return failure(http.StatusBadRequest, "UnknownParameter", query.Encode())
	}
	return reply{}
}

func (a reply) send(w http.ResponseWriter) {
	body, raw := a.body.([]byte)
	if w.Header().Set("Content-Type", "application/octet-stream"); !raw && a.body != nil {
		w.Header().Set("Content-Type", "application/json")
		body, _ = json.Marshal(a.body)
	}
	w.WriteHeader(a.status)
	_, _ = w.Write(body)
}

func decode(r *http.Request, into any) error {
	if !strings.HasPrefix(r.Header.Get("Content-Type"), "application/json") {
		return errors.New("the body is not said to be JSON")
	}
	decoder := json.NewDecoder(r.Body)
	decoder.DisallowUnknownFields()
	err := decoder.Decode(into)
	_, _ = io.Copy(io.Discard, r.Body) // only then does the server notice a client that hangs up
	return err
}
