package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"sbx/client"
	"sbx/internal/display"
	"sbx/jobs"
)

// mostListed is how many jobs that did not complete a summary names.
const mostListed = 10

var errListFull = errors.New("enough jobs are listed")

// summarize prints the outcome of a finished batch.
func (a *app) summarize(ctx context.Context, c *client.Client, batch *jobs.Batch, took time.Duration, out *os.File) error {
	rest := batch.Total - batch.Counts[jobs.Completed]
	var listed []*jobs.Result
	if rest > 0 {
		err := c.Results(ctx, batch.ID, "", func(r *jobs.Result) error {
			if r.Status != jobs.Completed {
				listed = append(listed, r)
			}
			if len(listed) == min(rest, mostListed) {
				return errListFull
			}
			return nil
		})
		if err != nil && !errors.Is(err, errListFull) {
			return err
		}
	}
	t := newTable(out)
	for _, r := range listed {
		t.row(string(r.Status), clip(display.JobName(r), 40), clip(display.Explanation(r), 140))
	}
	if err := t.flush(); err != nil {
		return err
	}
	text := fmt.Sprintf("batch %s (%s): %s in %s, %s spent\n",
		batch.ID, plain(batch.Name), paint(out, rest == 0, counts(batch)), span(took), batch.CostUSD.String())
	if rest > len(listed) {
		text = fmt.Sprintf("and %d more\n%s", rest-len(listed), text)
	}
	if _, err := out.WriteString(text); err != nil {
		return err
	}
	if batch.Counts[jobs.Skipped] > 0 {
		flag := "--max-cost-usd"
		if batch.Budget.MaxCostUSD == 0 {
			flag = "--max-tokens"
		}
		say("hint: a job starts only if its whole cap fits in what is left of the budget; to raise that: %s", a.again("retry", batch.ID, flag, "N"))
	}
	for _, r := range listed {
		if r.Hint != "" {
			say("hint: %s", plain(r.Hint))
			break
		}
	}
	say("results: %s", a.again("results", batch.ID))
	return nil
}
