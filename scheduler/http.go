package scheduler

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"

	"sbx/internal/api"
	"sbx/internal/input"
)

// Handler returns the HTTP API. It checks no credentials, so serve it only on
// a socket that is private to the store's owner.
func (s *Scheduler) Handler() http.Handler {
	mux := http.NewServeMux()
	for pattern, handle := range map[string]func(*response, *http.Request) error{
		"GET /v1/batches":                  s.listBatches,
		"PUT /v1/batches/{batch}":          s.submit,
		"GET /v1/batches/{batch}":          s.getBatch,
		"POST /v1/batches/{batch}/cancel":  s.cancel,
		"GET /v1/batches/{batch}/results":  s.results,
		"GET /v1/batches/{batch}/samples":  s.samples,
		"GET /v1/jobs/{job}/logs":          s.logs,
		"GET /v1/jobs/{job}/artifacts/{n}": s.artifact,
		"/": func(_ *response, r *http.Request) error {
			return fail(http.StatusNotFound, "", "no route for %s %s", r.Method, r.URL.Path)
		},
	} {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			reply := &response{ResponseWriter: w}
			if err := handle(reply, r); err != nil {
				reply.fail(r, err)
			}
		})
	}
	return mux
}

// response knows whether its body has begun.
type response struct {
	http.ResponseWriter
	begun bool
}

func (w *response) Write(p []byte) (int, error) {
	w.begun = true
	return w.ResponseWriter.Write(p)
}

func (w *response) json(value any) error {
	w.Header().Set("Content-Type", "application/json")
	return json.NewEncoder(w).Encode(value)
}

func (w *response) fail(r *http.Request, err error) {
	// A broken connection tells the client that a stream is incomplete, or that
	// the server is going away, and that it should try again.
	if w.begun || r.Context().Err() != nil {
		panic(http.ErrAbortHandler)
	}
	status := http.StatusInternalServerError
	if f := (*failure)(nil); errors.As(err, &f) {
		status = f.status
	}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = w.json(api.Problem{Error: err.Error(), Hint: input.HintOf(err)})
}

// A failure is an error of the client's making.
type failure struct {
	status int
	error
}

func (f *failure) Unwrap() error { return f.error }

func fail(status int, hint, format string, args ...any) error {
	err := fmt.Errorf(format, args...)
	if hint != "" {
		err = input.WithHint(err, hint)
	}
	return &failure{status, err}
}
