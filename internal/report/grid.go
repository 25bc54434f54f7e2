package report

import (
	"encoding/csv"
	"fmt"
	"io"
	"math"
	"strconv"
	"strings"

	"sbx/internal/display"
	"sbx/jobs"
)

// A grid writes a CSV. Each cell is given with the name of its column, and the
// first row's names are the header.
type grid struct {
	w           *csv.Writer
	head, cells []string
	rows        int
	onlyHead    bool
}

func (g *grid) cell(column, text string) {
	if g.rows == 0 {
		g.head = append(g.head, inert(column))
	}
	g.cells = append(g.cells, text)
}

// inert keeps text from being a formula in a spreadsheet, or an escape in a terminal.
// A tab or carriage return is spelt out, and so cannot come first.
// Some spreadsheets take a semicolon for the start of a cell.
func inert(text string) string {
	cells := strings.Split(display.Plain(text), ";")
	for i, cell := range cells {
		if strings.IndexAny(strings.TrimLeft(strings.TrimSpace(cell), `" `), "=+-@＝＋－＠") == 0 {
			cells[i] = "'" + cell
		}
	}
	return strings.Join(cells, ";")
}

func (g *grid) text(column, text string) { g.cell(column, inert(text)) }

func (g *grid) count(column string, n any) { g.cell(column, fmt.Sprint(n)) }

// number leaves the cell empty for nil.
func (g *grid) number(column string, x *float64) {
	if x == nil {
		g.cell(column, "")
	} else {
		g.cell(column, exact(*x))
	}
}

func exact(x float64) string {
	if size := math.Abs(x); size >= 1e15 || size < 1e-9 {
		return strconv.FormatFloat(x, 'g', -1, 64)
	}
	return strconv.FormatFloat(x, 'f', -1, 64)
}

func (g *grid) measure(column string, of measure, t *task) {
	if value, ok := of(t); ok {
		g.number(column, &value)
	} else {
		g.number(column, nil)
	}
}

func (g *grid) estimate(column string, e Estimate) {
	g.number(column, e.Value)
	g.number(column+"_low", e.Low)
	g.number(column+"_high", e.High)
	g.count(column+"_tasks", e.Tasks)
}

func (g *grid) spend(prefix string, s jobs.Spend) {
	g.count(prefix+"tokens_used", s.Tokens)
	g.number(prefix+"cost_usd", new(s.CostUSD.Float()))
}

// scope starts a row of a summary: that of the whole if by is empty.
func (g *grid) scope(by string, value *string) {
	scope, text := "group", ""
	switch {
	case by == "":
		scope = "all"
	case value == nil:
		scope = "no_label"
	default:
		text = *value
	}
	g.text("scope", scope)
	g.text("label", by)
	g.text("value", text)
}

// end ends a row, with the mark that each has if the report is partial. The
// writer keeps the first error.
func (g *grid) end(partial bool) {
	g.count("partial_report", partial)
	if g.rows++; g.rows == 1 {
		_ = g.w.Write(g.head)
	}
	if !g.onlyHead {
		_ = g.w.Write(g.cells)
	}
	g.cells = g.cells[:0]
}

// writeGrid writes the rows that a function makes.
func writeGrid(w io.Writer, rows func(*grid)) error {
	g := &grid{w: csv.NewWriter(w)}
	rows(g)
	g.w.Flush()
	return g.w.Error()
}
