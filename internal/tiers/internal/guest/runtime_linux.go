package guest

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"time"

	"sbx/internal/tiers"
	"sbx/internal/tiers/internal/native"
)

// keptWords is how many bytes of a runtime's output are kept, to say why it ended.
const keptWords = 1500

// A Runtime is the program that holds a guest. It runs as the one command of a
// sandbox on the host, which limits and measures it, and ends it with the worker.
type Runtime struct {
	*native.Sandbox
	name    string
	process tiers.Process

	mu    sync.Mutex
	words []byte
}

// Run starts a runtime in a sandbox, and closes that if it cannot.
func Run(ctx context.Context, outer *native.Sandbox, name string, args, env []string) (*Runtime, error) {
	r := &Runtime{Sandbox: outer, name: name}
	var err error
	if r.process, err = outer.Start(ctx, tiers.Command{Args: args, Env: env, Stdout: r, Stderr: r}); err != nil {
		_ = outer.Close() // closing the host removes what this could not
		// Not wrapped, or it would pass for the job's own program.
		return nil, fmt.Errorf("start %s: %s", name, err.Error())
	}
	return r, nil
}

func (r *Runtime) Write(p []byte) (int, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.words = append(r.words, p...)
	r.words = r.words[max(0, len(r.words)-keptWords):]
	return len(p), nil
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
	r.mu.Lock()
	defer r.mu.Unlock()
	if words := strings.Join(strings.Fields(string(r.words)), " "); words != "" {
		return fmt.Errorf("%w, after it said: %s", err, strings.ToValidUTF8(words, "?"))
	}
	return err
}
