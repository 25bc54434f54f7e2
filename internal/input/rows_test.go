package input

import (
	"encoding/binary"
	"encoding/csv"
	"os"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"
)

// readRows saves text under name in the current folder, and returns its rows as JSON.
func readRows(t *testing.T, name, text string) (rows string, warnings []string, err error) {
	t.Helper()
	if err := os.WriteFile(name, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	o := RowOptions{Wanted: []string{"task_id", "text"}, Warn: func(w string) { warnings = append(warnings, w) }}
	for row, err := range Rows("data set", name, o) {
		if err != nil {
			return rows, warnings, err
		}
		rows += asJSON(t, row.Data())
	}
	return rows, warnings, nil
}

func TestRowsAsPeopleSaveThem(t *testing.T) {
	t.Chdir(t.TempDir())
	const (
		want     = `{"task_id":"007","text":"a, \"b\"\nc"}{"task_id":"8","text":"print(\"é\")"}`
		one, two = `{"task_id":"007","text":"a, \"b\"\nc"}`, `{"task_id":"8","text":"print(\"é\")"}`
		header   = "task_id|text\n"
		body     = "007|\"a, \"\"b\"\"\nc\"\n8|print(\"é\")\n"
	)
	with := func(separator, text string) string { return strings.ReplaceAll(text, "|", separator) }
	for _, c := range []struct{ name, text, warning string }{
		{"clean.jsonl", one + "\n" + two + "\n", ""},
		{"blank-lines.jsonl", "\n" + one + "\r\n  \r\n" + two, ""},
		{"joined.jsonl", "\ufeff" + one + "\n\ufeff" + two, ""},
		{"list.jsonl", "[" + one + "," + two + "]", ""},
		{"list.json", "[\n  " + one + ",\n  " + two + "\n]\n", ""},
		{"lines.json", one + "\n" + two, ""},
		{"UPPER.JSONL.GZ", gzipped(one + "\n" + two), ""},
		{"clean.csv", with(",", header+body), ""},
		{"clean.tsv", with("\t", header+body), ""},
		{"semicolons.csv", with(";", header+body), ""},
		{"pipes.csv", header + body, ""},
		{"sep-line.csv", with(":", "sep=|\n"+header+body), ""},
		{"padded.csv", with(", ", header+body), ""},
		{"unicode-text.csv", wide(binary.LittleEndian, "\ufeff"+strings.ReplaceAll(with("\t", header+body), "\n", "\r\n")), ""},
		{"blank-rows.csv", with(",", "\n|\n"+header+" | \n"+body+"|\n\n"), ""},
		{"header-case.csv", with(",", " Task ID |TEXT\n"+body), ""},
		{"unnamed-column.csv", with(",", "task_id|text|\n"+body), ""},
		{"title.csv", with(";", "Results, May|\n\n"+header+body), "title.csv: line 3 is taken as the header, and the text above it is skipped"},
		{"joined.csv", with(",", "\ufeff"+header+body+"\ufeff"+header), "joined.csv: rows that repeat the header are skipped"},
		{"twice.csv", with(",", header+body+header), "twice.csv: rows that repeat the header are skipped"},
	} {
		got, warnings, err := readRows(t, c.name, c.text)
		if err != nil || got != want || strings.Join(warnings, "\n") != c.warning {
			t.Errorf("%s: got %s, %q, %v", c.name, got, warnings, err)
		}
	}
}

func TestCellsStayAsWritten(t *testing.T) {
	t.Chdir(t.TempDir())
	for _, c := range []struct{ text, want, warning string }{
		{"text\na;b\n c \n", `{"text":"a;b"}{"text":" c "}`, ""},
		{"task_id,text\n1\n2,\n", `{"task_id":"1"}{"task_id":"2","text":""}`, ""},
		{"a;b\n1,5;2\n", `{"a":"1,5","b":"2"}`, ""},
		{"a,b\nTotal,2\n", `{"a":"Total","b":"2"}`, "f.csv, line 2: this looks like a spreadsheet's total, but is read as a row like any other"},
		{"Text,,\nid,text,n\n1,a,2\n", `{"id":"1","n":"2","text":"a"}`, "f.csv: line 2 is taken as the header, and the text above it is skipped"},
		{"Text\nid;text\n1;a\n", `{"id":"1","text":"a"}`, "f.csv: line 2 is taken as the header, and the text above it is skipped"},
		{"Results;\na;b\n1;2\n", `{"a":"1","b":"2"}`, "f.csv: line 2 is taken as the header, and the text above it is skipped"},
		{"text,\na,b\n", `{"text":"a"}`, "f.csv: column 2 has no name, so its cells are skipped"},
		{",text\n0,a\n", `{"text":"a"}`, ""},
		{",a\n0,b\n", `{"a":"b"}`, ""},
		{"", "", ""},
	} {
		got, warnings, err := readRows(t, "f.csv", c.text)
		if err != nil || got != c.want || strings.Join(warnings, "\n") != c.warning {
			t.Errorf("%q: got %s, %q, %v", c.text, got, warnings, err)
		}
	}
}

func TestRowErrors(t *testing.T) {
	t.Chdir(t.TempDir())
	for _, c := range []struct{ name, text, want string }{
		{"f.csv", "a,b\n" + strings.Repeat(",", 100_000), "f.csv, line 2: the row has more than 100000 cells"},
		{"f.xlsx", "", "f.xlsx: the name does not say what format the rows have"},
		{"f.csv", "a,b\n1,2\n1,2,3\n", "f.csv, line 3: the row has 3 cells, but the header has 2"},
		{"f.csv", "a,b\n1,\"x\n2,y\n", "f.csv, line 2: a quote opens in this row and never closes"},
		{"f.csv", "a,b\n1,\"x\" y\n", "f.csv, line 2: text follows the closing quote of a cell"},
		{"f.csv", "a,a\n1,2\n", `f.csv, line 1: columns 1 and 2 are both named "a"`},
		{"f.csv", "a,b\n1,2\n3,caf\xe9\n", "f.csv, line 3: byte 0xE9 is not UTF-8 text"},
		{"f.csv", "a,caf\xe9\n", "f.csv, line 1: byte 0xE9 is not UTF-8 text"},
		{"f.jsonl", "{}\n\xe9\n", "f.jsonl, line 2: byte 0xE9 is not UTF-8 text"},
		{"f.jsonl", "{}\n{\"a\": 1\n{}\n", "JSON parse error: f.jsonl, line 2: expected ',' or '}', got '{' on line 3"},
		{"f.jsonl", "{}\n{\"a\": \"cut", "JSON parse error: f.jsonl, line 2: the file ends inside the value that starts here"},
		{"f.jsonl", "{}\n7\n", "f.jsonl, line 2: a row must be an object, got 7"},
		{"f.jsonl.gz", strings.TrimSuffix(gzipped("{}\n"), "\x00"), "f.jsonl.gz: damaged gzip data: unexpected EOF"},
		{"f.json", "[{},\n{}", "JSON parse error: f.json, line 2: the file ends inside the value that starts here"},
		{"f.json", "[{}]\n[{}]", "f.json, line 2: more text follows the list of rows"},
	} {
		_, _, err := readRows(t, c.name, c.text)
		if err == nil || err.Error() != c.want || HintOf(err) == "" {
			t.Errorf("%q:\n got %v (%s)\nwant %s", c.text, err, HintOf(err), c.want)
		}
	}
}

// FuzzRecords checks that what encoding/csv writes is read back unchanged.
func FuzzRecords(f *testing.F) {
	f.Add("a,b", "say \"hi\"\n")
	f.Add(`"`, " ")
	f.Fuzz(func(t *testing.T, a, b string) {
		if !utf8.ValidString(a) || !utf8.ValidString(b) || strings.ContainsAny(a+b, "\r\x00") {
			return
		}
		want := []string{"first", a, b}
		var text strings.Builder
		if err := csv.NewWriter(&text).WriteAll([][]string{want}); err != nil {
			t.Fatal(err)
		}
		r := recordReader{in: decode("f", strings.NewReader(text.String())), separator: ','}
		if got, err := r.next(); err != nil || !slices.Equal(got, want) {
			t.Errorf("got %q, %v, want %q", got, err, want)
		}
	})
}
