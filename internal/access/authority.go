package access

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"time"
)

const (
	// anyAddress is a name in each certificate that an Authority issues, and that
	// no other authority would sign. It keeps a token valid behind a relay or NAT.
	anyAddress = "server.sbx.invalid"

	day = 24 * time.Hour
	// leafLife is just under the longest that Apple's systems accept.
	leafLife = 820 * day
)

// Authority signs the certificates of all servers of one store.
type Authority struct {
	Certificate []byte `json:"certificate"` // DER
	Key         []byte `json:"key"`         // PKCS #8
}

// NewAuthority makes one.
func NewAuthority() (*Authority, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	template := newTemplate("sbx authority "+rand.Text()[:8], 100*365*day)
	template.IsCA, template.MaxPathLenZero, template.KeyUsage = true, true, x509.KeyUsageCertSign
	a := &Authority{}
	if a.Certificate, err = x509.CreateCertificate(rand.Reader, template, template, key.Public(), key); err != nil {
		return nil, err
	}
	a.Key, err = x509.MarshalPKCS8PrivateKey(key)
	return a, err
}

func newTemplate(name string, life time.Duration) *x509.Certificate {
	start := time.Now().Add(-2 * day) // for clocks that are behind
	return &x509.Certificate{Subject: pkix.Name{CommonName: name}, NotBefore: start, NotAfter: start.Add(life), BasicConstraintsValid: true}
}

// PEM returns the authority's certificate, for clients that know nothing of pins.
func (a *Authority) PEM() []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: a.Certificate})
}

// Issue returns a server's certificate chain for its names and addresses.
func (a *Authority) Issue(hosts []string) (tls.Certificate, error) {
	parent, badCertificate := x509.ParseCertificate(a.Certificate)
	signer, badKey := x509.ParsePKCS8PrivateKey(a.Key)
	if err := errors.Join(badCertificate, badKey); err != nil {
		return tls.Certificate{}, fmt.Errorf("the stored authority is damaged: %w", err)
	}
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return tls.Certificate{}, err
	}
	template := newTemplate("sbx", leafLife)
	template.KeyUsage, template.ExtKeyUsage = x509.KeyUsageDigitalSignature, []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth}
	for _, host := range append([]string{anyAddress, "localhost", "127.0.0.1", "::1"}, hosts...) {
		if ip := net.ParseIP(host); ip != nil {
			template.IPAddresses = append(template.IPAddresses, ip)
		} else {
			template.DNSNames = append(template.DNSNames, host)
		}
	}
	der, err := x509.CreateCertificate(rand.Reader, template, parent, key.Public(), signer)
	return tls.Certificate{Certificate: [][]byte{der, a.Certificate}, PrivateKey: key}, err
}

// Pin returns what tokens must carry for the certificates that the authority issues.
func (a *Authority) Pin() string { return pinOf(a.Certificate) }
