package meter

import (
	"context"
	"net/http"
	"net/url"
	"strings"
	"time"

	"sbx/internal/provider"
	"sbx/internal/worker/internal/egress"
	"sbx/internal/worker/internal/modelapi"
	"sbx/internal/worker/internal/purse"
)

// Upstream is a provider as all jobs of a worker share it.
type Upstream struct {
	provider.Provider
	// Target is where its base_url leads.
	Target egress.Target

	transport *http.Transport
	// queue is held by the call that has asked for a turn, so that a job which
	// gives up on many calls wastes at most one.
	queue chan struct{}
}

// NewUpstream returns one that is reached through the worker's own proxy, if it has one.
func NewUpstream(p provider.Provider, routes egress.Routes) (*Upstream, error) {
	u := &Upstream{Provider: p, queue: make(chan struct{}, 1), transport: &http.Transport{
		Proxy: http.ProxyFromEnvironment, DialContext: routes.DialContext, ForceAttemptHTTP2: true, DisableCompression: true,
		TLSHandshakeTimeout: 30 * time.Second, IdleConnTimeout: 30 * time.Second, MaxIdleConnsPerHost: 256,
		HTTP2: &http.HTTP2Config{SendPingTimeout: time.Minute},
	}}
	var err error
	_, u.Target, err = Locate(p.BaseURL)
	return u, err
}

// Locate reads a base URL.
func Locate(baseURL string) (*url.URL, egress.Target, error) {
	u, err := url.Parse(baseURL)
	if err != nil {
		return nil, egress.Target{}, err
	}
	to, err := egress.TargetOf(u)
	return u, to, err
}

// Wire returns its format.
func (u *Upstream) Wire() modelapi.API { return modelapi.API(u.API) }

// compatible reports whether it only imitates OpenAI.
func (u *Upstream) compatible() bool {
	return !strings.HasSuffix(u.Target.Host, ".openai.com") && !strings.HasSuffix(u.Target.Host, ".azure.com")
}

// awaitTurn holds a call back to the provider's requests_per_min.
func (m *Meter) awaitTurn(ctx context.Context, u *Upstream) error {
	if u.RequestsPerMin == 0 {
		return nil
	}
	start := time.Now()
	defer m.note(func(f *Findings) { f.Paced += time.Since(start) })
	select {
	case u.queue <- struct{}{}:
		defer func() { <-u.queue }()
	case <-ctx.Done():
		return ctx.Err()
	}
	asked := time.Now()
	wait, err := m.Turn(ctx, u.Name, time.Minute/time.Duration(u.RequestsPerMin))
	if time.Since(asked) > purse.LongestStall {
		m.note(func(f *Findings) { f.Hindered = "a call had to wait for a scheduler" })
	}
	if err != nil {
		return err
	}
	select {
	case <-time.After(wait):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
