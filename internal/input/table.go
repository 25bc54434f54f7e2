package input

import (
	"bufio"
	"bytes"
	"fmt"
	"slices"
	"strings"

	"sbx/internal/lazy"
)

// maxTitleRows is how many rows may stand above a table's header.
const maxTitleRows = 10

// table reads the rows of a CSV or TSV file.
type table struct {
	records recordReader
	header  []string // as written
	columns []string // the field that each column gives; "" for none
	warn    func(string)
}

var separatorLine = lazy.Regexp(`^(?i)"?sep=([[:ascii:]])"?[,;\t]*\n`)

// openTable reads up to the end of the header. An empty file gives io.EOF.
func openTable(name string, in *bufio.Reader, tabs bool, o RowOptions) (*table, error) {
	t := &table{records: recordReader{name: name, in: in, line: 1}, warn: o.Warn}
	if t.warn == nil {
		t.warn = func(string) {}
	}
	separators := []byte(",;\t|")
	if tabs {
		separators = []byte("\t,;|")
	}
	head, _ := in.Peek(sniffBytes)
	if m := separatorLine().FindSubmatch(head); m != nil {
		separators, head = []byte{m[1][0]}, head[len(m[0]):]
		_, _ = in.Discard(len(m[0])) // cannot fail after a Peek
		t.records.line++
	}
	layout := findHeader(head, separators, o.Wanted)
	t.records.separator, t.records.padded = layout.separator, layout.padded
	for range layout.titles + 1 {
		var err error
		if t.header, err = t.records.next(); err != nil {
			return nil, err
		}
	}
	if layout.titles > 0 {
		t.warn(fmt.Sprintf("%s: line %d is taken as the header, and the text above it is skipped", name, t.records.start))
	}
	return t, t.nameColumns(slices.Concat(o.Wanted, o.Optional))
}

// layout is one way to read the top of a table.
type layout struct {
	separator byte
	titles    int // records above the header
	padded    bool
	lone      bool // only the first cell is filled

	matches, width int // the wanted names in the header, and all its names
}

// beats reports whether l is the likelier header. That is the one with more
// wanted names, then the earlier unless it is a title, then the wider.
func (l layout) beats(other layout) bool {
	switch {
	case l.width == 0 || other.width == 0: // no record could be read
		return l.width > other.width
	case l.matches != other.matches:
		return l.matches > other.matches
	case l.titles > other.titles:
		return other.isTitleOf(l)
	case l.titles < other.titles:
		return !l.isTitleOf(other)
	}
	return l.width > other.width
}

// isTitleOf reports whether l is a lone cell above a row of names: one that has
// the same wanted name, is as wide as a spreadsheet has padded l, or is the
// header for another separator.
func (l layout) isTitleOf(below layout) bool {
	return l.lone && !below.lone && (below.matches > 0 || l.width == below.width || l.separator != below.separator)
}

// findHeader returns the likeliest separator and header. Among equals it takes
// the first separator.
func findHeader(head, separators []byte, wanted []string) layout {
	best := layout{separator: separators[0]}
	for _, separator := range separators {
		if l := headerWith(separator, head, wanted); l.beats(best) {
			best = l
		}
	}
	return best
}

// headerWith returns the likeliest header that one separator gives.
func headerWith(separator byte, head []byte, wanted []string) layout {
	best := layout{separator: separator}
	r := recordReader{in: bufio.NewReader(bytes.NewReader(head)), separator: separator}
	for titles := range maxTitleRows + 1 {
		cells, err := r.next()
		if err != nil {
			break
		}
		l := layout{separator: separator, titles: titles, padded: isPadded(cells), width: len(cells)}
		l.lone = !slices.ContainsFunc(cells[1:], filled)
		has := map[string]bool{}
		for _, cell := range cells {
			has[Fold(strings.Trim(cell, ` "`))] = true
		}
		for _, name := range wanted {
			if has[Fold(name)] {
				l.matches++
			}
		}
		if l.beats(best) {
			best = l
		}
	}
	return best
}

// isPadded reports whether a header has a space after every separator.
func isPadded(cells []string) bool {
	return len(cells) > 1 && !slices.ContainsFunc(cells[1:], func(cell string) bool { return !strings.HasPrefix(cell, " ") })
}

func (t *table) nameColumns(wanted []string) error {
	index, folded := map[string]int{}, map[string][]int{}
	for i, cell := range t.header {
		name := strings.TrimSpace(cell)
		if first, ok := index[name]; ok && name != "" {
			return t.records.fail("give each column a name of its own in the first row", "columns %d and %d are both named %s", first+1, i+1, Quote(name))
		}
		index[name], folded[Fold(name)] = i, append(folded[Fold(name)], i)
		t.columns = append(t.columns, name)
	}
	for _, name := range wanted {
		if alike := folded[Fold(name)]; len(alike) == 1 && !slices.Contains(wanted, t.columns[alike[0]]) {
			t.columns[alike[0]] = name
		}
	}
	return nil
}

// row returns the next row, or io.EOF. A short row lacks its last fields, and a
// column with no name is dropped.
func (t *table) row() (*Value, error) {
	cells, err := t.records.next()
	for len(cells) > 1 && slices.Equal(cells, t.header) {
		t.warn(t.records.name + ": rows that repeat the header are skipped")
		cells, err = t.records.next()
	}
	if err != nil {
		return nil, err
	}
	if len(cells) > len(t.columns) && slices.ContainsFunc(cells[len(t.columns):], filled) {
		return nil, t.records.fail(fmt.Sprintf("put a cell that holds %q in double quotes, and remove any title above the header", t.records.separator), "the row has %d cells, but the header has %d", len(cells), len(t.columns))
	}
	if first := Fold(cells[0]); len(cells) > 1 && (first == "total" || first == "grand_total") {
		t.warn(fmt.Sprintf("%s, line %d: this looks like a spreadsheet's total, but is read as a row like any other", t.records.name, t.records.start))
	}
	row := &Value{Kind: Map, File: t.records.name, Line: t.records.start}
	for i, cell := range cells[:min(len(cells), len(t.columns))] {
		if t.columns[i] != "" {
			row.add(t.columns[i], &Value{Kind: String, Text: cell, File: row.File, Line: row.Line})
		} else if filled(cell) && i > 0 { // pandas and R number the rows in the first
			t.warn(fmt.Sprintf("%s: column %d has no name, so its cells are skipped", t.records.name, i+1))
		}
	}
	return row, nil
}
