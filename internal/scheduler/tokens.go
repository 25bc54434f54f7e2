package scheduler

import (
	"cmp"
	"context"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"sbx/internal/access"
	"sbx/internal/api"
	"sbx/jobs"
)

func (s *Scheduler) listTokens(w *response, r *http.Request) error {
	grants, err := s.Queue.Grants(r.Context())
	if err != nil {
		return err
	}
	list := slices.AppendSeq([]access.Grant{}, maps.Values(grants))
	if s.pass().Valid() {
		list = append(list, s.pass().Grant)
	}
	slices.SortFunc(list, func(a, b access.Grant) int {
		return cmp.Or(cmp.Compare(a.Name, b.Name), a.CreatedAt.Compare(b.CreatedAt))
	})
	return w.json(list)
}

func (s *Scheduler) issueToken(w *response, r *http.Request) error {
	var request api.TokenRequest
	if err := readRequest(r.Body, &request); err != nil {
		return err
	}
	if err := access.CheckName(request.Name); err != nil {
		return invalid("%w", err)
	}
	endpoint, err := s.endpointFor(r.Context(), request.Role)
	if err != nil {
		return err
	}
	token := access.NewToken(request.Role, endpoint)
	if err := s.Queue.PutGrant(r.Context(), token.Secret, access.Grant{Name: request.Name, Role: request.Role, CreatedAt: time.Now()}); err != nil {
		return err
	}
	if err := s.grantsChanged(r.Context()); err != nil {
		return err
	}
	s.Log.Info("issued a token", "name", request.Name, "role", request.Role)
	s.audit(r.Context(), jobs.Event{Category: jobs.AboutAccess, Action: "token_issued", Target: request.Name, Allowed: true, Details: map[string]any{"role": request.Role}})
	issued := api.IssuedToken{Token: token.Encode(), URLs: endpoint.URLs}
	if request.Role == access.Usage {
		address, err := url.Parse(endpoint.URLs[0])
		if err != nil {
			return err
		}
		address.User = url.UserPassword(string(access.Usage), token.Secret)
		issued.Token = address.String()
	}
	return w.json(issued)
}

// endpointFor returns where the holder of a token connects.
func (s *Scheduler) endpointFor(ctx context.Context, role access.Role) (access.Endpoint, error) {
	switch {
	case !role.Valid():
		return access.Endpoint{}, invalid("the role must be user, worker or usage")
	case s.Fleet == nil:
		return access.Endpoint{}, fail(http.StatusConflict, "start sbx serve first, or name its data directory with --data-dir", "no server is running on this data directory")
	case role != access.User && s.Fleet.Broker == nil:
		return access.Endpoint{}, fail(http.StatusConflict, "start workers with sbx worker --nats URL --nats-creds FILE; deploy/nats has a user for each role",
			"this scheduler uses a broker of your own, whose credentials are set in its configuration")
	case role != access.User:
		return *s.Fleet.Broker, nil
	}
	// Any scheduler will do that proves itself in the same way.
	endpoint := access.Endpoint{URLs: slices.Clone(s.Fleet.API.URLs), Pin: s.Fleet.API.Pin}
	err := s.roster.Settle(ctx)
	for _, peer := range s.roster.Schedulers() {
		for _, address := range peer.API.URLs {
			if peer.API.Pin == endpoint.Pin && schemeOf(address) == schemeOf(endpoint.URLs[0]) && !slices.Contains(endpoint.URLs, address) {
				endpoint.URLs = append(endpoint.URLs, address)
			}
		}
	}
	return endpoint, err
}

func schemeOf(address string) string {
	scheme, _, _ := strings.Cut(address, ":")
	return scheme
}

// revokeToken revokes every token that has a name.
func (s *Scheduler) revokeToken(w *response, r *http.Request) error {
	ctx, name := r.Context(), r.PathValue("name")
	if err := access.CheckName(name); err != nil {
		return invalid("%w", err)
	}
	grants, err := s.Queue.Grants(ctx)
	if err != nil {
		return err
	}
	var reply api.Revocation
	if s.pass().Valid() && s.pass().Name == name {
		s.pass().Revoke()
		reply.Revoked++
	}
	for digest, grant := range grants {
		if grant.Name == name {
			if err := s.Queue.DropGrant(ctx, digest); err != nil {
				return err
			}
			reply.Revoked++
		}
	}
	// Also if none was left: an earlier request may have got no further than this.
	if err := s.grantsChanged(context.WithoutCancel(ctx)); err != nil {
		return err
	}
	if reply.Revoked == 0 {
		return fail(http.StatusNotFound, "sbx token list shows the names", "no token has the name %q", name)
	}
	s.Log.Info("revoked tokens", "name", name, "count", reply.Revoked)
	s.audit(ctx, jobs.Event{Category: jobs.AboutAccess, Action: "token_revoked", Target: name, Allowed: true})
	return w.json(reply)
}

func (s *Scheduler) grantsChanged(ctx context.Context) error {
	if s.Fleet == nil || s.Fleet.GrantsChanged == nil {
		return nil
	}
	return s.Fleet.GrantsChanged(ctx)
}
