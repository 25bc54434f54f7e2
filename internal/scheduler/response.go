package scheduler

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"

	"sbx/internal/api"
	"sbx/internal/input"
	"sbx/internal/queue"
)

// response knows whether its body has begun.
type response struct {
	http.ResponseWriter
	begun bool
}

func (w *response) Write(p []byte) (int, error) {
	w.begun = true
	return w.ResponseWriter.Write(p)
}

// Unwrap is for http.ResponseController.
func (w *response) Unwrap() http.ResponseWriter { return w.ResponseWriter }

func (w *response) flush() {
	w.begun = true
	_ = http.NewResponseController(w.ResponseWriter).Flush() // the next write fails too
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
	fault := api.FaultOf(err, statusOf(err))
	if fault.Status == http.StatusUnauthorized {
		w.Header().Set("WWW-Authenticate", "Bearer")
	} else if fault.Code == api.CodeRateLimited {
		w.Header().Set("Retry-After", retryAfter)
	}
	fault.Write(w)
}

// A failure is an error with a status of its own.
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

func invalid(format string, args ...any) error {
	return fail(http.StatusBadRequest, "", format, args...)
}

func statusOf(err error) int {
	var f *failure
	switch {
	case errors.As(err, &f):
		return f.status
	case errors.Is(err, queue.ErrNotFound):
		return http.StatusNotFound
	case errors.Is(err, queue.ErrConflict):
		return http.StatusConflict
	case errors.Is(err, queue.ErrFull):
		return http.StatusInsufficientStorage
	case errors.Is(err, queue.ErrUnavailable):
		return http.StatusServiceUnavailable
	}
	return http.StatusInternalServerError
}
