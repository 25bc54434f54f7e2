package client

import (
	"context"
	"net/http"
	"time"

	"sbx/internal/access"
	"sbx/internal/api"
	"sbx/jobs"
)

// Workers lists the live workers, by name.
func (c *Client) Workers(ctx context.Context) ([]jobs.Worker, error) {
	return ask[[]jobs.Worker](ctx, c, http.MethodGet, "/workers", nil)
}

// TokenInfo describes a token, without its secret.
type TokenInfo struct {
	Name      string    `json:"name"`
	Role      string    `json:"role"`
	CreatedAt time.Time `json:"created_at"`
}

// IssueToken returns a new token for the role user, worker or usage, and the
// addresses in it. Like the other calls on tokens, it works only through the
// private socket of the server's data directory.
func (c *Client) IssueToken(ctx context.Context, role, name string) (token string, addresses []string, err error) {
	issued, err := send[api.IssuedToken](ctx, c, http.MethodPost, "/tokens", api.TokenRequest{Name: name, Role: access.Role(role)})
	return issued.Token, issued.URLs, err
}

// Tokens lists the tokens that are valid, by name.
func (c *Client) Tokens(ctx context.Context) ([]TokenInfo, error) {
	return ask[[]TokenInfo](ctx, c, http.MethodGet, "/tokens", nil)
}

// RevokeTokens revokes all tokens that have a name, and returns how many they were.
func (c *Client) RevokeTokens(ctx context.Context, name string) (int, error) {
	answer, err := ask[api.Revocation](ctx, c, http.MethodDelete, "/tokens"+segment(name), nil)
	return answer.Revoked, err
}
