package api

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"time"

	"sbx/internal/input"
	"sbx/internal/jobspec"
	"sbx/internal/wire"
	"sbx/jobs"
)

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

// Headers.
const (
	// TrailerProblem holds a Problem, after a body that an error cut short.
	TrailerProblem = "Sbx-Problem"
	// HeaderUser tells a worker the name of the token behind a request.
	HeaderUser = "Sbx-User"
)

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
	text := resp.Trailer.Get(TrailerProblem)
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
	w.Header().Set(http.TrailerPrefix+TrailerProblem, string(text))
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

// Creation asks for a persistent sandbox.
type Creation struct {
	jobspec.Sandbox
	// Capability is laid over the checkpoint's, or else over the default.
	Capability json.RawMessage `json:"capability,omitempty"`
	// CallerEnv is what the read_env permission draws on.
	CallerEnv map[string]string `json:"caller_env,omitempty"`
	// Parts lists the digests of an image that was uploaded.
	Parts   []string      `json:"parts,omitempty"`
	Toolbox *jobs.Toolbox `json:"toolbox,omitempty"`
	// Home names the worker in the background that is to hold it.
	Home string `json:"home,omitempty"`
	// WaitSeconds is how long to wait for a worker that has room.
	WaitSeconds *float64 `json:"wait_seconds,omitempty"`
}

// Placement is a Creation that a scheduler has checked, as it goes to a worker.
type Placement struct {
	jobspec.Sandbox
	CallerEnv map[string]string `json:"caller_env,omitempty"`
	Toolbox   *jobs.Toolbox     `json:"toolbox,omitempty"`
	// Parts names the objects of an image that was sent, by their digests.
	Parts map[string]string `json:"parts,omitempty"`
	Start *Start            `json:"start,omitempty"`
}

// Start is the checkpoint that a sandbox is to start from.
type Start struct {
	Name   string `json:"name"`
	Object string `json:"object"`
	SHA256 string `json:"sha256"`
	Image  string `json:"image,omitempty"`
}

// ExecLine is one line of a command's stream. The first has an ID, if the command
// started, and the last a Result or a Problem.
type ExecLine struct {
	ID      string       `json:"exec_id,omitempty"`
	Stream  wire.Stream  `json:"stream,omitempty"`
	Data    []byte       `json:"data,omitempty"`
	Result  *jobs.Result `json:"result,omitempty"`
	Problem *Problem     `json:"problem,omitempty"`
}

// Saving asks for a checkpoint of a sandbox.
type Saving struct {
	Sandbox string `json:"sandbox_id"`
	// Replace allows a name that is taken.
	Replace bool `json:"replace,omitempty"`
}

// Restoring asks to put a sandbox back to a checkpoint.
type Restoring struct {
	Checkpoint string `json:"checkpoint"`
}

// Clearance says what a request to clear the audit log did.
type Clearance struct {
	Cleared int64 `json:"cleared"` // events
}

// Empty is the answer of a request that has nothing to tell.
type Empty struct{}

// A silent link between a scheduler and a worker is tried after LinkPing, and given up after LinkPatience.
const (
	LinkPing     = time.Second
	LinkPatience = 10 * time.Second
)

// Multiplexing returns the settings for HTTP/2. A stream that nobody reads holds
// up no other, as the connection's window is far larger than its own.
func Multiplexing() *http.HTTP2Config {
	return &http.HTTP2Config{MaxReceiveBufferPerStream: 1 << 20, MaxReceiveBufferPerConnection: 1 << 30, MaxReadFrameSize: 128 << 10}
}

// CloseWith breaks a response off when ctx ends. HTTP/2 does not look at a
// request's context while it waits for more of the body, or for room to send that.
func CloseWith(ctx context.Context, resp *http.Response) {
	context.AfterFunc(ctx, func() { _ = resp.Body.Close() })
}

// Local is what sbx local prints: where a program on this machine finds the API.
type Local struct {
	// Socket is the path of a unix socket, which needs no token.
	Socket string `json:"socket"`
	// Home and Lock are set if a worker in the background does the work. It stays for
	// as long as someone holds a shared flock on the file Lock.
	Home string `json:"home,omitempty"`
	Lock string `json:"lock,omitempty"`
}
