package access

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"reflect"
	"strings"
	"testing"

	"sbx/internal/input"
)

func get[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestATokenSurvivesBeingPasted(t *testing.T) {
	token := NewToken(Worker, Endpoint{URLs: []string{"tls://[::1]:7421"}, Pin: "a-pin_"})
	if got := get(ParseToken(` "` + token.Encode()[:60] + "\r\n  " + token.Encode()[60:] + "\"\r\n")); !reflect.DeepEqual(got, token) {
		t.Errorf("got %+v, want %+v", got, token)
	}
}

func TestABadTokenIsRefusedWithoutBeingQuoted(t *testing.T) {
	whole := NewToken(User, Endpoint{}).Encode()
	body := strings.TrimPrefix(whole, "sbx_user_")
	for text, want := range map[string]string{
		"":                         "this is not a token of sbx",
		body:                       "this is not a token of sbx",
		"sbx_admin_" + body:        "this is not a token of sbx",
		whole[:len(whole)-4]:       "the token is damaged",
		Token{Role: User}.Encode(): "the token is damaged",
	} {
		if _, err := ParseToken(text); err == nil || err.Error() != want || input.HintOf(err) == "" {
			t.Errorf("%q: got %v, want %q with a hint", text, err, want)
		}
	}
}

func TestAPinAcceptsOnlyWhatItsAuthoritySigned(t *testing.T) {
	ours, theirs := get(NewAuthority()), get(NewAuthority())
	good, bad := get(ours.Issue([]string{"sbx.example.com"})).Certificate, get(theirs.Issue([]string{"sbx.example.com"})).Certificate
	if pin := get(Pin(tls.Certificate{Certificate: good})); pin != ours.Pin() {
		t.Errorf("the chain's pin is %q, and the authority's %q", pin, ours.Pin())
	}
	endpoint := Endpoint{URLs: []string{"https://relay.example.com:7420"}, Pin: ours.Pin()}
	for name, c := range map[string]struct {
		chain [][]byte
		want  error
	}{
		"its own, by any address":           {good, nil},
		"another authority's":               {bad, ErrWrongServer},
		"another's, with ours put after it": {append(bad, ours.Certificate), ErrWrongServer},
	} {
		var state tls.ConnectionState
		for _, der := range c.chain {
			state.PeerCertificates = append(state.PeerCertificates, get(x509.ParseCertificate(der)))
		}
		if err := endpoint.TLS().VerifyConnection(state); !errors.Is(err, c.want) {
			t.Errorf("%s: got %v, want %v", name, err, c.want)
		}
	}
}
