package client

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"sbx/internal/access"
	"sbx/internal/api"
	"sbx/internal/input"
)

// reachTimeout bounds the wait for a sign of life from a server.
const reachTimeout = 3 * time.Second

// Connect returns a client for the server that a user token names. If server is
// not empty it is used in place of the token's addresses: a URL or HOST:PORT, or
// several with commas between them.
func Connect(server, token string) (*Client, error) {
	var endpoint access.Endpoint
	if token = strings.TrimSpace(token); token != "" {
		parsed, err := access.ParseToken(token)
		if err != nil {
			return nil, err
		}
		if parsed.Role != access.User {
			return nil, input.WithHint(fmt.Errorf("a %s token cannot use the API, which needs a user token", parsed.Role), "get one with sbx token user NAME on the server")
		}
		endpoint, token = parsed.Endpoint, parsed.Encode()
	}
	addresses := endpoint.URLs
	if server != "" {
		addresses = strings.Split(server, ",")
	}
	if len(addresses) == 0 {
		return nil, errors.New("no server is named")
	}
	c := &Client{Patience: DefaultPatience, token: token}
	secure := len(endpoint.URLs) > 0 && strings.HasPrefix(endpoint.URLs[0], "https:")
	for _, address := range addresses {
		u, err := parseServer(strings.TrimSpace(address), secure)
		if err != nil {
			return nil, err
		}
		if secure = u.Scheme == "https"; !secure && (endpoint.Pin != "" || !access.Loopback(u.Hostname())) {
			return nil, input.WithHint(fmt.Errorf("%s is not encrypted, so a token cannot be sent there", u), "use https://")
		}
		c.servers = append(c.servers, u.String())
	}
	endpoint.URLs = c.servers

	// HTTP/2 has pings, which tell a server that is paused or cut off from a slow answer.
	protocols := new(http.Protocols)
	protocols.SetHTTP1(secure)
	protocols.SetHTTP2(true)
	protocols.SetUnencryptedHTTP2(true)
	multiplexing := api.Multiplexing()
	multiplexing.SendPingTimeout, multiplexing.PingTimeout = reachTimeout, 2*reachTimeout
	c.http = &http.Client{
		Transport: &http.Transport{
			DialContext: (&net.Dialer{Timeout: reachTimeout}).DialContext, TLSClientConfig: endpoint.TLS(), TLSHandshakeTimeout: 2 * reachTimeout,
			Protocols: protocols, HTTP2: multiplexing,
		},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }, // the token goes nowhere else
	}
	return c, nil
}

// parseServer reads an address. One with no scheme gets TLS unless it is on
// loopback and the token names a server without.
func parseServer(address string, secure bool) (*url.URL, error) {
	bare := !strings.Contains(address, "://")
	if bare {
		address = "https://" + address
	}
	u, err := url.Parse(strings.TrimRight(address, "/"))
	if err != nil || u.Hostname() == "" || u.User != nil || u.RawQuery != "" || u.Fragment != "" || u.Scheme != "http" && u.Scheme != "https" {
		// Not quoted: it could be a token in the wrong place.
		return nil, input.WithHint(errors.New("the server's address is not a URL of the API"), "write https://HOST:PORT; a token goes in --token, and needs no --server")
	}
	if bare && strings.HasPrefix(u.Host, "sbx_") {
		return nil, input.WithHint(errors.New("the server's address is a token"), "a token goes in --token, and needs no --server")
	}
	if bare && !secure && access.Loopback(u.Hostname()) {
		u.Scheme = "http"
	}
	return u, nil
}

// distrustOf explains a failure of TLS that trying again would not cure, or returns nil.
func distrustOf(err error) error {
	switch {
	case errors.Is(err, access.ErrWrongServer):
		return input.WithHint(errors.Unwrap(err), access.WrongServerHint)
	case errors.As(err, new(*tls.CertificateVerificationError)):
		return input.WithHint(errors.Unwrap(err), "a user token carries the pin of the server's certificate; get one with sbx token user NAME")
	case errors.Is(err, http.ErrSchemeMismatch), errors.As(err, new(tls.RecordHeaderError)):
		return input.WithHint(errors.New("the server does not speak TLS"), "check the port; a server on loopback alone is at http://")
	}
	return nil
}
