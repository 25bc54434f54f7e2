// Package launch starts sandboxed programs without starting a Go runtime for
// each. It holds all of the unsafe code that this takes.
//
// The launcher is forked once from the worker, drops all of its memory and
// becomes a stub: a single-threaded loop that reads a Script of system calls from
// a socket, runs it and replies. A stub can fork another stub, into new namespaces
// if asked, and a script can end by executing a program. So every decision is made
// in ordinary Go in the worker, a failed step is reported by name with its errno,
// and no process in a sandbox ever holds a copy of the worker's memory.
//
// A stub ends when its socket closes, and takes its sandbox with it. That is
// what cleans up after a worker that was killed.
package launch
