package cli

import (
	"fmt"
	"io"
	"os"

	"sbx/internal/display"
	"sbx/jobs"
)

// explain prints what sbx has to say on a command's end.
func explain(result *jobs.Result) {
	for _, warning := range result.Warnings {
		report("[sandbox] warning: ", warning, "")
	}
	for _, refusal := range result.Refusals {
		report("[sandbox] ", display.Refusal(refusal), refusal.Hint)
	}
	switch result.Status {
	case jobs.Timeout, jobs.Killed, jobs.Cancelled:
		report("[sandbox] killed: ", result.Message, "")
	case jobs.Error, jobs.Denied:
		report("[sandbox] error: ", result.Message, result.Hint)
	}
}

// conclude prints how the command ended, and returns the exit code.
func conclude(result *jobs.Result) int {
	if explain(result); result.ExitCode == nil {
		return exitCannotRun
	}
	text := fmt.Sprintf("[sandbox] finished  exit=%d  duration=%.0fms  cpu=%.2fs  mem=%.1fMiB", *result.ExitCode, result.DurationMS, result.Usage.CPUSeconds, result.Usage.PeakMemoryMB)
	if len(result.Charges) > 0 {
		text += fmt.Sprintf("  tokens=%d  cost=%s", result.Usage.TokensUsed, result.Usage.CostUSD)
	}
	say("%s", paint(os.Stderr, *result.ExitCode == 0, text))
	return *result.ExitCode
}

// A tally passes a stream on, and remembers how far it got.
type tally struct {
	w       io.Writer
	written int
	midLine bool
	err     error
}

func (t *tally) Write(p []byte) (n int, err error) {
	if len(p) > 0 && t.err == nil {
		n, t.err = t.w.Write(p)
		t.written, t.midLine = t.written+n, p[len(p)-1] != '\n'
	}
	return n, t.err
}

// finish writes what a capped stream kept beyond its head.
func (t *tally) finish(kept string) error {
	_, err := t.Write([]byte(kept[min(t.written, len(kept)):]))
	return err
}
