package scheduler

import (
	"cmp"
	"maps"
	"math"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"sbx/internal/api"
	"sbx/internal/queue"
	"sbx/jobs"
)

const (
	defaultPage, largestPage = 100, 1000
	// longestFill is how long a request waits for a table to be current.
	longestFill    = time.Second
	longestCommand = 64 << 10
)

// sortKeys give a job's place in an order. NaN comes last either way.
var sortKeys = map[string]func(*api.JobRow) float64{
	"seconds": func(j *api.JobRow) float64 { return j.Seconds },
	"cost":    func(j *api.JobRow) float64 { return float64(j.CostUSD) },
	"tokens":  func(j *api.JobRow) float64 { return float64(j.Tokens) },
	"score": func(j *api.JobRow) float64 {
		if j.Score == nil {
			return math.NaN()
		}
		return *j.Score
	},
}

// A jobQuery is the filters, order and page of a request.
type jobQuery struct {
	states        []string
	terms         []string // in lower case
	key           func(*api.JobRow) float64
	descending    bool
	offset, limit int
}

func readJobQuery(values url.Values) (q jobQuery, err error) {
	known := []string{api.Queued, api.Running}
	for _, status := range jobs.Statuses() {
		known = append(known, string(status))
	}
	q = jobQuery{terms: strings.Fields(strings.ToLower(values.Get("search")))}
	if q.states, err = words(values, "state", known); err != nil {
		return q, err
	}
	const mostTerms = 16
	if len(q.terms) > mostTerms {
		return q, invalid("a search has at most %d words", mostTerms)
	}
	name, descending := strings.CutPrefix(values.Get("sort"), "-")
	if q.key, q.descending = sortKeys[name], descending; q.key == nil && values.Has("sort") {
		return q, fail(http.StatusBadRequest, "choose from "+strings.Join(slices.Sorted(maps.Keys(sortKeys)), ", ")+", with a - in front for the largest first", "unknown sort %q", name)
	}
	if values.Has("offset") {
		if q.offset, err = strconv.Atoi(values.Get("offset")); err != nil || q.offset < 0 {
			return q, invalid("the offset must be 0 or more")
		}
	}
	q.limit, err = readLimit(values, defaultPage, largestPage)
	return q, err
}

func (q *jobQuery) matches(j *api.JobRow) bool {
	if q.states != nil && !slices.Contains(q.states, j.State) {
		return false
	} else if len(q.terms) == 0 {
		return true
	}
	text := strings.ToLower(j.ID + " " + j.Task + " " + j.Labels + " " + j.Worker + " " + string(j.Limit) + " " + j.Message)
	return !slices.ContainsFunc(q.terms, func(term string) bool { return !strings.Contains(text, term) })
}

// A standpoint is what a row's state depends on besides its record.
type standpoint struct {
	ledger
	alive map[string]bool
}

func (s *Scheduler) standpoint(l ledger) standpoint {
	return standpoint{l, namesOf(s.roster.Workers())}
}

// show returns a row less its JobID.
func (at standpoint) show(index int, r *row) api.JobRow {
	j := api.JobRow{ID: r.id, Task: r.task, Sample: r.sample, Labels: r.labels, State: api.Queued, Attempts: r.attempts}
	switch current := r.round >= at.Round; {
	case at.closed(index, r.class) && !r.status.Verdict():
		j.State, j.Message = string(at.Rest), at.whyClosed()
	case r.phase == queue.Ended && (current || r.status.Verdict()):
		j.State, j.Limit, j.Score, j.Message = string(r.status), r.limit, cmp.Or(r.score, r.status.Score()), r.message
		j.Seconds, j.Spend, j.Worker = r.seconds, r.spend, r.worker
	case current && r.phase == queue.Started && at.alive[r.worker]:
		j.State, j.Spend, j.Worker = api.Running, r.spend, r.worker
	}
	return j
}

// page returns the part of some rows that a query asks for.
func (at standpoint) page(rows []row, q jobQuery) api.JobPage {
	type match struct {
		index int
		key   float64
	}
	page := api.JobPage{Jobs: []api.JobRow{}}
	var matches []match
	var j api.JobRow
	for index := range rows {
		if j = at.show(index, &rows[index]); !q.matches(&j) {
			continue
		}
		m := match{index: index}
		if q.key != nil {
			if m.key = q.key(&j); !q.descending {
				m.key = -m.key
			}
		}
		if matches = append(matches, m); j.Score != nil {
			if page.Scored++; *j.Score >= 1 {
				page.Passed++
			}
		}
	}
	slices.SortFunc(matches, func(a, b match) int { return cmp.Or(cmp.Compare(b.key, a.key), cmp.Compare(a.index, b.index)) })
	page.Matches, matches = len(matches), matches[min(q.offset, len(matches)):]
	for _, m := range matches[:min(q.limit, len(matches))] {
		j = at.show(m.index, &rows[m.index])
		j.JobID = queue.Ref{Batch: at.batch.ID, Index: m.index}.String()
		page.Jobs = append(page.Jobs, j)
	}
	return page
}

// listJobs answers with a page of a batch's jobs, with or without a result.
func (s *Scheduler) listJobs(w *response, r *http.Request) error {
	ctx := r.Context()
	q, badQuery := readJobQuery(r.URL.Query())
	batch, err := s.find(r)
	if err = cmp.Or(badQuery, err); err != nil {
		return err
	} else if batch.Total > mostRows {
		return fail(http.StatusUnprocessableEntity, "sbx results "+batch.ID+" streams any number", "only a batch of up to %d jobs can be searched", mostRows)
	}
	l, badLedger := s.ledgerOf(ctx, batch)
	last, err := s.Queue.LastSeq(ctx, batch.ID)
	if err = cmp.Or(badLedger, err); err != nil {
		return err
	}
	t := s.tables.of(s.Queue, batch)
	current, err := t.await(ctx, last, longestFill)
	if err != nil {
		return err
	}
	t.mu.RLock()
	page := s.standpoint(l).page(t.rows, q)
	t.mu.RUnlock()
	page.Current = current
	return w.json(page)
}

// commandLine writes what a job runs for people to read.
func commandLine(job *jobs.Job) string {
	words := slices.Clone(job.Command)
	for i, word := range words {
		if word == "" || strings.ContainsAny(word, " \t\n'") {
			words[i] = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
		}
	}
	return job.Code + job.Shell + strings.Join(words, " ")
}

// getJob answers with one job, and its result if it has one.
func (s *Scheduler) getJob(w *response, r *http.Request) error {
	ctx := r.Context()
	l, ref, err := s.findRef(r)
	if err != nil {
		return err
	}
	m := s.Queue.OpenManifest(ctx, l.batch)
	row, badRow := readRow(m, ref.Index)
	_, job, badJob := readJob(m, ref.Index)
	record, err := l.record(ctx, s.Queue.Record, ref, row.class)
	if err = cmp.Or(badRow, badJob, err); err != nil {
		return err
	}
	row.take(record)
	command := commandLine(job)
	detail := api.JobDetail{JobRow: s.standpoint(l).show(ref.Index, &row), Batch: ref.Batch, Command: command[:min(len(command), longestCommand)]}
	detail.JobID, detail.ID, detail.Task = ref.String(), job.ID, job.Task
	detail.LiveBytes = job.Capability.Limits.MaxOutputBytes / 2
	if record.Phase == queue.Ended {
		if detail.Result, err = s.resultOf(ctx, storedJob{ref, job, row.class}, record); err != nil {
			return err
		}
	}
	return w.json(detail)
}
