package scheduler_test

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"sbx/client"
	"sbx/internal/input"
	"sbx/internal/records"
	"sbx/internal/report"
	"sbx/jobs"
)

func TestTheReportRoute(t *testing.T) {
	r := serve(t, nil)
	fetch := func(batch string, o client.ReportOptions) (text string, err error) {
		err = r.Report(t.Context(), batch, o, func(body io.Reader) error {
			data, err := io.ReadAll(body)
			text = string(data)
			return err
		})
		return text, err
	}
	for name, passes := range map[string]int{"before": 1, "after": 3} {
		batch, _, err := r.Submit(t.Context(), submission(name, 4))
		must(t, err)
		text, err := fetch(name, client.ReportOptions{})
		if must(t, err); !fromJSON[report.Report](t, text).Partial || fromJSON[report.Report](t, text).Pending != 4 {
			t.Errorf("before any result: got %s", text)
		}
		r.finish(batch, func(i int) *jobs.Result {
			job := &jobs.Job{ID: fmt.Sprint(i), Task: fmt.Sprint(i / 2), Labels: map[string]string{"set": "all"}}
			return records.Decide(records.NewResult(batch.ID, fmt.Sprint(batch.ID, "-", i), job), map[bool]jobs.Status{true: jobs.Completed, false: jobs.Failed}[i < passes], "")
		})
	}

	text, err := fetch("before", client.ReportOptions{K: []int{1, 2}, By: "set", Other: "after"})
	must(t, err)
	if c := fromJSON[report.Comparison](t, text); c.Partial || *c.Mean.A != 0.25 || *c.Mean.B != 0.75 || *c.Groups[0].PassAtK[2].Change.Value != 0.5 {
		t.Errorf("the comparison: got %s", text)
	}
	text, err = fetch("after", client.ReportOptions{Format: "junit"})
	if must(t, err); strings.Count(text, "<testcase ") != 4 || strings.Count(text, "<failure ") != 1 {
		t.Errorf("JUnit: got %s", text)
	}
	_, err = fetch("after", client.ReportOptions{K: []int{3}})
	if refusal := (*client.Error)(nil); !errors.As(err, &refusal) || refusal.StatusCode != http.StatusBadRequest || !strings.Contains(input.HintOf(err), "at most 2") {
		t.Errorf("too high a k: got %v, with the hint %q", err, input.HintOf(err))
	}

	page := httptest.NewRecorder()
	r.server.Config.Handler.ServeHTTP(page, httptest.NewRequestWithContext(t.Context(), http.MethodGet, "/v1/batches/after/report?format=html&job=0", nil))
	headers := fmt.Sprint(page.Header())
	for _, want := range []string{"text/html; charset=utf-8", "nosniff", "default-src 'none'", "frame-ancestors 'none'", "; sandbox"} {
		if !strings.Contains(headers, want) || strings.Contains(headers, "unsafe") {
			t.Errorf("want %q and nothing unsafe in %s", want, headers)
		}
	}
	if !strings.Contains(page.Body.String(), "3 of 4 scored jobs passed") {
		t.Errorf("the page: got %s", page.Body)
	}
}
