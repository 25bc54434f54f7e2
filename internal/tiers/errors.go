package tiers

import (
	"errors"
	"fmt"
	"io/fs"
	"os/exec"
	"syscall"
)

// ErrLost means that a sandbox ended for a reason outside its job.
var ErrLost = errors.New("sandbox lost")

// ErrEmptyCommand is for a Command that has no Args.
var ErrEmptyCommand = errors.New("command must not be empty")

// Refusal says that a tier cannot give what a capability asks for. Trying
// again does not help.
type Refusal struct {
	Reason string
	Hint   string
}

func (r *Refusal) Error() string { return r.Reason }

// ErrorHint says what to change.
func (r *Refusal) ErrorHint() string { return r.Hint }

// MountsBeneath is in the reason of a Refusal that is about this machine, and not the tier.
const MountsBeneath = "the host has another file system mounted beneath it"

// StartError says that a command's program could not be executed.
type StartError struct {
	Program string
	Err     error
}

func (e *StartError) Error() string {
	if e.NotFound() {
		return fmt.Sprintf("cannot run %q: not found in the sandbox", e.Program)
	}
	return fmt.Sprintf("cannot run %q: %v", e.Program, e.Err)
}

func (e *StartError) Unwrap() error { return e.Err }

// NotFound reports whether the program, or its interpreter, does not exist.
func (e *StartError) NotFound() bool {
	return errors.Is(e.Err, fs.ErrNotExist) || errors.Is(e.Err, syscall.ENOTDIR) || errors.Is(e.Err, exec.ErrNotFound)
}

// ExitCode returns what a shell would: 127 if not found, else 126.
func (e *StartError) ExitCode() int {
	if e.NotFound() {
		return 127
	}
	return 126
}
