package cli

import (
	"context"
	"os"
	"os/signal"
	"syscall"
)

// interruption is why the context of a command ends on a signal.
type interruption struct{ signal syscall.Signal }

func (i interruption) Error() string { return "stopped by a signal: " + i.signal.String() }

func stopSignals() chan os.Signal {
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	if !signal.Ignored(syscall.SIGHUP) { // as it is under nohup
		signal.Notify(signals, syscall.SIGHUP)
	}
	return signals
}

// onSignal returns a context that ends at the first request to stop. A second
// one ends the process at once, unless onSecondSignal was called.
func onSignal() context.Context {
	// A closed stdout must be an error, not a death that skips cleaning up.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)

	signals := stopSignals()
	ctx, cancel := context.WithCancelCause(context.Background())
	go func() {
		number, _ := (<-signals).(syscall.Signal)
		signal.Stop(signals)
		cancel(interruption{number})
	}()
	return ctx
}

// onSecondSignal returns a context that ends at the second request to stop, and
// calls draining at the first. A third ends the process at once.
func onSecondSignal(draining func()) context.Context {
	signals := stopSignals()
	ctx, cancel := context.WithCancel(context.Background())
	go func() {
		<-signals
		draining()
		<-signals
		signal.Stop(signals)
		cancel()
	}()
	return ctx
}
