package access

import (
	"reflect"
	"strings"
	"testing"

	"sbx/internal/input"
)

// FuzzToken checks that a token survives being written again and pasted, and that its
// secret is in no error and no redacted text.
func FuzzToken(f *testing.F) {
	whole := Token{Role: Worker, Endpoint: Endpoint{URLs: []string{"tls://a:1"}, Pin: "pin"}, Secret: "SECRET"}.Encode()
	for _, text := range []string{whole, "'" + whole[:20] + "\n" + whole[20:] + "'", whole[:len(whole)-5], "sbx_user_bnVsbA", "sbx_root_e30", ""} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		token, err := ParseToken(text)
		if err != nil {
			if input.HintOf(err) == "" || len(text) > 70 && strings.Contains(err.Error()+input.HintOf(err), text) || token.Secret != "" {
				t.Errorf("got %+v and %v", token, err)
			}
			return
		}
		if !token.Role.Valid() || token.Secret == "" {
			t.Errorf("got %+v", token)
		}
		word := token.Encode()
		if again, err := ParseToken(` "` + word[:9] + "\r\n" + word[9:] + `"`); err != nil || !reflect.DeepEqual(again, token) {
			t.Errorf("%+v became %+v: %v", token, again, err)
		}
		issued := Token{Role: token.Role, Endpoint: token.Endpoint, Secret: NewPass("").secret}.Encode()
		if got, want := Redact("not "+issued+"."), "not sbx_"+string(token.Role)+"_...."; got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	})
}
