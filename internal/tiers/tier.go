// Package tiers defines the contract between a worker and an isolation back
// end. A sub-package implements each tier. Monitors, output capture and file
// transfer are written once on top of the contract and do not know the tier.
package tiers

import (
	"context"
	"io"
	"io/fs"
	"syscall"
	"time"

	"sbx/capability"
)

// SmallestFile is the least that a file, folder or link counts for against any limit
// on bytes, so that this also limits their number.
const SmallestFile = 4096

// A Tier makes sandboxes of one kind. It is safe for concurrent use.
type Tier interface {
	// Name returns the name that capability files use.
	Name() capability.Tier
	// Create makes an empty sandbox. It returns a *Refusal, and never a weaker
	// sandbox, when it cannot give what the spec asks for.
	Create(ctx context.Context, spec Spec) (Sandbox, error)
	// Close releases what the tier keeps between sandboxes. Close those first.
	Close() error
}

// A Booter is a tier whose sandboxes may take long to come up.
type Booter interface {
	// BootTimeout is how long. Probe waits that much longer.
	BootTimeout() time.Duration
}

// Spec says what a sandbox may do.
type Spec struct {
	Capability *capability.Capability
	// Image is set when the capability names one. It must outlast the sandbox.
	Image *Image
	// Checkpoint, if set, holds the files that the sandbox starts with.
	Checkpoint *Checkpoint
	// Handover, if set, makes it the sandbox of a grader.
	Handover *Handover
	// Lasting says that it will be used as a Lasting one.
	Lasting bool
	// Caller is set when the sandbox runs a command for the operator, who may
	// share host folders with it. A submitted job has none.
	Caller *Caller
	// AllowedPaths are the host paths within which a submitted job's mounts must
	// lie once their links are followed. They hold no links themselves.
	AllowedPaths []string
	// Provided maps names to the text of files that the worker gives the job to
	// read, in Info.Provided. Only a sandbox with a PrivateLoopback gets them.
	Provided map[string]string
}

// Networked reports whether the job can reach other hosts, through its worker.
func (s Spec) Networked() bool { return len(s.Capability.Egress)+len(s.Capability.ModelProviders) > 0 }

// Caller describes the shell that a local command came from.
type Caller struct {
	// Dir is the host folder in which commands start, and which the file system
	// mode shares. Empty starts them in the workspace and shares no folder.
	Dir string
	// Home is where the private home folder appears. Empty lets the tier choose.
	Home string
	// Program is the host path of the command. It is made visible together with
	// the toolchain that it belongs to.
	Program string
}

// A Sandbox serves one job and is never reused. Its limits cover all of its
// processes together. Its methods are safe for concurrent use until Close.
type Sandbox interface {
	// Info describes the sandbox as its processes see it.
	Info() Info
	// Start runs a command. It returns a *StartError if the program cannot be
	// executed. The context bounds only the start.
	Start(ctx context.Context, cmd Command) (Process, error)
	// WriteFile creates a file, folder or symbolic link, as the type of mode
	// says, at a slash-separated path in the workspace, and makes its parents.
	// The content of a link is its target. No link leads a write outside.
	WriteFile(ctx context.Context, name string, mode fs.FileMode, content io.Reader) error
	// Files returns a view of the workspace from which no link leads outside.
	// What it holds is the job's making and must not be trusted.
	Files() (fs.FS, error)
	// Loopback returns nil if the sandbox can make no connection at all.
	Loopback() Loopback
	// Usage measures the sandbox now. After Kill it gives the final figures.
	Usage() (Usage, error)
	// Kill ends every process and returns when all are gone. Files stay.
	Kill() error
	// Close kills the sandbox and removes all that it left.
	Close() error
}

// Info describes a sandbox from the inside.
type Info struct {
	Workspace string // where the job's files land
	Home      string
	Temp      string
	Provided  string // the folder of Spec.Provided
	Grader    string // the folder of a grader's files, if it has a Spec.Handover
	Path      string // the value for PATH
	Image     string // the digest of the image that it runs in, if it does
	// Kept lists the workspace and the writable paths that the capability names, with no links in them.
	Kept []string
	// Env holds the image's variables, and any that programs need in order to work in this tier.
	Env map[string]string
	// Enforcement names the mechanisms in force, such as "seccomp". "monitor"
	// means that limits are polled and may overshoot.
	Enforcement []string
}

// Command is a program to run in a sandbox.
type Command struct {
	// Args is the argument vector. A first element without a slash is looked up
	// in the PATH of Env, inside the sandbox.
	Args []string
	// Snippet is set if Args runs one. An Interpreter goes by this alone.
	Snippet *Snippet
	// Env is the whole environment, as NAME=value.
	Env []string
	// Stdin may be nil for no input. Reading it stops when the command ends.
	Stdin io.Reader
	// Stdout and Stderr receive output as it is written. After a write error
	// the command finds its end of the stream closed.
	Stdout, Stderr io.Writer
}

// A Snippet is source code. Its language has its main name, such as python.
type Snippet struct{ Language, Text string }

// An Interpreter is a tier that runs snippets and no programs.
type Interpreter interface {
	// Exiting returns one that it can run, which only exits with a code.
	Exiting(code int) *Snippet
}

// A Process is a command that has started.
type Process interface {
	// Exited is closed when the command's first process has ended.
	Exited() <-chan struct{}
	// Wait returns once the command has ended and what it wrote until then is
	// delivered. A child that still holds the streams does not delay it. An
	// error means that the sandbox was lost, and says nothing about the command.
	Wait() (Exit, error)
}

// Exit says how a command ended.
type Exit struct {
	Code   int // 128+Signal if a signal ended it
	Signal int // zero if it exited by itself
}

// Signaled returns the exit of a command that a signal has ended.
func Signaled(signal syscall.Signal) Exit { return Exit{Code: 128 + int(signal), Signal: int(signal)} }

// Usage is what all processes of a sandbox have used.
type Usage struct {
	CPU        time.Duration
	PeakMemory int64 // bytes; never falls
	Disk       int64 // bytes of scratch space at the last measurement
	// Memory is the bytes in use now, and MemoryKills counts the processes that the
	// kernel has killed at the sandbox's own limit.
	Memory, MemoryKills int64
	// Tasks counts processes and threads, where the kernel does not cap them.
	// Counting may stop once it is past the limit.
	Tasks int64
	// OutOfMemory is set once the kernel has killed a process at the sandbox's
	// own memory limit.
	OutOfMemory bool
	// TasksRefused is set once a new process or thread is known to have been
	// refused at the cap.
	TasksRefused bool
	// HostFull is set once the disk under the scratch space was seen to be full.
	HostFull bool
}
