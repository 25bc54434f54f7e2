package worker

import (
	"encoding/json"
	"errors"
	"maps"
	"math"
	"testing"
	"testing/fstest"

	"sbx/internal/input"
)

// FuzzScore checks that any score file gives numbers that a result can hold and that read
// back the same, or else a short error.
func FuzzScore(f *testing.F) {
	for _, text := range []string{
		"0.5\n", "\uFEFF1", "-Infinity", "+nan", "1e999", "0x10", "", `{"score": 1, "style": NaN}`, `{"a": 1e15, "b": 1e15}`, `{"reward": -inf}`, `{"a": "1"}`, `{}`,
	} {
		f.Add([]byte(text))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		score, named, err := readScore(fstest.MapFS{"score": {Data: text}}, "score")
		written, unwritable := json.Marshal(named)
		if unwritable != nil || !(math.Abs(score) <= largestScore) || len(named) > mostScores {
			t.Fatalf("got %v and %v", score, named)
		}
		if err != nil {
			if score != 0 || len(err.Error()) > 2000 || !errors.Is(err, errNoNumber) && (!errors.Is(err, errBadScore) || input.HintOf(err) == "") {
				t.Errorf("got %v and %v", score, err)
			}
		} else if _, again, err := parseScore(written); len(named) > 0 && (err != nil || !maps.Equal(again, named)) {
			t.Errorf("%v became %v: %v", named, again, err)
		}
	})
}
