package queue_test

import (
	"fmt"
	"testing"

	"sbx/internal/queue"
	"sbx/internal/queuetest"
	"sbx/jobs"
)

func TestEveryEventThatTheStoreDidNotTakeIsCounted(t *testing.T) {
	b, auditor := queuetest.Start(t), queue.AuditorByHand()
	open, closed := b.Connect(), b.Connect()
	closed.Close()
	for _, count := range []int64{40, 2} {
		auditor.Add(jobs.Event{Batch: ref.Batch, Count: count})
		if auditor.Flush(t.Context(), closed) == nil {
			t.Fatal("a closed connection took an event")
		}
	}
	must(t, auditor.Flush(t.Context(), open))
	got := ""
	must(t, open.ReadAudit(t.Context(), queue.AuditRange{}, func(e *jobs.Event) error {
		got += fmt.Sprint(e.Action, " ", e.Details["events"])
		return nil
	}))
	if got != "events_lost 42" {
		t.Errorf("the log has %q", got)
	}
}
