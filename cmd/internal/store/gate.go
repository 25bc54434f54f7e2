package store

import (
	"context"
	"math"
	"strings"
	"sync"

	"github.com/nats-io/nats-server/v2/server"

	"sbx/internal/access"
	"sbx/internal/queue"
)

// userPrefix starts the name of each connection that came with a token. The
// digest of its secret follows.
const userPrefix = "token-"

// A gate decides who may connect to the broker. It works from memory, so a store
// that is slow or full cannot make a worker believe that it was revoked.
type gate struct {
	reloading sync.Mutex // keeps an older list from replacing a newer

	mu     sync.RWMutex
	grants map[string]access.Grant
}

// Check implements server.Authentication.
func (g *gate) Check(c server.ClientAuthentication) bool {
	if address := c.RemoteAddress(); address != nil && address.Network() == "pipe" {
		return true // from this process, or through the private socket
	}
	digest := access.Digest(c.GetOpts().Password)
	g.mu.RLock()
	defer g.mu.RUnlock() // until the connection has its name, so that a revocation finds it
	allowed := queue.PermissionsOf(g.grants[digest].Role)
	if c.Kind() != server.CLIENT || len(allowed.Publish) == 0 || len(allowed.Subscribe) == 0 { // an empty list would allow all
		return false
	}
	c.RegisterUser(&server.User{Username: userPrefix + digest, Permissions: &server.Permissions{
		Publish: &server.SubjectPermission{Allow: allowed.Publish}, Subscribe: &server.SubjectPermission{Allow: allowed.Subscribe},
	}})
	return true
}

// ReloadGrants makes the broker accept the tokens that the store has now, and
// closes the connections of any others.
func (s *Store) ReloadGrants(ctx context.Context) error {
	s.gate.reloading.Lock()
	defer s.gate.reloading.Unlock()
	grants, err := s.Queue.Grants(ctx)
	if err != nil {
		return err
	}
	s.gate.mu.Lock()
	s.gate.grants = grants
	s.gate.mu.Unlock()

	connections, err := s.broker.Connz(&server.ConnzOptions{Username: true, Limit: math.MaxInt32})
	if err != nil {
		return err
	}
	for _, c := range connections.Conns {
		if digest, hasToken := strings.CutPrefix(c.AuthorizedUser, userPrefix); hasToken && !grants[digest].Role.Valid() {
			_ = s.broker.DisconnectClientByID(c.Cid) // it fails only for one that has gone
		}
	}
	return nil
}
