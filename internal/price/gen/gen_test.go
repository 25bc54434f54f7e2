package main

import (
	"encoding/json"
	"strings"
	"testing"

	"sbx/internal/price/table"
)

func TestALookAheadKeepsItsMeaning(t *testing.T) {
	var r table.Rule
	if err := addPattern(&r, `^(?![^/]+/|.*-tts(?:$|-))(?:a|b)x`); err != nil {
		t.Fatal(err)
	}
	for text, want := range map[string]bool{"ax": true, "bx-ttsy": true, "cx": false, "ax/y": false, "bx-tts": false} {
		if r.Matches(text) != want {
			t.Errorf("%s: want %t", text, want)
		}
	}
}

func TestWhatIsNotUnderstoodStopsTheGenerator(t *testing.T) {
	for text, want := range map[string]string{
		`{"match": {"or": [{"sounds_like": "a"}]}, "prices": {}}`:   "unknown rule sounds_like",
		`{"match": {"regex": "a+(?!b)"}, "prices": {}}`:             "error parsing regexp",
		`{"prices": [{"constraint": {"weekday": "monday"}}]}`:       "unknown constraint weekday",
		`{"prices": [{"constraint": {"end_time": "01:00+08:00"}}]}`: "unknown constraint end_time",
	} {
		var m model
		if err := json.Unmarshal([]byte(text), &m); err != nil {
			t.Fatal(err)
		}
		if _, err := m.convert(""); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", text, err, want)
		}
	}
}
