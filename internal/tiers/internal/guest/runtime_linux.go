package guest

import (
	"context"
	"fmt"
	"time"

	"sbx/internal/tiers"
	"sbx/internal/tiers/internal/native"
)

// A Runtime is the program that holds a guest. It runs as the one command of a
// sandbox on the host, which limits and measures it, and ends it with the worker.
type Runtime struct {
	*native.Sandbox
	name    string
	process tiers.Process
	words   *native.Tail
}

// Run starts a runtime in a sandbox, and closes that if it cannot.
func Run(ctx context.Context, outer *native.Sandbox, name string, args, env []string) (*Runtime, error) {
	r := &Runtime{Sandbox: outer, name: name, words: &native.Tail{Most: 1500}}
	var err error
	if r.process, err = outer.Start(ctx, tiers.Command{Args: args, Env: env, Stdout: r.words, Stderr: r.words}); err != nil {
		_ = outer.Close() // closing the host removes what this could not
		// Not wrapped, or it would pass for the job's own program.
		return nil, fmt.Errorf("start %s: %s", name, err.Error())
	}
	return r, nil
}

// Ended is closed when the runtime has.
func (r *Runtime) Ended() <-chan struct{} { return r.process.Exited() }

// Explain adds to an error how the runtime ended, if it has, and its last words.
func (r *Runtime) Explain(err error) error {
	select {
	case <-r.Ended():
		if exit, lost := r.process.Wait(); lost == nil {
			err = fmt.Errorf("%w: %s ended with code %d", tiers.ErrLost, r.name, exit.Code)
		}
	case <-time.After(time.Second):
	}
	if words := r.words.String(); words != "" {
		return fmt.Errorf("%w, after it said: %s", err, words)
	}
	return err
}
