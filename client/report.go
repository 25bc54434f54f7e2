package client

import (
	"context"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
)

// ReportOptions say what a report holds. They are the flags of sbx report.
type ReportOptions struct {
	// Format is json (the default), text, csv, junit or html.
	Format string
	// K are the k of pass@k.
	K []int
	// By names a label, for each of whose values the figures are given again.
	By string
	// Other names a second batch. The report is then on what changed from the first to it.
	Other string
}

// Report has the server report on a batch's scores, costs and times, and passes
// that to save. If the connection breaks, save is called again from the start.
func (c *Client) Report(ctx context.Context, batch string, o ReportOptions, save func(io.Reader) error) error {
	var ks []string
	for _, k := range o.K {
		ks = append(ks, strconv.Itoa(k))
	}
	query := url.Values{}
	for name, value := range map[string]string{"format": o.Format, "k": strings.Join(ks, ","), "by": o.By, "other": o.Other} {
		if value != "" {
			query.Set(name, value)
		}
	}
	return c.call(ctx, func() request {
		return request{method: http.MethodGet, path: "/batches" + segment(batch) + "/report", query: query}
	}, save)
}
