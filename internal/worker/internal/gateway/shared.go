package gateway

import (
	"crypto/tls"
	"fmt"
	"os"
	"slices"
	"sync"
	"time"

	"sbx/capability"
	"sbx/internal/access"
	"sbx/internal/pace"
	"sbx/internal/price"
	"sbx/internal/provider"
	"sbx/internal/tool"
	"sbx/internal/worker/internal/egress"
	"sbx/internal/worker/internal/meter"
)

// The files that a job with providers gets.
const (
	authorityFile = "ca.pem"
	bundleFile    = "ca-bundle.pem"
)

// systemBundles are where distributions keep their roots.
var systemBundles = []string{"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/ca-bundle.pem", "/etc/ssl/cert.pem"}

// Shared is what the gateways of one worker have in common. It is safe for concurrent use.
type Shared struct {
	routes    egress.Routes
	upstreams []*meter.Upstream
	tools     map[string]*tool.Tool
	turns     pace.Book // for jobs that have no fleet

	// authority lives only in this process's memory, and only sandboxes are told to trust it.
	authority    func() (*access.Authority, error)
	provided     func() (map[string]string, error)
	certificates sync.Map // by host
}

// NewShared does no work until a job needs it.
func NewShared(providers []provider.Provider, tools []*tool.Tool, routes egress.Routes) (*Shared, error) {
	s := &Shared{routes: routes, tools: map[string]*tool.Tool{}, authority: sync.OnceValues(access.NewAuthority)}
	s.provided = sync.OnceValues(s.trustFiles)
	for _, t := range tools {
		s.tools[t.Name] = t
	}
	for _, p := range providers {
		upstream, err := meter.NewUpstream(p, routes)
		if err != nil {
			return nil, fmt.Errorf("the provider %s: %w", p.Name, err)
		}
		s.upstreams = append(s.upstreams, upstream)
	}
	return s, nil
}

// Provided returns the files that a sandbox must have.
func (s *Shared) Provided(c *capability.Capability) (map[string]string, error) {
	if len(c.ModelProviders) == 0 || slices.Contains([]capability.Tier{capability.TierProcess, capability.TierAzure}, c.Tier) {
		return nil, nil
	}
	return s.provided()
}

// trustFiles has the system's roots too, since most variables replace them.
func (s *Shared) trustFiles() (map[string]string, error) {
	authority, err := s.authority()
	if err != nil {
		return nil, err
	}
	var roots []byte
	for _, path := range systemBundles {
		if roots, err = os.ReadFile(path); err == nil {
			break
		}
	}
	return map[string]string{authorityFile: string(authority.PEM()), bundleFile: string(roots) + "\n" + string(authority.PEM())}, nil
}

// tlsFor returns the configuration with which the worker stands in for a host.
func (s *Shared) tlsFor(host string) *tls.Config {
	return &tls.Config{MinVersion: tls.VersionTLS12, NextProtos: []string{"http/1.1", "h2"}, GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) {
		if known, ok := s.certificates.Load(host); ok {
			return known.(*tls.Certificate), nil
		}
		authority, err := s.authority()
		if err != nil {
			return nil, err
		}
		certificate, err := authority.Issue([]string{host})
		if err == nil {
			s.certificates.Store(host, &certificate)
		}
		return &certificate, err
	}}
}

// priceOf prices a model that a job reports: as its own providers would, as the
// worker's others would, or by its name.
func (s *Shared) priceOf(model string, own []*meter.Upstream) (*price.Model, bool) {
	for _, upstream := range append(own[:len(own):len(own)], s.upstreams...) {
		if priced, ok := upstream.Price(model, time.Now()); ok {
			return priced, true
		}
	}
	return price.Find("", model, time.Now())
}
