package meter

import (
	"strings"
	"testing"
)

func TestAKeyIsCoveredWhereverAStreamIsCut(t *testing.T) {
	const key = "sk-sk/secret="
	text := `sk-` + key + key + ` "sk-sk\/secret=" sk-sk/sec`
	want := `sk-` + strings.Repeat("*", 2*len(key)) + ` "` + strings.Repeat("*", len(key)+1) + `" sk-sk/sec`
	for first := range len(text) {
		for second := first; second < len(text); second++ {
			var out strings.Builder
			h := newHider(&out, key)
			for _, part := range []string{text[:first], text[first:second], text[second:]} {
				_, _ = h.Write([]byte(part))
			}
			if h.flush(); out.String() != want {
				t.Fatalf("cut at %d and %d: %s", first, second, out.String())
			}
		}
	}
}

func TestAWholeEventIsNotHeldBack(t *testing.T) {
	var out strings.Builder
	const event = "data: sk-\n\n"
	if _, _ = newHider(&out, "sk-long-secret").Write([]byte(event)); out.String() != event {
		t.Errorf("got %q", out.String())
	}
}
