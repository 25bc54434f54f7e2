package queue

import "context"

// AuditorByHand returns one that writes only when Flush is called.
func AuditorByHand() *Auditor { return &Auditor{due: newSignal(), turn: make(chan struct{}, 1)} }

// Flush writes what the auditor holds, on some connection.
func (a *Auditor) Flush(ctx context.Context, q *Queue) error {
	a.q = q
	return a.flush(ctx)
}
