package scheduler

import (
	"time"

	"sbx/internal/access"
	"sbx/jobs"
)

// SetClock gives the limits on rate a clock.
func (s *Scheduler) SetClock(now func() time.Time) { s.throttle.now = now }

// Spend counts requests of a token, without making them.
func (s *Scheduler) Spend(token access.Token, requests int) {
	for digest := access.Digest(token.Secret); requests > 0; requests-- {
		s.throttle.tokens.take(digest, s.throttle.now())
	}
}

// Addresses returns how many have failures on record.
func (s *Scheduler) Addresses() int { return len(s.throttle.failures.byKey) }

// CheckNumber returns why a batch cannot have a job with that number.
func CheckNumber(number int) error { return new(order).add(&jobs.Job{}, number) }

// Routes maps the pattern of each route to whether it is private.
func Routes() map[string]bool {
	private := map[string]bool{}
	for _, route := range new(Scheduler).routes() {
		private[route.pattern] = route.private
	}
	return private
}
