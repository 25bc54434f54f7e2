package jobs

// Decision is something that a job asked of its worker, and how often the
// answer was the same.
type Decision struct {
	Kind DecisionKind `json:"kind"`
	// Target is the host, route, subject or tool that the job named. It is the job's own text.
	Target string `json:"target"`
	Reason string `json:"reason"`
	Hint   string `json:"hint,omitempty"`
	Count  int64  `json:"count"`
}

// DecisionKind says what a job asked for.
type DecisionKind string

// The kinds of decision.
const (
	OnEgress DecisionKind = "egress" // to look a name up, or to reach a host
	OnModel  DecisionKind = "model"  // to call a model
	OnUsage  DecisionKind = "usage"  // to report usage
	OnTool   DecisionKind = "tool"   // to call a tool
)
