package client

import (
	"errors"
	"io/fs"

	"sbx/internal/api"
)

// What errors.Is finds in an *Error. It also finds fs.ErrNotExist and fs.ErrPermission, for a path.
var (
	// ErrSandboxLost means that a sandbox went with its worker. It says nothing about the command.
	ErrSandboxLost = errors.New("sandbox lost")
	// ErrSandboxEnded means that one was destroyed, has expired or has failed.
	ErrSandboxEnded = errors.New("the sandbox has ended")
	// ErrNoSandbox means that none has the id or the name.
	ErrNoSandbox = errors.New("unknown sandbox id")
	// ErrInterrupted means that a request broke off and was not repeated. The sandbox may live on.
	ErrInterrupted = errors.New("the request was interrupted")
	// ErrNoRoom means that no worker had the memory to set aside for a new one.
	ErrNoRoom = errors.New("no worker has room")
)

var sentinels = map[string]error{
	api.CodeLost: ErrSandboxLost, api.CodeEnded: ErrSandboxEnded, api.CodeNoSandbox: ErrNoSandbox, api.CodeInterrupted: ErrInterrupted,
	api.CodeNoRoom: ErrNoRoom, api.CodeNoFile: fs.ErrNotExist, api.CodePermission: fs.ErrPermission,
}

// Error is the server's refusal of a request, or its own failure.
type Error struct {
	StatusCode int    // as in HTTP
	Code       string // as in the API's problems; may be empty
	Message    string
	Hint       string
}

func errorOf(f *api.Fault) *Error {
	return &Error{StatusCode: f.Status, Code: f.Code, Message: f.Error(), Hint: f.Hint}
}

func (e *Error) Error() string { return e.Message }

// ErrorHint says what the user can do, if the server knew.
func (e *Error) ErrorHint() string { return e.Hint }

// Unwrap returns the error that stands for the code, if there is one.
func (e *Error) Unwrap() error { return sentinels[e.Code] }

// isFinal reports whether an error says that a sandbox is no more.
func isFinal(err error) bool {
	return errors.Is(err, ErrSandboxLost) || errors.Is(err, ErrSandboxEnded) || errors.Is(err, ErrNoSandbox)
}
