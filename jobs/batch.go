package jobs

import "time"

// Settings are the keys of a batch file that apply to the batch as a whole.
type Settings struct {
	Name       string `json:"name"`
	Budget     Budget `json:"budget,omitzero"`
	Priority   int    `json:"priority,omitempty"`
	MaxRunning int    `json:"max_running,omitempty"` // zero means no cap
}

// Budget caps what a whole batch may spend. A zero field is no cap.
type Budget struct {
	MaxCostUSD USD   `json:"max_cost_usd,omitempty"`
	MaxTokens  int64 `json:"max_tokens,omitempty"`
}

// Covers reports whether s is within the budget.
func (b Budget) Covers(s Spend) bool {
	return (b.MaxCostUSD == 0 || s.CostUSD <= b.MaxCostUSD) && (b.MaxTokens == 0 || s.Tokens <= b.MaxTokens)
}

// BatchState says where a batch stands.
type BatchState string

// The states of a batch.
const (
	BatchQueued    BatchState = "queued"    // unfinished, and no job is running
	BatchRunning   BatchState = "running"   // some job is running
	BatchFinished  BatchState = "finished"  // every job has a result
	BatchCancelled BatchState = "cancelled" // likewise, after a user cancelled the batch
)

// Batch is a stored batch and its progress. Queued, Running and the values of
// Counts add up to Total.
type Batch struct {
	ID string `json:"id"`
	Settings
	State   BatchState     `json:"state"`
	Total   int            `json:"total"`
	Queued  int            `json:"queued"`
	Running int            `json:"running"`
	Counts  map[Status]int `json:"counts"`
	Spend
	// Waiting says why the queued jobs have not started.
	Waiting []Wait `json:"waiting,omitempty"`
	// Needs lists what the jobs ask of workers, each distinct need once.
	Needs []Needs `json:"needs"`
	// Retries counts the times that its jobs without a verdict were run again.
	Retries int `json:"retries"`
	// Local is set if only the command that submitted the batch runs its jobs.
	Local bool `json:"local,omitempty"`
	// Submitter is the name of the token that submitted it, if one did.
	Submitter string `json:"submitter,omitempty"`
	// Path is the PATH that the first submitter of a local batch gave its jobs.
	Path       string    `json:"path,omitempty"`
	CreatedAt  time.Time `json:"created_at"`
	FinishedAt time.Time `json:"finished_at,omitzero"`
}

// Wait is one reason for which jobs are queued.
type Wait struct {
	Jobs   int    `json:"jobs"`
	Reason string `json:"reason"`
	Hint   string `json:"hint,omitempty"`
	// NoWorker is set if they cannot start until another worker joins.
	NoWorker bool `json:"no_worker"`
}

// Done returns how many jobs have a result.
func (b *Batch) Done() int { return b.Total - b.Queued - b.Running }

// Finished reports whether every job has a result.
func (b *Batch) Finished() bool { return !b.FinishedAt.IsZero() }
