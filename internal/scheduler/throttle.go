package scheduler

import (
	"context"
	"fmt"
	"net/http"
	"net/netip"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"sbx/internal/access"
	"sbx/internal/api"
)

const (
	// These are for each token, in requests a second and at once.
	tokenRate, tokenBurst = 20_000, 200_000
	// These are for the failed sign-ins of each address.
	failureRate, failureBurst = 10, 1000
	// retryAfter is in seconds, and is enough at either rate.
	retryAfter = "1"

	mostBuckets = 1 << 16
	// listLife is how long the list of tokens serves for addresses that have failed too often.
	listLife = time.Second
)

var (
	errTokenRate = &api.Fault{Status: http.StatusTooManyRequests, Problem: api.Problem{
		Code: api.CodeRateLimited, Error: fmt.Sprintf("the token makes more than %d requests a second", tokenRate),
		Hint: "nothing was done; try again in a second, and look for a loop that does not pause",
	}}
	errFailureRate = &api.Fault{Status: http.StatusTooManyRequests, Problem: api.Problem{
		Code: api.CodeRateLimited, Error: "too many requests from this address had a missing, wrong or revoked token",
		Hint: "get one with sbx token user NAME on the server, and try again in a second",
	}}
)

// A throttle limits the rate of one scheduler's requests.
type throttle struct {
	now              func() time.Time
	tokens, failures buckets

	mu     sync.Mutex
	listed time.Time
	grants map[string]access.Grant // by digest
}

func newThrottle() *throttle {
	return &throttle{now: time.Now, tokens: buckets{rate: tokenRate, burst: tokenBurst}, failures: buckets{rate: failureRate, burst: failureBurst}}
}

// buckets hold an allowance for each key.
type buckets struct {
	rate  rate.Limit
	burst int

	mu    sync.Mutex
	byKey map[string]*rate.Limiter
}

// spent reports whether a key has nothing left. It stores nothing, so the key may be any.
func (b *buckets) spent(key string, now time.Time) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.byKey[key] != nil && b.byKey[key].TokensAt(now) < 1
}

// take reports whether there was one to take.
func (b *buckets) take(key string, now time.Time) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.byKey[key] == nil {
		if b.byKey == nil || len(b.byKey) == mostBuckets { // whoever has so many keys gains little by that
			b.byKey = map[string]*rate.Limiter{}
		}
		b.byKey[key] = rate.NewLimiter(b.rate, b.burst)
	}
	return b.byKey[key].AllowN(now, 1)
}

// addressOf takes an IPv6 network for one address, since a machine has all of it.
func addressOf(r *http.Request) string {
	peer, _ := netip.ParseAddrPort(r.RemoteAddr) // those that have none share one
	address := peer.Addr().Unmap()
	if address.Is6() {
		network, _ := address.Prefix(64)
		return network.String()
	}
	return address.String()
}

// failed counts a sign-in, and returns the answer to it.
func (t *throttle) failed(r *http.Request, refusal error) error {
	if !t.failures.take(addressOf(r), t.now()) {
		return errFailureRate
	}
	return refusal
}

// screen refuses what is past a limit, before the store is asked about it. A good token
// passes from any address, which it may share with all who are behind a load balancer.
func (s *Scheduler) screen(r *http.Request, secret string) error {
	t, digest := s.throttle, access.Digest(secret)
	switch now := t.now(); {
	case t.tokens.spent(digest, now):
		return errTokenRate
	case t.failures.spent(addressOf(r), now) && !s.pass().Admits(secret) && !s.mayBeIssued(r.Context(), digest):
		return errFailureRate
	}
	return nil
}

// mayBeIssued goes by a list that is read at most once in listLife.
func (s *Scheduler) mayBeIssued(ctx context.Context, digest string) bool {
	t := s.throttle
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.now().Sub(t.listed) >= listLife {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), listLife) // it is read for others too
		defer cancel()
		if grants, err := s.Queue.Grants(ctx); err == nil {
			t.grants = grants
		}
		t.listed = t.now()
	}
	_, issued := t.grants[digest]
	return issued
}
