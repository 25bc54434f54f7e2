package worker

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"sbx/internal/input"
	"sbx/internal/jobspec"
	"sbx/internal/queue"
	"sbx/internal/tiers"
	"sbx/jobs"
)

// lastOutput is how much of a failed set-up's output goes into the message of its jobs.
const lastOutput = 600

// setUp returns the files that the job's set-up leaves, and runs that if no other job has.
func (e *Execution) setUp(ctx context.Context) (*tiers.Checkpoint, error) {
	step := *e
	step.Job, step.account, step.LiveStdout, step.LiveStderr = jobspec.SetupJob(e.Job), nil, nil, nil
	step.Job.Capability.Tier, step.step, step.removals, step.stock = e.Job.Capability.Tier, "setup", nil, nil
	made, err := e.claim.Once(step.Job.ID, func(archive io.Writer) (*queue.Made, error) {
		step.archive = archive
		result, err := Execute(ctx, step)
		if errors.Is(err, tiers.ErrUnsavable) {
			result.Hint, err = input.HintOf(err), nil
		}
		if err != nil || result.Status == jobs.Completed {
			return nil, err
		}
		message := "the set-up failed: " + result.Message
		if words := strings.TrimSpace(result.Stdout + "\n" + result.Stderr); words != "" {
			message += ": " + strings.ToValidUTF8(words[max(0, len(words)-lastOutput):], "")
		}
		return &queue.Made{Failure: message, Hint: result.Hint}, nil
	})
	switch {
	case err != nil:
		return nil, fmt.Errorf("set up: %w", err)
	case made.Failure != "":
		return nil, inputError{input.WithHint(errors.New(made.Failure), made.Hint)}
	}
	return &tiers.Checkpoint{SHA256: made.SHA256, Open: func() io.Reader { return e.claim.OpenMade(made) }}, nil
}

// save writes a sandbox's checkpoint.
func save(ctx context.Context, sandbox tiers.Sandbox, archive io.Writer) error {
	saver, ok := sandbox.(tiers.Saver)
	if !ok {
		return tiers.NoCheckpoints()
	}
	return saver.Save(ctx, archive)
}

// startFrom makes the job start from a stored checkpoint, on the very image that this was made on.
func (e *Execution) startFrom(ctx context.Context, q *queue.Queue, start queue.Start) {
	e.checkpoint = &tiers.Checkpoint{SHA256: start.SHA256, Open: func() io.Reader { return q.OpenObject(ctx, start.Object) }}
	e.pin = func(string, func() (string, error)) (string, error) { return start.Image, nil }
}
