package access

import (
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"errors"
	"fmt"
	"net/url"
	"slices"
)

// ErrWrongServer means that a server's certificate is not the one that a token pins.
var ErrWrongServer = errors.New("the server's certificate is not the one that the token pins")

// WrongServerHint goes with ErrWrongServer.
const WrongServerHint = "check the address; if the server has a new store or certificate, get a new token from it"

// pinOf returns the SHA-256 of a certificate in DER.
func pinOf(der []byte) string {
	sum := sha256.Sum256(der)
	return base64.RawURLEncoding.EncodeToString(sum[:])
}

// TLS returns the configuration with which to connect to the endpoint.
func (e Endpoint) TLS() *tls.Config {
	if e.Pin == "" {
		return &tls.Config{MinVersion: tls.VersionTLS12}
	}
	// The pin takes the place of the system's roots.
	return &tls.Config{MinVersion: tls.VersionTLS12, InsecureSkipVerify: true, VerifyConnection: e.verify}
}

func (e Endpoint) verify(state tls.ConnectionState) error {
	chain := state.PeerCertificates
	pinned := slices.IndexFunc(chain, func(c *x509.Certificate) bool { return pinOf(c.Raw) == e.Pin })
	switch pinned {
	case -1:
		return ErrWrongServer
	case 0: // the handshake shows that the server has its key
		return nil
	}
	options := x509.VerifyOptions{Roots: x509.NewCertPool(), Intermediates: x509.NewCertPool()}
	options.Roots.AddCert(chain[pinned])
	for _, c := range chain[1:] {
		options.Intermediates.AddCert(c)
	}
	if _, err := chain[0].Verify(options); err != nil {
		return fmt.Errorf("%w: %w", ErrWrongServer, err)
	}
	// An operator's authority also signs for other machines.
	names := []string{anyAddress}
	for _, text := range e.URLs {
		if u, err := url.Parse(text); err == nil {
			names = append(names, u.Hostname())
		}
	}
	if !slices.ContainsFunc(names, func(name string) bool { return chain[0].VerifyHostname(name) == nil }) {
		return fmt.Errorf("%w: it is for another host", ErrWrongServer)
	}
	return nil
}

// Pin returns what tokens must carry for a server's certificate chain. That is
// nothing if the system's roots vouch for it, so that it can be renewed freely.
func Pin(certificate tls.Certificate) (string, error) {
	options := x509.VerifyOptions{Intermediates: x509.NewCertPool()}
	var chain []*x509.Certificate
	for _, der := range certificate.Certificate {
		c, err := x509.ParseCertificate(der)
		if err != nil {
			return "", err
		}
		chain = append(chain, c)
		options.Intermediates.AddCert(c)
	}
	if _, err := chain[0].Verify(options); err == nil {
		return "", nil
	}
	return pinOf(chain[len(chain)-1].Raw), nil
}
