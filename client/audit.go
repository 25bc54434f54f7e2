package client

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"sbx/internal/api"
	"sbx/jobs"
)

// AuditQuery picks events. Each field that is set narrows it.
type AuditQuery struct {
	// Batch is as in Client.Batch. Sandbox is as in Client.Sandbox, or a job_id.
	Batch, Sandbox string
	Levels         []jobs.Level
	MinLevel       jobs.Level
	Categories     []jobs.Category
	// Since is the first moment, and Until the first that is left out.
	Since, Until time.Time
	// Denied picks refusals and kills.
	Denied bool
	// Limit keeps the newest so many.
	Limit int
	// Follow waits for more until the context ends.
	Follow bool
}

func (q AuditQuery) values() url.Values {
	values := url.Values{}
	set := func(key, value string, given bool) {
		if given {
			values.Add(key, value)
		}
	}
	set("batch", q.Batch, q.Batch != "")
	set("sandbox", q.Sandbox, q.Sandbox != "")
	set("min_level", string(q.MinLevel), q.MinLevel != "")
	set("since", q.Since.Format(time.RFC3339Nano), !q.Since.IsZero())
	set("until", q.Until.Format(time.RFC3339Nano), !q.Until.IsZero())
	set("denied", "true", q.Denied)
	set("follow", "true", q.Follow)
	set("limit", strconv.Itoa(q.Limit), q.Limit != 0)
	for _, level := range q.Levels {
		values.Add("level", string(level))
	}
	for _, category := range q.Categories {
		values.Add("category", string(category))
	}
	return values
}

// Audit visits events in the order in which they were stored. An error from visit ends it.
func (c *Client) Audit(ctx context.Context, q AuditQuery, visit func(*jobs.Event) error) error {
	query := q.values()
	return c.call(ctx, func() request { return request{method: http.MethodGet, path: "/audit", query: query} }, eachLine(func(e *jobs.Event) error {
		query.Set("after", e.Cursor)
		query.Del("limit")
		return visit(e)
	}))
}

// eachLine returns the reader of a stream of JSON values.
func eachLine[T any](visit func(*T) error) func(io.Reader) error {
	return func(r io.Reader) error {
		for decoder := json.NewDecoder(r); ; {
			value := new(T)
			if err := decoder.Decode(value); errors.Is(err, io.EOF) {
				return nil
			} else if err != nil {
				return err
			}
			if err := visit(value); err != nil {
				return err
			}
		}
	}
}

// ClearAudit removes the events of a batch or of a persistent sandbox, or all if both
// are empty, and returns how many they were. Only the operator may.
func (c *Client) ClearAudit(ctx context.Context, batch, sandbox string) (int64, error) {
	answer, err := ask[api.Clearance](ctx, c, http.MethodDelete, "/audit", AuditQuery{Batch: batch, Sandbox: sandbox}.values())
	return answer.Cleared, err
}
