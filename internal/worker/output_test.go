package worker

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
)

func TestCaptureAndMatcherIgnoreHowOutputIsSplit(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	letters := func(n int) string {
		b := make([]byte, n)
		for i := range b {
			b[i] = "ab"[r.IntN(2)]
		}
		return string(b)
	}
	for range 5000 {
		text, wanted, limit := letters(r.IntN(60)), letters(r.IntN(8)), 1+r.IntN(40)
		var live bytes.Buffer
		c, m := newCapture(int64(limit), &live), newMatcher(wanted)
		for rest := text; rest != ""; {
			n := 1 + r.IntN(min(len(rest), 12))
			_, _ = c.Write([]byte(rest[:n]))
			_, _ = m.Write([]byte(rest[:n]))
			rest = rest[n:]
		}
		want := text
		if over := len(text) - limit; over > 0 {
			want = fmt.Sprintf("%s\n[... %d bytes omitted ...]\n%s", text[:(limit+1)/2], over, text[len(text)-limit/2:])
		}
		if c.String() != want || live.String() != text[:min(len(text), (limit+1)/2)] {
			t.Fatalf("%q under %d: kept %q, live %q", text, limit, c.String(), live.String())
		}
		if m.found != strings.Contains(text, wanted) {
			t.Fatalf("%q in %q: %v", wanted, text, m.found)
		}
	}
}
