package api

import (
	"encoding/json"
	"io"
	"strings"
	"testing"
	"testing/iotest"

	"sbx/internal/input"
)

func TestJSONIsTakenUpToEachLimitAndNoFurther(t *testing.T) {
	const size = 4 << 20
	for words, c := range map[string]struct {
		limit int
		make  func(n int) string
	}{
		"larger than 4096 KiB":      {size, func(n int) string { return `"` + strings.Repeat("[", n-2) + `"` }},
		"nested more than 200 deep": {200, func(n int) string { return strings.Repeat("[", n) + strings.Repeat("]", n) }},
		"more than 1000000 values":  {1_000_000, func(n int) string { return "[" + strings.Repeat("0,", n-1) + "0]" }},
	} {
		if got, err := io.ReadAll(BoundJSON(strings.NewReader(c.make(c.limit)), size)); err != nil || string(got) != c.make(c.limit) {
			t.Errorf("%s: at the limit, got %d bytes and %v", words, len(got), err)
		}
		_, err := io.ReadAll(BoundJSON(strings.NewReader(c.make(c.limit+1)), size))
		if err == nil || !strings.Contains(err.Error(), words) || input.HintOf(err) == "" {
			t.Errorf("%s: past the limit, got %v", words, err)
		}
	}
}

// FuzzBoundJSON checks that depth is counted as a decoder does, whatever strings hold and
// whatever follows the value.
func FuzzBoundJSON(f *testing.F) {
	for _, text := range []string{`1`, `[[]]`, `[[[]]]`, `{"a":"[[[\"[[","b\\":[]}`, `["]]]",[["\\"]]]`} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if !json.Valid([]byte(text)) {
			return
		}
		depth, most := 0, 0
		decoder := json.NewDecoder(strings.NewReader(text))
		decoder.UseNumber()
		for token, err := decoder.Token(); err == nil; token, err = decoder.Token() {
			switch token {
			case json.Delim('['), json.Delim('{'):
				depth++
			case json.Delim(']'), json.Delim('}'):
				depth--
			}
			most = max(most, depth)
		}
		whole := strings.Repeat("[", deepest-2) + text + strings.Repeat("]", deepest-2) + strings.Repeat("{", 2*deepest)
		got, err := io.ReadAll(BoundJSON(iotest.OneByteReader(strings.NewReader(whole)), int64(len(whole))))
		if (err != nil) != (most > 2) || err == nil && string(got) != whole {
			t.Errorf("at a depth of %d, got %d of %d bytes and %v", deepest-2+most, len(got), len(whole), err)
		}
	})
}
