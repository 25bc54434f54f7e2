package input

import (
	"errors"
	"io"
	"strings"
	"testing"
	"unicode/utf8"
)

func wantExplained(t *testing.T, err error) {
	t.Helper()
	if HintOf(err) == "" || strings.Contains(err.Error(), "\n") || !strings.Contains(err.Error(), "f.") {
		t.Errorf("want one line with the file's name, and a hint, got %v", err)
	}
}

// FuzzYAML checks that any bytes are refused with a hint, or give a document that
// is the same when it is read again as JSON.
func FuzzYAML(f *testing.F) {
	for _, seed := range []string{"a: &x {p: 007, q: [1.50, ~]}\nb: {<<: *x, q: 'é'}", "- |\n  a\n- ? b\n  : c", "a:\n\tb", "---\n...\n", "\xff\xfea\x00", gzipped("a: 1")} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		v, err := Parse("file", "f.yaml", strings.NewReader(text))
		if err != nil {
			wantExplained(t, err)
			return
		}
		want := asJSON(t, v.Data())
		again, err := Parse("file", "f.json", strings.NewReader("["+want+"]"))
		if err != nil {
			t.Fatal(err)
		}
		if got := asJSON(t, again.Items[0].Data()); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	})
}

// FuzzRows checks that any bytes give rows of text, in order and with distinct
// fields, until their end or an error with a hint.
func FuzzRows(f *testing.F) {
	for _, seed := range []string{"T,,\nid,Text,\n1,\"a\"\"\",x\n", "sep=;\na; b\r\n1; 2", "[{\"id\": NaN},\n{}]", "{}\n\ufeff{\"a\": [", gzipped("id\n1")} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		for _, name := range []string{"f.csv", "f.tsv", "f.jsonl"} {
			next, err := rowReader(name, strings.NewReader(text), RowOptions{Wanted: []string{"id", "text"}, Optional: []string{"ID"}})
			for line := 1; err == nil; {
				var row *Value
				if row, err = next(); err != nil {
					break
				}
				if row.Line < line || row.distinct() != nil {
					t.Errorf("%s: after line %d comes %s on line %d", name, line, asJSON(t, row.Data()), row.Line)
				}
				for _, field := range row.Items {
					if !utf8.ValidString(field.Key) || !utf8.ValidString(field.Text) {
						t.Errorf("%s: got %q: %q", name, field.Key, field.Text)
					}
				}
				line = row.Line
			}
			if !errors.Is(err, io.EOF) {
				wantExplained(t, err)
			}
		}
	})
}
