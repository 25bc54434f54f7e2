package report

import (
	"strings"
	"unicode/utf8"

	"sbx/internal/display"
	"sbx/jobs"
)

const (
	examplesEach = 10   // for each status
	excerptBytes = 2000 // of each stream
	reasonWidth  = 400
)

// Example names a job that did not pass, and says why in a line.
type Example struct {
	ID      string      `json:"id"`
	Task    string      `json:"task"`
	Sample  int         `json:"sample"`
	JobID   string      `json:"job_id"`
	Status  jobs.Status `json:"status"`
	Score   *float64    `json:"score"`
	Message string      `json:"message"`

	name   string
	output []fact
}

func exampleOf(r *jobs.Result) Example {
	return Example{
		ID: r.ID, Task: r.Task, Sample: r.Sample, JobID: r.JobID, Status: r.Status, Score: r.Score, Message: reason(r),
		name: display.JobName(r), output: excerpts(r),
	}
}

func reason(r *jobs.Result) string { return display.Clip(display.Explanation(r), reasonWidth) }

// excerpts returns the end of each stream that a job or its grader wrote to.
func excerpts(r *jobs.Result) (list []fact) {
	streams := []fact{{"stdout", r.Stdout}, {"stderr", r.Stderr}}
	if g := r.Grader; g != nil {
		streams = append(streams, fact{"grader's stdout", g.Stdout}, fact{"grader's stderr", g.Stderr})
	}
	for _, stream := range streams {
		if stream.Text != "" {
			list = append(list, fact{stream.Name, tail(stream.Text)})
		}
	}
	return list
}

// tail returns a copy of the end of some output, in which the only control
// characters are line ends and tabs.
func tail(output string) string {
	var b strings.Builder
	if start := len(output) - excerptBytes; start > 0 {
		for skipped := 1; skipped < utf8.UTFMax && !utf8.RuneStart(output[start]); skipped++ {
			start++
		}
		output = output[start:]
		b.WriteString("[...] ")
	}
	output = strings.ReplaceAll(output, "\r\n", "\n")
	for {
		end := strings.IndexAny(output, "\n\t")
		if end < 0 {
			return b.String() + display.Plain(output)
		}
		b.WriteString(display.Plain(output[:end]))
		b.WriteByte(output[end])
		output = output[end+1:]
	}
}
