package api

import (
	"encoding/json"
	"errors"
	"net/http"

	"sbx/internal/input"
	"sbx/jobs"
)

// Problem is the body of every response that is not a success.
type Problem struct {
	Error string `json:"error"`
	Hint  string `json:"hint,omitempty"`
	Code  string `json:"code,omitempty"`
}

// Codes tell the problems apart that a program may act on.
const (
	CodeNoSandbox   = "sandbox_not_found"
	CodeLost        = "sandbox_lost"
	CodeEnded       = "sandbox_ended" // destroyed, expired or failed
	CodeInterrupted = "interrupted"   // the way to its worker broke; the sandbox may live on
	CodeNoRoom      = "no_room"
	CodeRateLimited = "rate_limited" // nothing was done, so any request may be repeated
	CodeRefused     = "refused"      // by the capability, or by the tier

	CodeNoFile      = "file_not_found"
	CodePermission  = "permission_denied"
	CodeIsFolder    = "is_directory"
	CodeInvalidPath = "invalid_path"
	CodeNoSpace     = "no_space"
	CodeNoListener  = "connection_refused"
)

// trailerProblem holds a Problem, after a body that an error cut short.
const trailerProblem = "Sbx-Problem"

// Fault is a Problem as an error.
type Fault struct {
	Status int
	Problem
}

func (f *Fault) Error() string { return f.Problem.Error }

// ErrorHint says what to do.
func (f *Fault) ErrorHint() string { return f.Hint }

// NewFault returns one.
func NewFault(status int, code, message, hint string) *Fault {
	return &Fault{status, Problem{Error: message, Hint: hint, Code: code}}
}

// FaultOf returns the one in an error, or else makes one with a status.
func FaultOf(err error, status int) *Fault {
	f := NewFault(status, "", err.Error(), input.HintOf(err))
	if known := (*Fault)(nil); errors.As(err, &known) {
		f.Status, f.Code = known.Status, known.Code
	}
	return f
}

// ReadFault returns that of a response which is no success.
func ReadFault(resp *http.Response) *Fault {
	f := NewFault(resp.StatusCode, "", resp.Status, "")
	_ = json.NewDecoder(resp.Body).Decode(&f.Problem) // the status line will do otherwise
	return f
}

// TrailingFault returns that of a response whose body was read to its end, or nil.
func TrailingFault(resp *http.Response) *Fault {
	text := resp.Trailer.Get(trailerProblem)
	if text == "" {
		return nil
	}
	f := NewFault(http.StatusInternalServerError, "", text, "")
	_ = json.Unmarshal([]byte(text), &f.Problem) // the text will do otherwise
	return f
}

// Write answers with the fault.
func (f *Fault) Write(w http.ResponseWriter) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Del("Content-Length")
	w.WriteHeader(f.Status)
	_ = json.NewEncoder(w).Encode(f.Problem) // the client may have gone
}

// Trail ends a body that has begun with the fault.
func (f *Fault) Trail(w http.ResponseWriter) {
	text, _ := json.Marshal(f.Problem) // plain fields cannot fail
	w.Header().Set(http.TrailerPrefix+trailerProblem, string(text))
}

// Ended returns the fault for a sandbox that is no longer live.
func Ended(s *jobs.Sandbox) *Fault {
	const hint = "create another, from a checkpoint if you have one"
	switch s.Status {
	case jobs.SandboxLost:
		return NewFault(http.StatusGone, CodeLost, "sandbox lost: "+s.ID+": "+s.Message, hint)
	case jobs.SandboxDestroyed:
		return NewFault(http.StatusGone, CodeEnded, "sandbox "+s.ID+" was destroyed", hint)
	}
	return NewFault(http.StatusGone, CodeEnded, "sandbox "+s.ID+" has "+string(s.Status)+": "+s.Message, hint)
}
