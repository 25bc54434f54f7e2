package report

import (
	"crypto/sha256"
	_ "embed" // for the page's template and style
	"encoding/base64"
	"html/template"
	"io"
	"math"
	"slices"
	"strings"
	"sync"

	"sbx/internal/display"
	"sbx/jobs"
)

// ContentSecurityPolicy allows the page its own style sheet and nothing else. The
// page states it too, for when it is a file.
func ContentSecurityPolicy() string {
	sum := sha256.Sum256([]byte(styleSheet()))
	return "default-src 'none'; style-src 'sha256-" + base64.StdEncoding.EncodeToString(sum[:]) + "'; base-uri 'none'; form-action 'none'"
}

// styleSheet has the line ends that a browser hashes, whichever the checkout has.
func styleSheet() string { return "\n" + strings.ReplaceAll(pageStyle, "\r\n", "\n") }

const (
	groupsInPage  = 100
	changesInPage = 50 // in each direction
)

var (
	//go:embed page.html
	pageText string
	//go:embed page.css
	pageStyle string

	pageTemplate = sync.OnceValue(func() *template.Template {
		return template.Must(template.New("page").Funcs(template.FuncMap{
			"plain":  display.Plain,
			"style":  func() template.CSS { return template.CSS(styleSheet()) },
			"policy": ContentSecurityPolicy,
		}).Parse(pageText))
	})
)

// A page is what the template shows, from top to bottom.
type page struct {
	Title    string
	About    []fact
	Warnings []string
	Bounds   string
	Lead     card
	Verdict  string
	Caveats  []fact
	Cards    []card
	BarTitle string
	Bar      []segment
	BarNote  string
	Charts   []*chart
	Tables   []table
	Halves   []table // side by side, where there is room
	Lists    []jobList
	Partial  bool
	Paired   bool
	Wide     bool // some score is outside 0 to 1
}

type card struct {
	Name, Figure string
	Notes        []string
	Plot         *whisker
	From, To     string // the ends of the plot
}

type jobList struct {
	Title, Note string
	Jobs        []listedJob
}

type listedJob struct {
	Name, Message string
	Status        jobs.Status
	Output        []fact
}

func (p *page) write(w io.Writer) error {
	isEmpty := func(t table) bool { return len(t.Rows) == 0 }
	p.Tables, p.Halves = slices.DeleteFunc(p.Tables, isEmpty), slices.DeleteFunc(p.Halves, isEmpty)
	p.Charts = slices.DeleteFunc(p.Charts, func(c *chart) bool { return c == nil })
	for i, warning := range p.Warnings {
		p.Warnings[i] = strings.ToUpper(warning[:1]) + warning[1:] + "."
	}
	return pageTemplate().Execute(w, p)
}

func estimateCard(name string, e Estimate, s style) card {
	c := card{Name: name, Figure: s.of(e.Value), Notes: []string{"over " + basis(e)}}
	if e.Low != nil {
		c.Notes = slices.Insert(c.Notes, 0, s.interval(e))
	}
	return c
}

func leadCard(name string, e Estimate, s style, a axis) card {
	c := estimateCard(name, e, s)
	if e.Low != nil {
		c.Notes = []string{"95% interval " + strings.Join(c.Notes, ", ")}
	}
	a = axisFor(a, e)
	c.Plot, c.From, c.To = a.whisker(e), brief(a.least), brief(a.most)
	return c
}

func (r *Report) submitted() string {
	return "submitted " + r.CreatedAt.UTC().Format("2006-01-02 15:04 UTC")
}

func (r *Report) html(w io.Writer) error {
	p := page{
		Title: r.name(), About: []fact{{"", "Batch " + r.Batch + ": " + r.extent() + "; " + r.submitted()}},
		Warnings: r.Warnings(), Lead: leadCard("Mean score", r.Mean, asScore, axis{0, 1}), Caveats: r.caveats(),
		BarTitle: "Jobs by status", Bar: r.statusBar(), BarNote: grouped(r.Passed) + " of " + counted(r.Scored, "scored job") + " passed.",
		Charts:  []*chart{r.passChart(), r.scoreChart(), r.timeChart()},
		Tables:  []table{r.groupTable(groupsInPage).plotted(axis{0, 1}), r.namedTable(), r.chargeTable()},
		Partial: r.Partial, Wide: r.tally.wide,
	}
	if r.Partial {
		p.Bounds = r.bounds()
	}
	for _, k := range r.ks {
		p.Cards = append(p.Cards, estimateCard(passAt(k), r.PassAtK[k], asPercent))
	}
	cost := card{Name: "Cost", Figure: r.CostUSD.String(), Notes: []string{counted(r.Tokens, "token"), r.costParts()}}
	took := card{Name: "Median time", Figure: r.median()}
	if r.Duration != nil {
		took.Notes = []string{"p95 " + asTime(r.Duration.P95), "max " + asTime(r.Duration.Max)}
	}
	p.Cards = append(p.Cards, cost, card{Name: "Cost per pass", Figure: style(asDollars).of(r.CostPerPass), Notes: []string{grouped(r.Passed) + " passed"}}, took)
	for _, scored := range []bool{false, true} {
		found, note := r.examples(scored)
		l := jobList{Title: map[bool]string{false: "Jobs with no score", true: "Jobs that did not pass"}[scored], Note: note}
		for _, e := range found {
			l.Jobs = append(l.Jobs, listedJob{display.Clip(e.name, nameWidth), e.Message, e.Status, e.output})
		}
		if len(found) > 0 {
			p.Lists = append(p.Lists, l)
		}
	}
	return p.write(w)
}

func (c *Comparison) html(w io.Writer) error {
	// The plot is even about zero, and ends at a round figure.
	span := axisFor(axis{}, c.Mean.Change)
	reach := max(-span.least, span.most, 0.05)
	unit := math.Pow(10, math.Floor(math.Log10(reach)))
	reach = math.Ceil(reach/unit) * unit

	p := page{
		Title:    c.A.name() + " → " + c.B.name(),
		Warnings: c.Warnings(), Lead: leadCard("Change in mean score", c.Mean.Change, style(asScore).signed(), axis{-reach, reach}),
		Verdict: c.verdict(), Caveats: c.caveats(),
		BarTitle: counted(c.Shared, "shared task"), Bar: c.moveBar(),
		Charts:  []*chart{c.changeChart()},
		Tables:  []table{c.differenceTable(), c.groupTable(groupsInPage).plotted(axis{-reach, reach})},
		Halves:  []table{c.changeTable(worse, changesInPage), c.changeTable(better, changesInPage)},
		Partial: c.Partial, Paired: true, Wide: c.wide(),
	}
	if apart := c.apart(); apart != "" {
		p.BarNote = "Left out: " + apart + "."
	}
	var totals list
	for i, r := range []*Report{c.A, c.B} {
		p.About = append(p.About, fact{"AB"[i : i+1], r.title() + ": " + r.extent() + "; " + r.submitted()})
	}
	for _, total := range c.totals() {
		totals = append(totals, "In "+total.Name+": "+total.Text+".")
	}
	p.Tables[0].Note = strings.Join(totals, " ")
	return p.write(w)
}
