package scheduler_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"sbx/client"
	"sbx/internal/api"
	"sbx/internal/records"
	"sbx/jobs"
)

// page asks for a batch's jobs until the answer is current.
func (r *rig) page(batch, query string) (page api.JobPage) {
	r.t.Helper()
	for !page.Current {
		reply := httptest.NewRecorder()
		r.server.Config.Handler.ServeHTTP(reply, httptest.NewRequestWithContext(r.t.Context(), http.MethodGet, "/v1/batches/"+batch+"/jobs?"+query, nil))
		if reply.Code != http.StatusOK {
			r.t.Fatalf("%s: %s", query, reply.Body)
		}
		must(r.t, json.Unmarshal(reply.Body.Bytes(), &page))
	}
	return page
}

func words(page api.JobPage, word func(api.JobRow) string) string {
	var list []string
	for _, job := range page.Jobs {
		list = append(list, word(job))
	}
	return strings.Join(list, " ")
}

func TestJobsAreFilteredSortedAndPaged(t *testing.T) {
	c, s := serve(t, nil), submission("table", 0)
	var lines string
	for i, id := range []string{"Ärger", "b", "c", "d", "e"} {
		lines += line(func(j *jobs.Job) { j.ID, j.Labels = id, map[string]string{"even": fmt.Sprint(i%2 == 0)} })
	}
	s.Content = content{lines: lines}
	batch, _, err := c.Submit(t.Context(), s)
	must(t, err)
	c.finish(batch, func(index int) *jobs.Result {
		result := records.Decide(new(jobs.Result), []jobs.Status{jobs.Completed, jobs.Error, jobs.Killed, jobs.Failed, jobs.Timeout}[index], fmt.Sprint("message ", index))
		result.Usage.ElapsedSeconds = float64(index % 3)
		if index == 2 { // too large for its record
			result.Limit, result.Grader, result.Score, result.Stdout = jobs.LimitMemory, &jobs.Grading{}, new(2.0), strings.Repeat("x", 1<<20)
		}
		return result
	})
	for query, want := range map[string]string{
		"":                            "Ärger b c d e of 5, 2/4",
		"offset=3&limit=1":            "d of 5, 2/4",
		"offset=9":                    " of 5, 2/4",
		"state=failed,Timeout":        "d e of 2, 0/2",
		"state=queued":                " of 0, 0/0",
		"search=%C3%A4RG":             "Ärger of 1, 1/1",
		"search=even%3Dtrue+memory+2": "c of 1, 1/1",
		"search=.*":                   " of 0, 0/0",
		"sort=-score":                 "c Ärger d e b of 5, 2/4",
		"sort=score":                  "d e Ärger c b of 5, 2/4",
		"sort=-seconds&limit=2":       "c b of 5, 2/4",
	} {
		page := c.page(batch.ID, query)
		if got := fmt.Sprintf("%s of %d, %d/%d", words(page, func(j api.JobRow) string { return j.ID }), page.Matches, page.Passed, page.Scored); got != want {
			t.Errorf("%s: got %q, want %q", query, got, want)
		}
	}
}

func TestTheListOfJobsFollowsBudgetsRetriesAndCancellations(t *testing.T) {
	c, s := serve(t, nil), submission("states", 4)
	s.Settings.Budget.MaxCostUSD = jobs.Dollars(0.2)
	batch, _, err := c.Submit(t.Context(), s)
	must(t, err)
	check := func(want string) {
		t.Helper()
		if got := words(c.page(batch.ID, ""), func(j api.JobRow) string { return j.State }); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
	check("queued queued queued queued")
	batch = c.finish(batch, func(index int) *jobs.Result {
		result := &jobs.Result{Status: []jobs.Status{jobs.Failed, jobs.Error}[index]}
		records.Charge(result, jobs.Bill{{Source: jobs.Metered, Spend: jobs.Spend{CostUSD: jobs.Dollars(0.07)}}})
		return result
	})
	check("failed error skipped skipped")
	_, err = c.Retry(t.Context(), batch, client.RetryOptions{Budget: jobs.Budget{MaxCostUSD: jobs.Dollars(0.25)}})
	must(t, err)
	check("failed queued queued queued")
	_, err = c.Cancel(t.Context(), batch.ID, batch.ID+"-2")
	must(t, err)
	check("failed queued cancelled queued")
	_, err = c.Cancel(t.Context(), batch.ID, "")
	must(t, err)
	check("failed cancelled cancelled cancelled")
}
