package queue

import (
	"context"
	"errors"
	"strings"

	"sbx/internal/access"
)

const (
	keyAuthority = "authority"
	grantPrefix  = "token."
)

// Authority returns the store's certificate authority, and makes it if need be.
func (q *Queue) Authority(ctx context.Context) (*access.Authority, error) {
	authority := &access.Authority{}
	_, err := q.getKey(ctx, secrets, keyAuthority, authority)
	if !errors.Is(err, ErrNotFound) {
		return authority, err
	}
	if authority, err = access.NewAuthority(); err != nil {
		return nil, err
	}
	if _, err = q.swapKey(ctx, secrets, keyAuthority, authority, 0); errors.Is(err, ErrConflict) {
		return q.Authority(ctx)
	}
	return authority, err
}

// PutGrant makes a secret valid. Only its digest is stored.
func (q *Queue) PutGrant(ctx context.Context, secret string, grant access.Grant) error {
	_, err := q.swapKey(ctx, secrets, grantPrefix+access.Digest(secret), grant, 0)
	return err
}

// Grant returns what a secret is good for, or ErrNotFound.
func (q *Queue) Grant(ctx context.Context, secret string) (grant access.Grant, err error) {
	if _, err = q.getKey(ctx, secrets, grantPrefix+access.Digest(secret), &grant); err == nil && !grant.Role.Valid() {
		err = ErrNotFound
	}
	return grant, err
}

// Grants returns all grants, by the digest of their secret.
func (q *Queue) Grants(ctx context.Context) (map[string]access.Grant, error) {
	grants := map[string]access.Grant{}
	for e, err := range entries[access.Grant](ctx, q, secrets, grantPrefix+"*") {
		if err != nil {
			return nil, err
		}
		if e.value.Role.Valid() {
			grants[strings.TrimPrefix(e.key, grantPrefix)] = e.value
		}
	}
	return grants, nil
}

// DropGrant revokes the secret that has a digest.
func (q *Queue) DropGrant(ctx context.Context, digest string) error {
	return q.dropKeys(ctx, secrets, grantPrefix+digest)
}
