package meter

import (
	"bytes"
	"io"
	"strings"
)

// shortestSecret keeps a stand-in such as "EMPTY" or "ollama" from spoiling a model's words.
const shortestSecret = 8

// spellings returns those of a key as it is, and in JSON that escapes more than it must.
func spellings(key string) (all [][]byte) {
	if len(key) < shortestSecret {
		return nil
	}
	for _, text := range []string{strings.ReplaceAll(key, "/", `\/`), strings.ReplaceAll(key, "=", `\u003d`)} {
		if text != key {
			all = append(all, []byte(text))
		}
	}
	return append(all, []byte(key))
}

// hide covers a key wherever a provider has echoed it.
func hide(text, key string) string {
	var out strings.Builder
	h := newHider(&out, key)
	_, _ = h.Write([]byte(text)) // a builder cannot fail
	h.flush()
	return out.String()
}

// A hider is hide for a stream. It holds back only an end that could be the start of the key.
type hider struct {
	w       io.Writer
	secrets [][]byte
	held    []byte
}

func newHider(w io.Writer, key string) *hider { return &hider{w: w, secrets: spellings(key)} }

func (h *hider) Write(p []byte) (int, error) {
	text, keep := append(h.held, p...), 0 //nolint:gocritic // held is set anew below
	for _, secret := range h.secrets {
		if bytes.Contains(text, secret) {
			text = bytes.ReplaceAll(text, secret, bytes.Repeat([]byte("*"), len(secret)))
		}
	}
	for _, secret := range h.secrets {
		for n := min(len(secret)-1, len(text)); n > keep; n-- {
			if bytes.HasSuffix(text, secret[:n]) {
				keep = n
			}
		}
	}
	var err error
	if ready := text[:len(text)-keep]; len(ready) > 0 {
		_, err = h.w.Write(ready)
	}
	h.held = text[:copy(text, text[len(text)-keep:])]
	return len(p), err
}

func (h *hider) flush() {
	if len(h.held) > 0 {
		_, _ = h.w.Write(h.held) // the client may have gone
	}
}
