package input

import (
	"testing"
)

func TestParseSeconds(t *testing.T) {
	for text, want := range map[string]float64{
		"120": 120, "1.5": 1.5, "5m": 300, "5 M": 300, "1h30m": 5400, "250ms": 0.25, ".inf": 1e9,
		"0": 0, "-1": 0, "1e10": 0, "NaN": 0, "": 0, "1,5": 0,
	} {
		if got, err := ParseSeconds(text); got != want || (HintOf(err) == "") != (want > 0) {
			t.Errorf("%q: got %v, %v", text, got, err)
		}
	}
}
