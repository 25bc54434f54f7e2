// Package report turns the results of a batch into scores with intervals, costs and
// times, compares two batches, and writes either in several formats. docs/reports.md
// states the methods.
//
// It reads results as a stream and keeps a few numbers for each job and task, and
// of the jobs' output only a fixed number of short excerpts.
package report

import (
	"errors"
	"fmt"
	"io"
	"time"

	"sbx/internal/input"
	"sbx/jobs"
)

// Source is a batch and a way to read it.
type Source struct {
	Batch *jobs.Batch
	// Results visits the results that there are, in input order, and returns the
	// first error of visit. For JUnit it is called a second time.
	Results func(visit func(*jobs.Result) error) error
}

// ErrRefused is in the chain of an error that lies in what was asked for, such as a
// k above the number of samples. input.HintOf finds its hint.
var ErrRefused = errors.New("no such report can be made")

type refusal string

func (r refusal) Error() string { return string(r) }
func (refusal) Unwrap() error   { return ErrRefused }

func refuse(hint, format string, args ...any) error {
	return input.WithHint(refusal(fmt.Sprintf(format, args...)), hint)
}

// A Document is a *Report or a *Comparison.
type Document interface {
	// Write takes a format that ParseOptions has allowed.
	Write(io.Writer, Format) error
	// Warnings say in a line each why the figures may mislead.
	Warnings() []string
}

// Make reads one batch and reports on it, or two and compares them.
func Make(o Options, sources ...Source) (Document, error) {
	if len(sources) == 1 {
		return single(sources[0], o)
	}
	return compare(sources[0], sources[1], o)
}

// Report is what is known of one batch.
type Report struct {
	Batch      string          `json:"batch"`
	Name       string          `json:"name"`
	State      jobs.BatchState `json:"state"`
	CreatedAt  time.Time       `json:"created_at"`
	FinishedAt time.Time       `json:"finished_at,omitzero"`
	// Partial is set if any job is unscored or pending.
	Partial bool `json:"partial"`
	// Pending counts the jobs that have no result yet, and whose tasks are unknown.
	// The Summary leaves them out.
	Pending int `json:"pending"`
	Summary
	// OtherSpend is the part of the Summary's spend that no result shows: that of
	// running jobs, and of results that a retry has replaced.
	OtherSpend jobs.Spend `json:"other_spend"`
	Charges    jobs.Bill  `json:"charges"` // the dearest first
	// Labels are the names that Options.By can take, or the first of very many.
	Labels []string `json:"labels"`
	By     string   `json:"by,omitempty"`
	Groups []*Group `json:"groups,omitempty"`
	// Examples are the first few jobs of each status that did not pass.
	Examples []Example `json:"examples"`

	source  Source
	ks      []int
	digests []uint64 // of the results that were counted, in order
}

// Group is the jobs that have one value of a label.
type Group struct {
	Value *string `json:"value"` // nil for those that lack the label
	Summary
}

// Summary holds the figures for a set of results.
type Summary struct {
	Results  int                 `json:"results"`
	Counts   map[jobs.Status]int `json:"counts"`
	Scored   int                 `json:"scored"`
	Unscored int                 `json:"unscored"`
	Passed   int                 `json:"passed"`
	Tasks    int                 `json:"tasks"`

	Mean    Estimate         `json:"mean_score"`
	PassAtK map[int]Estimate `json:"pass_at_k"`
	// Scores has the means of the graders' named scores. MoreScores is set if
	// there were too many names to keep.
	Scores     map[string]NamedScore `json:"scores"`
	MoreScores bool                  `json:"more_scores,omitempty"`

	Limits Limits `json:"limits"`

	jobs.Spend
	CostPerPass    *float64   `json:"cost_per_pass_usd"` // nil if none passed
	GraderSpend    jobs.Spend `json:"grader_spend"`      // a part of Spend, like the next
	UnsettledSpend jobs.Spend `json:"unsettled_spend"`
	EstimatedCalls int64      `json:"estimated_calls"`

	// Duration is of the jobs that ran and have a score, and nil if there are none.
	Duration *Percentiles `json:"duration_ms"`

	tally *tally
}

// NamedScore is the mean of one name over the jobs whose graders wrote it.
type NamedScore struct {
	Estimate
	Jobs int `json:"jobs"`
}

// Limits counts where a limit, rather than an answer, may have set a score.
type Limits struct {
	Killed          map[jobs.Limit]int `json:"killed"`
	TimedOut        int                `json:"timed_out"`
	GradersKilled   int                `json:"graders_killed"`
	GradersTimedOut int                `json:"graders_timed_out"`
	// LoweredJobs had LoweredCalls sent with a lower output cap than they asked
	// for, and CutCalls of those reached it.
	LoweredJobs  int   `json:"lowered_jobs"`
	LoweredCalls int64 `json:"lowered_calls"`
	CutCalls     int64 `json:"cut_calls"`
}

// Percentiles describe durations, in milliseconds.
type Percentiles struct {
	Mean float64 `json:"mean"`
	P50  float64 `json:"p50"`
	P90  float64 `json:"p90"`
	P95  float64 `json:"p95"`
	P99  float64 `json:"p99"`
	Max  float64 `json:"max"`
}
