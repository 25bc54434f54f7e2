package scheduler

import (
	"context"
	"errors"
	"net/http"
	"strings"

	"sbx/internal/access"
	"sbx/internal/queue"
)

type userKey struct{}

// userIn returns the name of the token with which a context's request was made, or "" for the operator.
func userIn(ctx context.Context) string {
	name, _ := ctx.Value(userKey{}).(string)
	return name
}

func userOf(r *http.Request) string { return userIn(r.Context()) }

// authorize reads the store for each request, so a revocation holds at once on every scheduler.
func (s *Scheduler) authorize(r *http.Request, route route) (*http.Request, error) {
	const hint = "get one with sbx token user NAME on the server, and give it with --token or SBX_TOKEN"
	scheme, text, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if !strings.EqualFold(scheme, "Bearer") {
		return nil, s.throttle.failed(r, fail(http.StatusUnauthorized, hint, "the server needs a token"))
	}
	refused := fail(http.StatusUnauthorized, hint, "the server refuses the token: it is wrong or revoked")
	token, err := access.ParseToken(text)
	if err != nil {
		return nil, s.throttle.failed(r, refused)
	}
	if err := s.screen(r, token.Secret); err != nil {
		return nil, err
	}
	grant, err := s.grant(r.Context(), token.Secret)
	switch {
	case errors.Is(err, queue.ErrNotFound):
		return nil, s.throttle.failed(r, refused)
	case err != nil:
		return nil, err
	case !s.throttle.tokens.take(access.Digest(token.Secret), s.throttle.now()):
		return nil, errTokenRate
	case grant.Role != access.User:
		return nil, fail(http.StatusForbidden, hint, "a %s token cannot use the API, which needs a user token", grant.Role)
	case route.private:
		return nil, fail(http.StatusForbidden, "run the command on the server, as its user and with its --data-dir", "only the operator may manage tokens or clear the audit log")
	}
	return r.WithContext(context.WithValue(r.Context(), userKey{}, grant.Name)), nil
}

// pass returns the scheduler's own, which may be nil.
func (s *Scheduler) pass() *access.Pass {
	if s.Fleet == nil {
		return nil
	}
	return s.Fleet.Pass
}

// grant returns what a secret is good for, or queue.ErrNotFound.
func (s *Scheduler) grant(ctx context.Context, secret string) (access.Grant, error) {
	if s.pass().Admits(secret) {
		return s.pass().Grant, nil
	}
	return s.Queue.Grant(ctx, secret)
}
