package access

import (
	"crypto/rand"
	"crypto/subtle"
	"sync/atomic"
	"time"
)

// A Pass is a user token that is never stored, so a copy in an old log opens nothing.
// A nil one is not valid.
type Pass struct {
	Grant
	secret  string
	revoked atomic.Bool
}

// NewPass returns one with a fresh secret.
func NewPass(name string) *Pass {
	return &Pass{Grant: Grant{Name: name, Role: User, CreatedAt: time.Now()}, secret: rand.Text()}
}

// Token returns it as a token, which names no server.
func (p *Pass) Token() Token { return Token{Role: p.Role, Secret: p.secret} }

// Valid reports whether it has yet to be revoked.
func (p *Pass) Valid() bool { return p != nil && !p.revoked.Load() }

// Admits reports whether it is valid and has the secret.
func (p *Pass) Admits(secret string) bool {
	return p.Valid() && subtle.ConstantTimeCompare([]byte(secret), []byte(p.secret)) == 1
}

// Revoke ends it.
func (p *Pass) Revoke() { p.revoked.Store(true) }
