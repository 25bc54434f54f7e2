// Package service is a client for the data plane of Azure Container Apps sandboxes.
// It uses only calls and fields that Microsoft's Python client, 0.1.0b4, does.
package service

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"sync/atomic"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/runtime"
)

const (
	apiVersion = "2026-02-01-preview"
	scope      = "https://dynamicsessions.io/.default"

	largestAnswer = 16 << 20
	longestTry    = time.Minute
	mostRetries   = 5
)

// Group says where a sandbox group is.
type Group struct {
	Endpoint                          *url.URL
	Subscription, ResourceGroup, Name string
}

// URL returns that of the group's sandboxes.
func (g Group) URL() *url.URL {
	return g.Endpoint.JoinPath("subscriptions", g.Subscription, "resourceGroups", g.ResourceGroup, "sandboxGroups", g.Name, "sandboxes")
}

// A Client works on one sandbox group. It tries a call again after a fault that may pass.
type Client struct {
	base     *url.URL
	http     *http.Client
	pipeline runtime.Pipeline
}

// New makes no call. A nil transport is the default one. pause is the first between two tries.
func New(group Group, credential azcore.TokenCredential, transport http.RoundTripper, pause time.Duration) *Client {
	if transport == nil {
		own := http.DefaultTransport.(*http.Transport).Clone()
		own.MaxIdleConnsPerHost = own.MaxIdleConns
		transport = own
	}
	c := &Client{base: group.URL(), http: &http.Client{
		Transport:     transport,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}
	c.pipeline = runtime.NewPipeline("sbx", "v1", runtime.PipelineOptions{
		PerRetry: []policy.Policy{runtime.NewBearerTokenPolicy(credential, []string{scope}, nil)},
	}, &policy.ClientOptions{
		Transport: sender{c.http},
		Retry: policy.RetryOptions{MaxRetries: mostRetries, RetryDelay: pause, TryTimeout: longestTry, StatusCodes: []int{
			http.StatusForbidden, // a new role takes a while to be known
			http.StatusRequestTimeout, http.StatusTooManyRequests,
			http.StatusInternalServerError, http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout,
		}},
	})
	return c
}

// Close drops the connections that are idle.
func (c *Client) Close() { c.http.CloseIdleConnections() }

// Faults counts the tries that went wrong, also those that a later one made up for.
type Faults struct {
	// Harmless tries had no effect. Doubtful ones may have had theirs.
	Harmless, Doubtful atomic.Int64
}

type (
	faultsKey struct{}
	bodyKey   struct{}
)

// Counting returns a context whose calls add to f.
func (f *Faults) Counting(ctx context.Context) context.Context {
	return context.WithValue(ctx, faultsKey{}, f)
}

// A sender makes one try, and bounds its answer.
type sender struct{ *http.Client }

func (s sender) Do(request *http.Request) (*http.Response, error) {
	var connected atomic.Bool
	trace := &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) { connected.Store(true) }}
	request = request.WithContext(httptrace.WithClientTrace(request.Context(), trace))
	// azcore would rewind one reader for each try, while the transport may still be sending the last.
	if body, _ := request.Context().Value(bodyKey{}).([]byte); len(body) > 0 {
		request.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(body)), nil }
		request.Body, _ = request.GetBody()
		request.ContentLength = int64(len(body))
	}
	response, err := s.Client.Do(request)
	if err == nil {
		response.Body = http.MaxBytesReader(nil, response.Body, largestAnswer)
		_, err = runtime.Payload(response) // which keeps it for the next reader
	}
	switch faults, _ := request.Context().Value(faultsKey{}).(*Faults); {
	case faults == nil:
	case !connected.Load(), err == nil && response.StatusCode == http.StatusTooManyRequests:
		faults.Harmless.Add(1)
	case err != nil, response.StatusCode >= http.StatusInternalServerError, response.StatusCode == http.StatusRequestTimeout:
		faults.Doubtful.Add(1)
	}
	if err != nil {
		return nil, err
	}
	return response, nil
}

// at returns the address of something beneath the group's sandboxes.
func (c *Client) at(query url.Values, parts ...string) string {
	u := c.base.JoinPath(parts...)
	if query == nil {
		query = url.Values{}
	}
	query.Set("api-version", apiVersion)
	u.RawQuery = query.Encode()
	return u.String()
}

// do sends bytes as they are, and any other body but nil as JSON.
func (c *Client) do(ctx context.Context, method, address string, body any) ([]byte, error) {
	content, raw := body.([]byte)
	kind := "application/octet-stream"
	if !raw && body != nil {
		var err error
		if content, err = json.Marshal(body); err != nil {
			return nil, err
		}
		kind = "application/json"
	}
	request, err := runtime.NewRequest(context.WithValue(ctx, bodyKey{}, content), method, address)
	if err != nil {
		return nil, err
	}
	if body != nil {
		request.Raw().Header.Set("Content-Type", kind)
	}
	response, err := c.pipeline.Do(request) //nolint:bodyclose // sender has
	if err != nil {
		return nil, cmp.Or[error](ctx.Err(), unanswered{err})
	}
	answer, err := runtime.Payload(response)
	if response.StatusCode >= http.StatusMultipleChoices {
		return nil, errorOf(response.StatusCode, answer)
	}
	return answer, err
}

// decode reads the answer of do.
func decode[T any](answer []byte, err error) (value T, _ error) {
	if err != nil {
		return value, err
	}
	if err := json.Unmarshal(answer, &value); err != nil {
		return value, fmt.Errorf("%w: %w", ErrUnreadable, err)
	}
	return value, nil
}
