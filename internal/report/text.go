package report

import (
	"cmp"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"

	"sbx/internal/display"
)

const changesInText = 25 // in each direction

// A sheet is text for a terminal, in blocks whose columns are aligned.
type sheet struct {
	w       io.Writer
	started bool
}

func (s *sheet) block(lines ...[]string) {
	if len(lines) == 0 {
		return
	} else if s.started {
		_, _ = fmt.Fprintln(s.w)
	}
	s.started = true
	var aligned strings.Builder
	w := tabwriter.NewWriter(&aligned, 0, 0, 2, ' ', 0)
	for _, line := range lines {
		cells := make([]string, len(line))
		for i, cell := range line {
			cells[i] = display.Plain(cell)
		}
		_, _ = fmt.Fprintln(w, strings.Join(cells, "\t"))
	}
	_ = w.Flush()
	for line := range strings.Lines(aligned.String()) {
		_, _ = fmt.Fprintln(s.w, strings.TrimRight(line, " \n"))
	}
}

func (s *sheet) facts(facts ...fact) {
	var lines [][]string
	for _, f := range facts {
		if f.Text != "" {
			lines = append(lines, []string{f.Name, f.Text})
		}
	}
	s.block(lines...)
}

func (s *sheet) table(t table) {
	if len(t.Rows) == 0 {
		return
	}
	lines := [][]string{nil}
	for _, name := range t.Head {
		lines[0] = append(lines[0], strings.ToUpper(name))
	}
	for _, row := range t.Rows {
		lines = append(lines, row.Cells)
	}
	if t.Note != "" {
		lines = append(lines, []string{t.Note})
	}
	s.block(lines...)
}

func (s *sheet) warnings(texts []string) {
	var lines [][]string
	for _, text := range texts {
		lines = append(lines, []string{"WARNING: " + text})
	}
	s.block(lines...)
}

func (r *Report) text(w io.Writer) error {
	s := sheet{w: w}
	s.block([]string{"batch " + r.title() + ": " + r.extent()})
	s.warnings(r.Warnings())
	s.table(r.scoreTable())
	facts := []fact{
		{"scored", r.statuses(true).String()},
		{"unscored", r.statuses(false).String()},
		{"passed", grouped(r.Passed) + " of " + counted(r.Scored, "scored job")},
	}
	s.facts(append(append(facts, r.caveats()...),
		fact{"tokens", grouped(r.Tokens)},
		fact{"cost", strings.TrimSuffix(r.CostUSD.String()+", which "+r.costParts(), ", which ")},
		fact{"cost per pass", style(asDollars).of(r.CostPerPass)},
		fact{"time", r.Duration.String()})...)
	s.table(r.namedTable())
	s.table(r.groupTable(len(r.Groups)))
	found, note := r.examples(false)
	t := table{Head: []string{"unscored job", "status", "message"}, Note: note}
	for _, e := range found {
		t.add(Estimate{}, e.name, string(e.Status), cmp.Or(display.Clip(e.Message, 140), none))
	}
	if s.table(t); r.Partial {
		s.block([]string{r.bounds()})
	}
	return nil
}

func (c *Comparison) text(w io.Writer) error {
	s := sheet{w: w}
	s.facts(fact{"A", c.A.title() + ": " + c.A.extent()}, fact{"B", c.B.title() + ": " + c.B.extent()})
	s.warnings(c.Warnings())
	s.table(c.differenceTable())
	s.block([]string{c.verdict()})
	facts := []fact{{"shared", counted(c.Shared, "task") + ": " + c.moves()}, {"left out", c.apart()}}
	s.facts(append(append(facts, c.caveats()...), c.totals()...)...)
	s.table(c.groupTable(len(c.Groups)))
	for _, kind := range []string{worse, better} {
		t := c.changeTable(kind, changesInText)
		t.Head[0] = kind
		s.table(t)
	}
	return nil
}
