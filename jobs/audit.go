package jobs

import (
	"slices"
	"time"
)

// Level says how much an event matters.
type Level string

// The levels.
const (
	LevelDebug    Level = "debug"
	LevelInfo     Level = "info"
	LevelWarning  Level = "warning"
	LevelError    Level = "error"
	LevelCritical Level = "critical"
)

// Levels returns every level, lowest first.
func Levels() []Level { return []Level{LevelDebug, LevelInfo, LevelWarning, LevelError, LevelCritical} }

// AtLeast reports whether l is no lower than another. No level reaches one that is unknown, such as "off".
func (l Level) AtLeast(least Level) bool {
	i := slices.Index(Levels(), least)
	return i >= 0 && slices.Index(Levels(), l) >= i
}

// Category says what an event is about.
type Category string

// The categories.
const (
	AboutBatch      Category = "batch"      // submitting, cancelling, retrying and removing one
	AboutSandbox    Category = "sandbox"    // the life of a persistent one
	AboutExecution  Category = "execution"  // the start and end of a command, and limit kills
	AboutPolicy     Category = "policy"     // rules and process_config
	AboutNetwork    Category = "network"    // egress, and forwarded ports
	AboutModel      Category = "model"      // metered calls
	AboutUsage      Category = "usage"      // reports
	AboutTool       Category = "tool"       // calls
	AboutFile       Category = "file"       // transfers in and out
	AboutCheckpoint Category = "checkpoint" // saving, restoring and removing one
	AboutAccess     Category = "access"     // tokens, and the audit log itself
)

// Categories returns every category.
func Categories() []Category {
	return []Category{
		AboutBatch, AboutSandbox, AboutExecution, AboutPolicy, AboutNetwork, AboutModel, AboutUsage, AboutTool, AboutFile, AboutCheckpoint, AboutAccess,
	}
}

// Event is an entry of the audit log.
type Event struct {
	// Timestamp is Time in seconds since 1970.
	Timestamp float64   `json:"timestamp"`
	Time      time.Time `json:"datetime"`
	Level     Level     `json:"level"`
	Category  Category  `json:"category"`
	Action    string    `json:"action"`
	// Target and Details may hold a job's own text.
	Target  string         `json:"target"`
	Details map[string]any `json:"details"`
	Allowed bool           `json:"allowed"`
	// Sandbox is the id of a persistent one, or a job_id.
	Sandbox string `json:"sandbox_id"`
	Batch   string `json:"batch,omitempty"`
	User    string `json:"user,omitempty"` // the name of a token
	Worker  string `json:"worker,omitempty"`
	// Count is above 1 for an entry that stands for several like events.
	Count int64 `json:"count"`
	// Cursor is set by the server, and names the place in the log to go on from.
	Cursor string `json:"cursor,omitempty"`
}

// AuditSummary counts events. One that is folded counts as all that it stands for.
type AuditSummary struct {
	Total      int64              `json:"total_entries"`
	Allowed    int64              `json:"allowed"`
	Denied     int64              `json:"denied"`
	ByCategory map[Category]int64 `json:"by_category"`
	ByLevel    map[Level]int64    `json:"by_level"`
}

// NewAuditSummary returns that of no events.
func NewAuditSummary() *AuditSummary {
	return &AuditSummary{ByCategory: map[Category]int64{}, ByLevel: map[Level]int64{}}
}

// Add counts an event.
func (s *AuditSummary) Add(e *Event) {
	if s.Total += e.Count; e.Allowed {
		s.Allowed += e.Count
	} else {
		s.Denied += e.Count
	}
	s.ByCategory[e.Category] += e.Count
	s.ByLevel[e.Level] += e.Count
}
