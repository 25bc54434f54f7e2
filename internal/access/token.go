// Package access is how clients and workers come to trust a server, and it them:
// tokens, certificates and their pins.
package access

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"errors"
	"net"
	"strings"
	"time"

	"sbx/internal/input"
	"sbx/internal/lazy"
)

// Role says what a token is good for.
type Role string

// The roles.
const (
	User   Role = "user"   // the HTTP API, except for tokens
	Worker Role = "worker" // the broker, to run jobs
	Usage  Role = "usage"  // the broker, to publish and listen on usage.*
)

// Valid reports whether r is one of the roles.
func (r Role) Valid() bool { return r == User || r == Worker || r == Usage }

// Endpoint says where a server is and how to recognise it.
type Endpoint struct {
	// URLs are alternatives, best first.
	URLs []string `json:"urls"`
	// Pin is that of the last certificate in the server's chain. Without one,
	// the system's roots decide.
	Pin string `json:"pin,omitempty"`
}

// Token is all that its holder needs to reach a server.
type Token struct {
	Role Role `json:"-"`
	Endpoint
	Secret string `json:"secret"`
}

// NewToken returns a token with a fresh secret.
func NewToken(role Role, endpoint Endpoint) Token {
	return Token{Role: role, Endpoint: endpoint, Secret: rand.Text()}
}

// Encode returns the token as one word that is safe in a shell and a header.
func (t Token) Encode() string {
	body, _ := json.Marshal(t) // plain fields cannot fail
	return "sbx_" + string(t.Role) + "_" + base64.RawURLEncoding.EncodeToString(body)
}

var secretPart = lazy.Regexp(`(sbx_(user|worker|usage)_)[\w-]{40,}`)

// Redact takes the secrets out of a text, such as an error about a token in the wrong place.
func Redact(text string) string {
	return secretPart().ReplaceAllString(text, "$1...")
}

// ParseToken is the inverse of Encode, whatever quotes and line breaks pasting has
// added. Its errors never quote the text.
func ParseToken(text string) (Token, error) {
	rest, prefixed := strings.CutPrefix(strings.Trim(strings.Join(strings.Fields(text), ""), `"'`), "sbx_")
	role, encoded, _ := strings.Cut(rest, "_")
	t := Token{Role: Role(role)}
	if !prefixed || !t.Role.Valid() {
		return Token{}, input.WithHint(errors.New("this is not a token of sbx"), "sbx token, run on the server, prints one; it starts with sbx_")
	}
	body, err := base64.RawURLEncoding.DecodeString(encoded)
	if err != nil || json.Unmarshal(body, &t) != nil || t.Secret == "" {
		return Token{}, input.WithHint(errors.New("the token is damaged"), "copy all of it again, as one word")
	}
	return t, nil
}

// Grant is what a server keeps of a token. It does not give the secret away.
type Grant struct {
	// Name may be shared by several tokens, which are revoked together.
	Name      string    `json:"name"`
	Role      Role      `json:"role"`
	CreatedAt time.Time `json:"created_at"`
}

// Digest returns the key under which a secret's grant is kept.
func Digest(secret string) string {
	sum := sha256.Sum256([]byte(secret))
	return hex.EncodeToString(sum[:])
}

var grantName = lazy.Regexp(`^[A-Za-z0-9][A-Za-z0-9@._+-]{0,63}$`)

// CheckName returns the fault in a token's name, if it has one.
func CheckName(name string) error {
	if !grantName().MatchString(name) { // not quoted: it could be a token in the wrong place
		return input.WithHint(errors.New("that is not a name for a token"), "use at most 64 letters, digits and @ . _ + -, as in ada or gpu-1")
	}
	return nil
}

// Loopback reports whether a host name or address stays on this machine.
func Loopback(host string) bool {
	return strings.EqualFold(host, "localhost") || net.ParseIP(host).IsLoopback()
}
