package tiers

import "context"

// An EgressLog is a sandbox whose connections do not pass through its worker, and
// whose service keeps a record of them.
type EgressLog interface {
	// Egress returns the decisions that it has not returned before. They are for the
	// audit trail only: the record may be late, or lack some.
	Egress(context.Context) ([]EgressDecision, error)
}

// An EgressDecision is a request that a service let out of a sandbox, or refused.
type EgressDecision struct {
	Target  string // HOST:PORT
	Allowed bool
}
