package report

import (
	"cmp"
	"encoding/xml"
	"fmt"
	"io"
	"strconv"
	"strings"

	"sbx/internal/display"
	"sbx/jobs"
)

type junitProperty struct {
	Name  string `xml:"name,attr"`
	Value string `xml:"value,attr"`
}

type junitCase struct {
	XMLName xml.Name      `xml:"testcase"`
	Class   string        `xml:"classname,attr"`
	Name    string        `xml:"name,attr"`
	Time    string        `xml:"time,attr"`
	Failure *junitOutcome `xml:"failure"`
	Error   *junitOutcome `xml:"error"`
	Skipped *junitOutcome `xml:"skipped"`
	Stdout  string        `xml:"system-out,omitempty"`
	Stderr  string        `xml:"system-err,omitempty"`
}

type junitOutcome struct {
	Type    string `xml:"type,attr,omitempty"`
	Message string `xml:"message,attr"`
	Text    string `xml:",chardata"`
}

// junit writes one suite, with a case for each result. Jobs that have none yet are
// one case in error, so that an unfinished batch is never green.
func (r *Report) junit(w io.Writer) error {
	var ms float64
	for _, t := range r.tally.tasks {
		ms += t.ms
	}
	pending := min(r.Pending, 1)
	attribute := func(name string, value any) xml.Attr {
		return xml.Attr{Name: xml.Name{Local: name}, Value: display.Plain(fmt.Sprint(value))}
	}
	totals := []xml.Attr{
		attribute("name", r.Name), attribute("tests", r.Results+pending), attribute("failures", r.Scored-r.Passed),
		attribute("errors", r.Counts[jobs.Error]+pending), attribute("skipped", r.Unscored-r.Counts[jobs.Error]), attribute("time", seconds(ms)),
	}
	suites := xml.StartElement{Name: xml.Name{Local: "testsuites"}, Attr: totals}
	suite := xml.StartElement{Name: xml.Name{Local: "testsuite"}, Attr: append(totals, attribute("timestamp", r.CreatedAt.UTC().Format("2006-01-02T15:04:05")))}

	_, _ = io.WriteString(w, xml.Header)
	e := xml.NewEncoder(w)
	e.Indent("", "  ")
	err := cmp.Or(e.EncodeToken(suites), e.EncodeToken(suite), e.Encode(struct {
		XMLName xml.Name        `xml:"properties"`
		List    []junitProperty `xml:"property"`
	}{List: r.junitProperties()}))
	if err == nil {
		err = r.replay(func(result *jobs.Result) error { return e.Encode(r.junitCase(result)) })
	}
	if err == nil && r.Pending > 0 {
		err = e.Encode(junitCase{Class: display.Plain(r.Name), Name: "(jobs with no result yet)", Time: seconds(0),
			Error: &junitOutcome{Type: "unfinished", Message: "no result yet for " + counted(r.Pending, "job")}})
	}
	if err != nil {
		return err
	}
	return cmp.Or(e.EncodeToken(suite.End()), e.EncodeToken(suites.End()), e.EncodeToken(xml.CharData("\n")), e.Close())
}

func seconds(ms float64) string { return strconv.FormatFloat(ms/1000, 'f', 3, 64) }

func (r *Report) junitProperties() []junitProperty {
	list := []junitProperty{{"batch", r.Batch}, {"partial", strconv.FormatBool(r.Partial)}}
	number := func(name string, x *float64) {
		if x != nil {
			list = append(list, junitProperty{name, exact(*x)})
		}
	}
	estimate := func(name string, e Estimate) {
		number(name, e.Value)
		number(name+"_low", e.Low)
		number(name+"_high", e.High)
	}
	estimate("mean_score", r.Mean)
	for _, k := range r.ks {
		estimate(passColumn(k), r.PassAtK[k])
	}
	number("tokens_used", new(float64(r.Tokens)))
	number("cost_usd", new(r.CostUSD.Float()))
	number("cost_per_pass_usd", r.CostPerPass)
	for _, f := range r.caveats() {
		list = append(list, junitProperty{strings.ReplaceAll(f.Name, " ", "_"), f.Text})
	}
	return list
}

func (r *Report) junitCase(result *jobs.Result) junitCase {
	class := r.Name
	if value, ok := result.Labels[r.By]; ok && r.By != "" {
		class += "." + value
	}
	c := junitCase{Class: display.Plain(class), Name: display.Plain(display.JobName(result)), Time: seconds(result.DurationMS)}
	if result.Passed() {
		return c
	}
	outcome := &junitOutcome{Type: string(result.Status), Message: display.Plain(cmp.Or(reason(result), string(result.Status)))}
	switch {
	case result.Score != nil:
		c.Failure, outcome.Text = outcome, fmt.Sprintf("score %s: %s", exact(*result.Score), outcome.Message)
		if g := result.Grader; g != nil && g.Stdout+g.Stderr != "" {
			outcome.Text += "\nthe grader's output:\n" + tail(g.Stdout) + tail(g.Stderr)
		}
	case result.Status == jobs.Error:
		c.Error, outcome.Text = outcome, display.Plain(result.Hint)
	default:
		c.Skipped, outcome.Type = outcome, ""
	}
	c.Stdout, c.Stderr = tail(result.Stdout), tail(result.Stderr)
	return c
}
