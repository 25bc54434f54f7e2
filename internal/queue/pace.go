package queue

import (
	"context"
	"encoding/json"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
)

const (
	subjectPace = "sbx.pace"
	// paceTimeout is how long a worker waits for a scheduler before it asks again.
	paceTimeout = time.Second
)

type paceRequest struct {
	Provider string        `json:"provider"`
	Gap      time.Duration `json:"gap"`
}

// Turn asks a scheduler how long a call to a provider must wait, so that the
// fleet's calls to it are a gap apart. It waits for as long as none answers.
func (r Reporter) Turn(ctx context.Context, provider string, gap time.Duration) (wait time.Duration, _ error) {
	request, _ := json.Marshal(paceRequest{provider, gap}) // plain fields cannot fail
	for {
		asking, cancel := context.WithTimeout(ctx, paceTimeout)
		reply, err := r.q.nc.RequestWithContext(asking, subjectPace, request)
		cancel()
		if err == nil && json.Unmarshal(reply.Data, &wait) == nil {
			return wait, nil
		}
		if err := pause(ctx, longestPause); err != nil {
			return 0, err
		}
	}
}

// ServeTurns answers Reporter.Turn. Every scheduler hears every request, so they agree
// without a leader, and only lengths of time pass between clocks.
func (q *Queue) ServeTurns(turn func(provider string, gap time.Duration) time.Duration) (stop func(), _ error) {
	return q.subscribe(func(msg *nats.Msg) {
		var request paceRequest
		if json.Unmarshal(msg.Data, &request) == nil && strings.HasPrefix(msg.Reply, AsWorker.inbox()+".") {
			reply, _ := json.Marshal(turn(request.Provider, request.Gap))
			_ = msg.Respond(reply) // the worker asks again
		}
	}, subjectPace)
}
