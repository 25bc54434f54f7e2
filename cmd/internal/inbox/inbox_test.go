package inbox

import (
	"errors"
	"testing"

	"sbx/jobs"
)

func TestEachEventIsTakenOnceThoughAGroupFails(t *testing.T) {
	const total = 2500
	inbox := Inbox(t.TempDir())
	for n := range int64(total) {
		if err := inbox.Leave(jobs.Event{Count: n}); err != nil {
			t.Fatal(err)
		}
	}
	var next, calls int64
	errAway := errors.New("the store is away")
	take := func(events []jobs.Event) error {
		if calls++; calls == 2 {
			return errAway
		}
		for _, e := range events {
			if e.Count != next {
				t.Fatalf("got event %d, want %d", e.Count, next)
			}
			next++
		}
		return nil
	}
	if err := inbox.Take(take); !errors.Is(err, errAway) {
		t.Errorf("got %v", err)
	}
	if err := errors.Join(inbox.Take(take), inbox.Take(take)); err != nil || next != total {
		t.Errorf("%d events were taken, and the error is %v", next, err)
	}
}
