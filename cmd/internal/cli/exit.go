package cli

import (
	"errors"
	"fmt"

	"sbx/client"
)

// Exit codes.
const (
	exitFailure   = 1 // for submit: some job did not complete
	exitBadInput  = 2
	exitBroken    = 3   // submit: sbx failed, or some job is an error
	exitCannotRun = 125 // run and exec: sbx failed or refused
	exitBySignal  = 128 // plus the signal's number
)

// An exit ends a command with a code. If err is nil, all has been said.
type exit struct {
	code int
	err  error
}

func (e *exit) Error() string {
	if e.err == nil {
		return fmt.Sprint("exit code ", e.code)
	}
	return e.err.Error()
}

func (e *exit) Unwrap() error { return e.err }

// exitWith gives an error an exit code, unless it has one.
func exitWith(code int, err error) error {
	if err == nil || errors.As(err, new(*exit)) {
		return err
	}
	return &exit{code, err}
}

// exitQuietly ends a command that has reported its own outcome.
func exitQuietly(code int) error {
	if code == 0 {
		return nil
	}
	return &exit{code: code}
}

// asBadInput gives the server's refusal of a request its exit code.
func asBadInput(err error) error {
	if refusal := (*client.Error)(nil); errors.As(err, &refusal) && refusal.StatusCode < 500 {
		return exitWith(exitBadInput, err)
	}
	return err
}
