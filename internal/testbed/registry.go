package testbed

import (
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	"github.com/google/go-containerregistry/pkg/v1/remote"
)

// A Registry serves images on loopback until its test ends.
type Registry struct {
	Host string

	t       testing.TB
	store   http.Handler
	mu      sync.Mutex
	gate    func(http.ResponseWriter, *http.Request) bool
	history []string
}

// NewRegistry starts an empty one.
func NewRegistry(t testing.TB) *Registry {
	r := &Registry{t: t, store: registry.New(registry.Logger(log.New(io.Discard, "", 0)))}
	server := httptest.NewServer(r)
	t.Cleanup(server.Close)
	r.Host = server.Listener.Addr().String()
	return r
}

func (r *Registry) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	r.mu.Lock()
	gate := r.gate
	r.history = append(r.history, request.Method+" "+request.URL.Path)
	r.mu.Unlock()
	if gate == nil || gate(w, request) {
		r.store.ServeHTTP(w, request)
	}
}

// Gate puts a function before the registry. It returns false if it has answered.
func (r *Registry) Gate(gate func(http.ResponseWriter, *http.Request) bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.gate = gate
}

// Count returns how many requests, as "METHOD path", have held a text.
func (r *Registry) Count(text string) (n int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, request := range r.history {
		if strings.Contains(request, text) {
			n++
		}
	}
	return n
}

// Push stores an image or an index past the gate, and returns its reference.
func (r *Registry) Push(repository string, image remote.Taggable) string {
	r.t.Helper()
	back := httptest.NewServer(r.store)
	defer back.Close()
	reference, err := name.ParseReference(back.Listener.Addr().String() + "/" + repository)
	must(r.t, err)
	must(r.t, remote.Push(reference, image))
	return r.Host + "/" + repository
}
