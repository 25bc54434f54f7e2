package image

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"strconv"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"
)

const (
	// A registry may take so long over so many bytes.
	silence, leastBytes = time.Minute, 256 << 10
	// A request that is turned away as one too many is made so often, with pauses that double.
	mostTries                = 7
	firstPause, longestPause = time.Second, time.Minute
	// The registry's client follows redirects without end.
	mostRedirects = 10
)

// A registry is the source of the images of one repository.
type registry struct {
	reference name.Reference
	puller    *remote.Puller
}

func (s *store) registry(text string) (*registry, error) {
	reference, err := name.ParseReference(text)
	if err != nil {
		return nil, unusable{err}
	}
	dial := func(dial func(context.Context, string) (net.Conn, error)) *http.Transport {
		return &http.Transport{
			DisableKeepAlives: true, // nobody closes this transport
			DialContext: func(ctx context.Context, _, address string) (net.Conn, error) {
				conn, err := dial(ctx, address)
				return &watched{Conn: conn}, err
			},
		}
	}
	t := patient{
		direct: dial(func(ctx context.Context, address string) (net.Conn, error) {
			return s.Dial(ctx, reference.Context().RegistryStr(), address)
		}),
		proxied: dial(func(ctx context.Context, address string) (net.Conn, error) {
			return (&net.Dialer{Timeout: silence}).DialContext(ctx, "tcp", address)
		}),
	}
	t.proxied.Proxy = http.ProxyFromEnvironment
	puller, err := remote.NewPuller(remote.WithTransport(t), remote.WithAuthFromKeychain(authn.DefaultKeychain), remote.WithUserAgent("sbx"),
		remote.WithRetryStatusCodes(http.StatusRequestTimeout, http.StatusInternalServerError, http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout))
	return &registry{reference, puller}, err
}

// resolve asks with HEAD where it can, which registries do not count as a pull.
func (r *registry) resolve(ctx context.Context) (string, error) {
	if digest, ok := r.reference.(name.Digest); ok {
		return digest.DigestStr(), nil
	}
	head, err := r.puller.Head(ctx, r.reference)
	if err == nil {
		return head.Digest.String(), nil
	}
	if answer := (*transport.Error)(nil); errors.As(err, &answer) && answer.StatusCode != http.StatusMethodNotAllowed || errors.As(err, new(net.Error)) {
		return "", err
	}
	whole, err := r.puller.Get(ctx, r.reference)
	if err != nil {
		return "", err
	}
	return whole.Digest.String(), nil
}

func (r *registry) manifest(ctx context.Context, digest v1.Hash) (io.ReadCloser, error) {
	whole, err := r.puller.Get(ctx, r.reference.Context().Digest(digest.String()))
	if err != nil {
		return nil, err
	}
	return io.NopCloser(bytes.NewReader(whole.Manifest)), nil
}

func (r *registry) blob(ctx context.Context, digest v1.Hash) (io.ReadCloser, error) {
	layer, err := r.puller.Layer(ctx, r.reference.Context().Digest(digest.String()))
	if err != nil {
		return nil, err
	}
	return layer.Compressed()
}

// watched is a connection that fails when it only trickles.
type watched struct {
	net.Conn
	due int // bytes, until the deadline moves
}

func (w *watched) Read(p []byte) (int, error) {
	if w.due <= 0 {
		_, w.due = w.SetReadDeadline(time.Now().Add(silence)), leastBytes
	}
	n, err := w.Conn.Read(p)
	w.due -= n
	return n, err
}

// patient backs off when it is told that it asks too often. What a proxy of the
// operator's may reach is for that proxy to decide.
type patient struct{ direct, proxied *http.Transport }

func (p patient) RoundTrip(r *http.Request) (*http.Response, error) {
	for hops, from := 1, r.Response; from != nil; hops, from = hops+1, from.Request.Response {
		if hops > mostRedirects {
			return nil, fmt.Errorf("more than %d redirects", mostRedirects)
		}
	}
	through := p.direct
	if proxy, _ := http.ProxyFromEnvironment(r); proxy != nil {
		through = p.proxied
	}
	for try, pause := 1, firstPause; ; try, pause = try+1, 2*pause {
		response, err := through.RoundTrip(r)
		if err != nil || response.StatusCode != http.StatusTooManyRequests || try == mostTries || r.Body != nil && r.Body != http.NoBody {
			return response, err
		}
		_ = response.Body.Close()
		wait := pause/2 + rand.N(pause/2)
		if seconds, err := strconv.ParseUint(response.Header.Get("Retry-After"), 10, 16); err == nil {
			wait = time.Duration(seconds) * time.Second
		}
		select {
		case <-time.After(min(wait, longestPause)):
		case <-r.Context().Done():
			return nil, r.Context().Err()
		}
	}
}
