package store

import (
	"log/slog"
	"sync"
	"testing"

	"sbx/cmd/internal/datadir"
)

func TestABusyMachineIsNoFailureOfTheStore(t *testing.T) {
	dir, err := datadir.Open(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	s, err := Open(t.Context(), dir, Options{Dialer: &Dialer{}, Log: slog.New(slog.DiscardHandler)})
	if err != nil {
		t.Fatal(err)
	}
	var askers sync.WaitGroup
	for range 200 { // which hold each other up
		askers.Go(func() {
			for range 200 {
				if err := s.Failure(); err != nil {
					t.Error(err)
					return
				}
			}
		})
	}
	askers.Wait()
	if err := s.Close(); err != nil {
		t.Error(err)
	}
}
