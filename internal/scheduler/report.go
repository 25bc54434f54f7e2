package scheduler

import (
	"cmp"
	"context"
	"errors"
	"net/http"

	"sbx/internal/report"
	"sbx/jobs"
)

// mostReports bounds those that are made at once, since each holds figures for every job.
const mostReports = 2

// report answers with a report on a batch or, with ?other=BATCH, on what changed from it to that one.
func (s *Scheduler) report(w *response, r *http.Request) error {
	made, format, err := s.makeReport(r)
	if errors.Is(err, report.ErrRefused) {
		return invalid("%w", err)
	} else if err != nil {
		return err
	}
	w.Header().Set("Content-Type", format.MediaType())
	w.Header().Set("X-Content-Type-Options", "nosniff")
	// The page holds what jobs wrote, so it gets no share in the server's origin.
	w.Header().Set("Content-Security-Policy", report.ContentSecurityPolicy()+"; frame-ancestors 'none'; sandbox")
	return made.Write(w, format)
}

func (s *Scheduler) makeReport(r *http.Request) (report.Document, report.Format, error) {
	query, names := r.URL.Query(), []string{r.PathValue("batch")}
	if other := query.Get("other"); other != "" {
		names = append(names, other)
	}
	o, err := report.ParseOptions(cmp.Or(query.Get("format"), string(report.JSON)), query.Get("k"), query.Get("by"), len(names) == 2)
	if err != nil {
		return nil, "", err
	}
	if err := s.reporting.Acquire(r.Context(), 1); err != nil {
		return nil, "", err
	}
	defer s.reporting.Release(1)
	sources := make([]report.Source, len(names))
	for i, name := range names {
		if sources[i], err = s.reportSource(r.Context(), name); err != nil {
			return nil, "", err
		}
	}
	made, err := report.Make(o, sources...)
	return made, o.Format, err
}

func (s *Scheduler) reportSource(ctx context.Context, name string) (report.Source, error) {
	batch, err := s.findBatch(ctx, name)
	if err != nil {
		return report.Source{}, err
	}
	l, err := s.caughtUp(ctx, batch)
	if err != nil {
		return report.Source{}, err
	}
	return report.Source{Batch: s.view(l), Results: func(visit func(*jobs.Result) error) error {
		return s.eachResult(ctx, l, selection{}, visit)
	}}, nil
}
