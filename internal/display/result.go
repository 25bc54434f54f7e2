package display

import (
	"fmt"
	"slices"
	"strings"

	"sbx/internal/records"
	"sbx/jobs"
)

// JobName tells a job and sample from the others of its batch.
func JobName(r *jobs.Result) string {
	name := r.ID
	if r.Task != r.ID {
		name += " (" + r.Task + ")"
	}
	if r.Sample > 0 {
		name += fmt.Sprint(" sample ", r.Sample)
	}
	return name
}

// Refusal says what a worker turned down, and why.
func Refusal(d jobs.Decision) string {
	text := "refused " + d.Target
	if d.Count > 1 {
		text += fmt.Sprintf(" %d times", d.Count)
	}
	return text + ": " + d.Reason
}

// Explanation is a result's message, warnings and first refusal, with the last thing that a
// failed job said.
func Explanation(r *jobs.Result) string {
	parts := slices.Clone(r.Warnings)
	if r.Message != "" {
		parts = slices.Insert(parts, 0, r.Message)
	}
	if r.Status != jobs.Completed && r.Status != jobs.Killed && len(r.Refusals) > 0 && !strings.Contains(r.Message, r.Refusals[0].Reason) {
		parts = append(parts, Refusal(r.Refusals[0]))
	}
	if words := records.LastWords(r); words != "" {
		parts = append(parts, words)
	}
	return strings.Join(parts, "; ")
}
