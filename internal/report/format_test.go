package report

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/csv"
	"encoding/json"
	"encoding/xml"
	"errors"
	"io"
	"maps"
	"slices"
	"strings"
	"testing"

	"golang.org/x/net/html"

	"sbx/internal/records"
	"sbx/jobs"
)

func csvOf(t *testing.T, d Document) [][]string {
	t.Helper()
	rows, err := csv.NewReader(strings.NewReader(written(t, d, CSV))).ReadAll()
	must(t, err)
	return rows
}

// columns returns those of a CSV that have the names, without the header.
func columns(rows [][]string, names ...string) (cells [][]string) {
	for _, row := range rows[1:] {
		var picked []string
		for _, name := range names {
			picked = append(picked, row[slices.Index(rows[0], name)])
		}
		cells = append(cells, picked)
	}
	return cells
}

func TestCSV(t *testing.T) {
	a, b := runOf("a", "pf ee kp").labelled("x x x x - -"), runOf("b", "ff pp")
	equal(t, "tasks", columns(csvOf(t, a.report(t, Options{})), "task", "unscored", "mean_score", "pass_at_2", "killed", "cost_usd", "partial_report"),
		"[[t0 0 0.5 1 0 0.02 true] [t1 2   0 0.02 true] [t2 0 0.5 1 1 0.02 true]]")
	equal(t, "groups", columns(csvOf(t, a.report(t, Options{By: "set"})), "scope", "value", "results", "error"), "[[all  6 2] [group x 4 2] [no_label  2 0]]")
	c, err := compare(a.source(), b.source(), Options{})
	must(t, err)
	equal(t, "pairs", columns(csvOf(t, c), "task", "outcome", "change"), "[[t0 worse -0.5] [t1 unscored ] [t2 only_in_a ]]")
	equal(t, "rows with no result yet", len(csvOf(t, runOf("a", "").awaiting(1).report(t, Options{}))), "1")
}

type suite struct {
	Tests    int `xml:"tests,attr"`
	Failures int `xml:"failures,attr"`
	Errors   int `xml:"errors,attr"`
	Skipped  int `xml:"skipped,attr"`
	Cases    []struct {
		Name    string                       `xml:"name,attr"`
		Details []struct{ XMLName xml.Name } `xml:",any"`
	} `xml:"testsuite>testcase"`
}

func suiteOf(t *testing.T, r *Report) (s suite) {
	t.Helper()
	must(t, xml.Unmarshal([]byte(written(t, r, JUnit)), &s))
	return s
}

func TestJUnitListsTheResultsThatWereCounted(t *testing.T) {
	batch := runOf("a", "pf k e s p")
	all := batch.results
	batch.results = slices.Delete(slices.Clone(all), 2, 3)
	r := batch.report(t, Options{})
	batch.results = all // one more has ended meanwhile
	equal(t, "suite", suiteOf(t, r), "{6 1 2 1 [{t0 []} {t0 sample 1 [{{ failure}}]} {t2 [{{ error}}]} {t3 [{{ skipped}}]} {t4 []} {(jobs with no result yet) [{{ error}}]}]}")

	records.Decide(all[3], jobs.Completed, "")
	if err := r.Write(io.Discard, JUnit); err == nil || !strings.Contains(err.Error(), "was retried") {
		t.Errorf("after a retry: got %v", err)
	}
}

// eachDocument visits the reports on a batch and its comparisons with another, grouped and not.
func eachDocument(t *testing.T, a, b *run, by string, visit func(Document, Format)) {
	t.Helper()
	for _, o := range []Options{{}, {By: by}} {
		for _, sources := range [][]Source{{a.source()}, {a.source(), b.source()}} {
			made, err := Make(o, sources...)
			must(t, err)
			for format := range mediaTypes {
				if format != JUnit || len(sources) == 1 {
					visit(made, format)
				}
			}
		}
	}
}

func TestNoFormulaFollowsASemicolon(t *testing.T) {
	equal(t, "the cell", inert(`x;=1+1; "@a;b-c`), `x;'=1+1;' "@a;b-c`)
}

func TestTextStaysText(t *testing.T) {
	const markup = `<script>alert(1)</script><img src=x onerror="alert(1)">]]>`
	for _, start := range []string{"=", "+", "-", "@", " =", "\t=", "\r=", "＝"} {
		text := start + "1\x1b[2J\x00\u009b\u202e\n" + markup
		a, b := runOf("a", "ff ee"), runOf("b", "pp pp")
		for _, batch := range []*run{a, b} {
			batch.batch.Name = text
			for i, r := range batch.results {
				r.ID, r.Task, r.Message, r.Hint, r.Stdout, r.Stderr = text, text+strings.Repeat("'", i/2), text, text, text, text
				r.Labels, r.Scores, r.Charges[0].Model = map[string]string{text: text}, map[string]float64{text: 1}, text
				r.Grader = &jobs.Grading{Stdout: text, Stderr: text}
			}
		}
		eachDocument(t, a, b, text, func(d Document, f Format) {
			got := written(t, d, f)
			if strings.ContainsAny(got, "\x1b\x00\r\u009b\u202e") {
				t.Errorf("%s has a control character: %q", f, got)
			}
			switch f {
			case CSV:
				for _, cell := range slices.Concat(csvOf(t, d)...) {
					if strings.Contains(cell, markup) && !strings.ContainsAny(cell[:1], `'\s`) { // s for score:
						t.Errorf("a spreadsheet may run the cell %q", cell)
					}
				}
				contains(t, got, "<script>")
			case JSON:
				var names struct {
					Name string
					A    struct{ Name string }
				}
				must(t, json.Unmarshal([]byte(got), &names))
				equal(t, "the name in JSON", names.Name+names.A.Name, text)
			case JUnit:
				contains(t, suiteOf(t, d.(*Report)).Cases[0].Name, markup)
			case HTML:
				contains(t, inertPage(t, got), markup)
			default:
				contains(t, got, `1\x1b[2J\x00\u009b\u202e\n`+markup)
			}
		})
	}
}

// inertPage returns the text of a page that must run and fetch nothing, and whose
// policy must allow its style sheet.
func inertPage(t *testing.T, page string) string {
	t.Helper()
	root, err := html.Parse(strings.NewReader(page))
	must(t, err)
	var text strings.Builder
	policy := ""
	for node := range root.Descendants() {
		switch {
		case node.Type == html.TextNode && node.Parent.Data == "style":
			sum := sha256.Sum256([]byte(node.Data))
			contains(t, policy, "default-src 'none'", "'sha256-"+base64.StdEncoding.EncodeToString(sum[:])+"'")
		case node.Type == html.TextNode:
			text.WriteString(node.Data)
		case slices.Contains([]string{"script", "img", "link", "iframe"}, node.Data):
			t.Errorf("the page has the element %s", node.Data)
		}
		for _, a := range node.Attr {
			if strings.HasPrefix(a.Key, "on") || slices.Contains([]string{"src", "href", "style"}, a.Key) {
				t.Errorf("the page has the attribute %s", a.Key)
			} else if a.Val == "Content-Security-Policy" {
				policy = node.Attr[1].Val
			}
		}
	}
	return text.String()
}

func TestOddBatchesHaveEveryFormat(t *testing.T) {
	check := func(d Document, f Format) {
		if got := written(t, d, f); got == "" || strings.Contains(got, "NaN") || strings.Contains(got, "Inf") || strings.Contains(got, "ZgotmplZ") {
			t.Errorf("%s: got %s", f, got)
		}
	}
	for _, batch := range []*run{runOf("a", "").awaiting(3), runOf("a", "ee ss"), runOf("a", "p"), runOf("a", "pe ef")} {
		for _, f := range slices.Sorted(maps.Keys(mediaTypes)) {
			check(batch.report(t, Options{}), f)
		}
	}
	for _, scores := range [][]float64{{0, 0, 0}, {-1e15, 1e15, 1e-300}, {7, 7, 7}, {-0.5, 0.5, 1}} {
		a, b := runOf("a", "p p p").labelled("x x y"), runOf("b", "f f f").labelled("x y z")
		for i, score := range scores {
			a.results[i].Score, a.results[i].DurationMS = &score, max(score, 0)
		}
		eachDocument(t, a, b, "set", check)
	}
}

type fullDisk struct{}

func (fullDisk) Write([]byte) (int, error) { return 0, io.ErrShortWrite }

func TestAFailedWriteIsAnError(t *testing.T) {
	eachDocument(t, runOf("a", "p").labelled("x"), runOf("b", "f").labelled("x"), "set", func(d Document, f Format) {
		if err := d.Write(fullDisk{}, f); !errors.Is(err, io.ErrShortWrite) {
			t.Errorf("%s: got %v", f, err)
		}
	})
}
