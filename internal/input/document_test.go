package input

import (
	"bytes"
	"compress/gzip"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"
	"testing/iotest"
	"unicode/utf16"
)

func wide(order binary.AppendByteOrder, text string) string {
	var b []byte
	for _, unit := range utf16.Encode([]rune(text)) {
		b = order.AppendUint16(b, unit)
	}
	return string(b)
}

func gzipped(text string) string {
	var b bytes.Buffer
	w := gzip.NewWriter(&b)
	_, _ = w.Write([]byte(text))
	_ = w.Close()
	return b.String()
}

func asJSON(t testing.TB, v any) string {
	t.Helper()
	text, err := json.Marshal(v)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func TestTextIsTheSameHoweverItWasSaved(t *testing.T) {
	const clean = "name: café 😀\nnext: 1\n"
	crlf := strings.ReplaceAll(clean, "\n", "\r\n")
	for name, saved := range map[string]string{
		"clean":          clean,
		"BOM":            "\ufeff" + clean,
		"two BOMs":       "\ufeff\ufeff" + clean,
		"CRLF":           crlf,
		"CRCRLF":         strings.ReplaceAll(clean, "\n", "\r\r\n"),
		"CR":             strings.ReplaceAll(clean, "\n", "\r"),
		"Ctrl-Z":         crlf + "\x1a",
		"UTF-16LE":       wide(binary.LittleEndian, "\ufeff"+crlf),
		"UTF-16BE":       wide(binary.BigEndian, "\ufeff"+crlf),
		"gzip":           gzipped(clean),
		"gzip of UTF-16": gzipped(wide(binary.LittleEndian, "\ufeff"+crlf)),
	} {
		got, err := ReadText("file", "f", iotest.OneByteReader(strings.NewReader(saved)))
		if err != nil || string(got) != clean {
			t.Errorf("%s: got %q, %v", name, got, err)
		}
	}
}

func TestLongTextSurvivesBufferBoundaries(t *testing.T) {
	got, err := ReadText("file", "f", strings.NewReader(strings.Repeat("é😀\r\nab\rc", 50_000)))
	if err != nil || string(got) != strings.Repeat("é😀\nab\rc", 50_000) {
		t.Errorf("got %d bytes, %v", len(got), err)
	}
}

func TestParse(t *testing.T) {
	for _, c := range []struct{ file, text, want string }{
		{"f.yaml", "", `null`},
		{"f.json", " \n", `null`},
		{"f.yaml", "# nothing\n---\n", `null`},
		{"f.yaml", "---\na: 1\n---\n", `{"a":1}`},
		{"f.yaml", "a: [007, 1.50, 12345678901234567890, 2024-01-02, no, True, ~]", `{"a":["007",1.50,12345678901234567890,"2024-01-02","no",true,null]}`},
		{"f.yaml", "a: &x {p: 1, q: 2}\nb: {<<: *x, q: 3}", `{"a":{"p":1,"q":2},"b":{"p":1,"q":3}}`},
		{"f.yaml", "<<: [{a: 1}, {a: 2, b: 2}]", `{"a":1,"b":2}`},
		{"f.yaml", "{a: b}", `{"a":"b"}`},
		{"f.yaml", "{\n\t\"a\": \"\\ud83d\\ude00\\/\\\\\"\n}", `{"a":"😀/\\"}`},
		{"f.json", `{"a": [NaN, -1.0e3, null, false, {}, []]}`, `{"a":["NaN",-1.0e3,null,false,{},[]]}`},
		{"f.json", "a: 1", `{"a":1}`},
		{"f.yaml", `["“a”", “a” b, it’s]`, `["“a”","“a” b","it’s"]`},
	} {
		v, err := Parse("file", c.file, strings.NewReader(c.text))
		if err != nil {
			t.Errorf("%q: %v", c.text, err)
		} else if got := asJSON(t, v.Data()); got != c.want {
			t.Errorf("%q: got %s, want %s", c.text, got, c.want)
		}
	}
}

func TestParseErrors(t *testing.T) {
	bomb := "a0: &a0 [x, x, x, x, x, x, x, x, x, x]"
	for i := 1; i < 10; i++ {
		bomb += fmt.Sprintf(", a%d: &a%[1]d [%s]", i, strings.Repeat(fmt.Sprintf("*a%d, ", i-1), 10))
	}
	const yaml, json = "YAML parse error: f.yaml", "JSON parse error: f.json"
	for _, c := range []struct{ file, text, want, hint string }{
		{"f.yaml", "a: 1\nb: caf\xe9", "cannot read file: f.yaml, line 2: byte 0xE9 is not UTF-8 text", "UTF-8"},
		{"f.yaml", "PK\x03\x04\x14\x00", "cannot read file: f.yaml, line 1: the file has a NUL byte, so it is binary, UTF-32, or UTF-16 with no byte-order mark", "export"},
		{"f.yaml", wide(binary.LittleEndian, "a: 1"), "cannot read file: f.yaml, line 1: the file has a NUL byte, so it is binary, UTF-32, or UTF-16 with no byte-order mark", "UTF-8"},
		{"f.yaml", "a: [“rm”]", yaml + `, line 1: a.0: "“rm”" is in curly quotes, which YAML keeps as text`, "straight"},
		{"f.yaml", "a:\n- b:\u00a01\n  c: 2", yaml + ", line 2: mapping values are not allowed in this context", "non-breaking"},
		{"f.yaml", gzipped("a: 1\n")[:15], "cannot read file: f.yaml: damaged gzip data: unexpected EOF", "again"},
		{"f.yaml", "```yaml\na: 1\n```", "cannot read file: f.yaml, line 1: the file starts with a Markdown code fence", "remove"},
		{"f.yaml", "a:\n  b: 1\n  b: 2", yaml + ", line 3: a.b: duplicate key, first given on line 2", "keep one"},
		{"f.yaml", "a: 1\n---\nb: 2", yaml + ", line 2: a second document starts here", "---"},
		{"f.yaml", "a: 1\nb: [1, 2\n", yaml + ", line 2: did not find expected ',' or ']'", "brackets"},
		{"f.yaml", "a: 1\nb: c: d\n", yaml + ", line 2: mapping values are not allowed in this context", "quotes"},
		{"f.yaml", "a:\n  b: 1\n c: 2\n", yaml + ", line 3: did not find expected key", "indentation"},
		{"f.yaml", "a: 1\nb:\n\tc: 1", yaml + ", line 3: a tab is used to indent", "spaces"},
		{"f.yaml", "a:\u00a01\nb: 2", yaml + ", line 1: mapping values are not allowed in this context", "non-breaking"},
		{"f.yaml", "a: 1\nb: *nope", yaml + ", line 2: unknown anchor 'nope' referenced", "quotes"},
		{"f.yaml", "a: 1\nb: *.example.com", yaml + ", line 2: did not find expected alphabetic or numeric character", "*.example.com"},
		{"f.yaml", "a: 1\nb: \x1b[0m", yaml + ", line 2: control characters are not allowed", "escape"},
		{"f.yaml", `a: "C:\data"`, yaml + ", line 1: found unknown escape character", "backslash"},
		{"f.yaml", "a: 1\nb: {{.x}}", yaml + ", line 2: b: a key must be text, not a list or a mapping", "{{"},
		{"f.yaml", "a: !include x", yaml + ", line 1: a: the tag !include is not supported", "quotes"},
		{"f.yaml", "a: &a [*a]", yaml + ", line 1: nested more than 200 levels deep", "alias"},
		{"f.yaml", "{" + bomb + "}", yaml + ", line 1: aliases expand to more than 2000000 values or 256 MiB", "aliases"},
		{"f.yaml", "a: [" + strings.Repeat("1,", maxYAMLMarks) + "]", yaml + ": is larger than the limit of 1000000 lines and list items", ".jsonl"},
		{"f.json", "{\n\"a\": 1,\n}", json + ", line 3: expected a key in double quotes, got '}'", "no comma"},
		{"f.json", "// note\n{}", json + ", line 1: expected a value, got '/'", "no comments"},
		{"f.json", `{"a": True}`, json + `, line 1: expected a value, got "True"`, "lower case"},
		{"f.json", "{\"a\": \"x\ny\"}", json + ", line 1: the line ends inside a string", `\n`},
		{"f.json", `{"a": "C:\data"}`, json + ", line 1: invalid character 'd' in string escape code", "backslash"},
		{"f.json", "{\"a\": 1,\n\"a\": 2}", json + ", line 2: a: duplicate key, first given on line 1", "keep one"},
		{"f.json", "{\"a\":\n[1", json + ", line 1: the file ends inside the value that starts here", "closed"},
		{"f.json", "{}\n{}", json + ", line 2: more text follows the end of the document", ".jsonl"},
		{"f.json", strings.Repeat("[", 1000), json + ", line 1: the value that starts here is over the limit of 64 MiB, 2000000 values or 200 levels", "upload"},
	} {
		_, err := Parse("file", c.file, strings.NewReader(c.text))
		if err == nil || err.Error() != c.want || !strings.Contains(HintOf(err), c.hint) {
			t.Errorf("%.40q:\n got %v (%s)\nwant %s (%s)", c.text, err, HintOf(err), c.want, c.hint)
		}
	}
}

func TestGzipBombIsRefused(t *testing.T) {
	bomb := strings.Repeat(gzipped(strings.Repeat("a", 4<<20)), 1000)
	n, err := io.Copy(io.Discard, decode("f.gz", strings.NewReader(bomb)))
	if err == nil || err.Error() != "f.gz: unpacks to more than 500 times its size" || n < 64<<20 || n > 64<<20+sniffBytes {
		t.Errorf("read %d bytes, then %v", n, err)
	}
}

func TestWholeNumbers(t *testing.T) {
	for text, want := range map[string]string{
		"256": "256", "+256": "256", "256.0": "256", "100_000": "100000", "1e3": "1000", "010": "10", "-1": "-1",
		"256.5": `must be a whole number, got "256.5"`,
		"1,000": `must be a whole number, got "1,000"`,
		"512MB": `must be a whole number, got "512MB"`,
		"true":  `must be a whole number, got "true"`,
		".nan":  `must be a whole number, got ".nan"`,
		"1e16":  `"1e16" is too large`,
		"2.000": "2.000 could mean 2 or 2000",
	} {
		n, err := (&Value{Kind: String, Text: text}).Int()
		got := fmt.Sprint(n)
		if err != nil {
			got = err.Error()
		}
		if got != want {
			t.Errorf("%q: got %s, want %s", text, got, want)
		}
	}
}

func TestNearest(t *testing.T) {
	known := []string{"max_memory_mb", "max_cpu_seconds", "max_cpus", "max_tokens", "timeout_seconds", "reserve_memory_mb"}
	for word, want := range map[string]string{
		"max_memory": "max_memory_mb", "memory": "max_memory_mb", "maxMemoryMb": "max_memory_mb",
		"timeout": "timeout_seconds", "max_cpu": "max_cpus", "max-toknes": "max_tokens",
	} {
		if got := Nearest(word, known); got != want {
			t.Errorf("%s: got %s, want %s", word, got, want)
		}
	}
}

func TestHintsSurviveWrapping(t *testing.T) {
	cause := errors.New("two\nlines")
	err := fmt.Errorf("outer: %w", &Error{File: "f", Line: 3, Row: 2, Msg: "key", Err: WithHint(cause, "inner")})
	if got, want := err.Error(), `outer: f, row 2 (line 3): key: two\nlines`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	if HintOf(err) != "inner" || HintOf(WithHint(err, "")) != "inner" || HintOf(WithHint(err, "outer")) != "outer" {
		t.Error("the outermost hint must win")
	}
	if !errors.Is(err, cause) || HintOf(cause) != "" || WithHint(nil, "hint") != nil {
		t.Error("the cause must stay visible, and nothing must be invented")
	}
}

// FuzzJSON holds the parser to encoding/json wherever both accept a text.
func FuzzJSON(f *testing.F) {
	for _, seed := range []string{`{"a":[1,2.50,"\u00e9\\",null,true]}`, `"x"`, `[[],{}]`, `{"a":1,}`, `-`} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		clean, err := ReadText("file", "f", strings.NewReader(text))
		if err != nil {
			return
		}
		v, err := parseJSON("f", decode("f", bytes.NewReader(clean)))
		var want any
		decoder := json.NewDecoder(bytes.NewReader(clean))
		decoder.UseNumber()
		switch {
		case !json.Valid(clean) || decoder.Decode(&want) != nil:
			if err != nil && HintOf(err) == "" {
				t.Errorf("no hint for %v", err)
			}
		case err == nil && asJSON(t, v.Data()) != asJSON(t, want):
			t.Errorf("got %s, want %s", asJSON(t, v.Data()), asJSON(t, want))
		case err != nil && !strings.Contains(err.Error(), "duplicate key") && !strings.Contains(err.Error(), "over the limit"):
			t.Errorf("valid JSON was refused: %v", err)
		}
	})
}
