package api

import (
	"context"
	"net/http"
	"time"
)

// HeaderUser tells a worker the name of the token behind a request.
const HeaderUser = "Sbx-User"

// A silent link between a scheduler and a worker is tried after LinkPing, and given up after LinkPatience.
const (
	LinkPing     = time.Second
	LinkPatience = 10 * time.Second
)

// Multiplexing returns the settings for HTTP/2. A stream that nobody reads holds
// up no other, as the connection's window is far larger than its own.
func Multiplexing() *http.HTTP2Config {
	return &http.HTTP2Config{MaxReceiveBufferPerStream: 1 << 20, MaxReceiveBufferPerConnection: 1 << 30, MaxReadFrameSize: 128 << 10}
}

// CloseWith breaks a response off when ctx ends. HTTP/2 does not look at a
// request's context while it waits for more of the body, or for room to send that.
func CloseWith(ctx context.Context, resp *http.Response) {
	context.AfterFunc(ctx, func() { _ = resp.Body.Close() })
}
