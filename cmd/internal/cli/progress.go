package cli

import (
	"fmt"
	"io"
	"os"
	"sync/atomic"
	"time"

	"github.com/vbauerster/mpb/v8"
	"github.com/vbauerster/mpb/v8/decor"

	"sbx/jobs"
)

// Without a terminal, lines start this far apart and slow down to the second figure.
const (
	firstLineGap = time.Second
	lastLineGap  = 30 * time.Second
)

// progress shows how a batch is getting on: as a bar on a terminal, and as plain
// lines elsewhere.
type progress struct {
	start   time.Time
	before  int                       // jobs that were done at the start
	text    atomic.Pointer[[2]string] // the figures, and the counts
	display *mpb.Progress             // nil without a terminal
	bar     *mpb.Bar

	nextLine time.Time
	gap      time.Duration
	// stuck holds, for each reason why no worker can take some jobs, since when it has held.
	stuck map[string]time.Time
}

func newProgress(batch *jobs.Batch) *progress {
	p := &progress{start: time.Now(), before: batch.Done(), gap: firstLineGap, stuck: map[string]time.Time{}}
	p.nextLine = p.start.Add(p.gap)
	if isTerminal(os.Stderr) {
		p.text.Store(&[2]string{})
		p.display = mpb.New(mpb.WithOutput(os.Stderr), mpb.WithRefreshRate(100*time.Millisecond))
		// The counts get a line of their own, so that the bar keeps its width.
		second := mpb.BarFillerFunc(func(w io.Writer, s decor.Statistics) error {
			_, err := fmt.Fprintln(w, " "+clip(p.text.Load()[1], max(s.AvailableWidth-4, 10)))
			return err
		})
		p.bar = p.display.AddBar(0, mpb.BarWidth(26), mpb.BarBtmExtender(second),
			mpb.AppendDecorators(decor.Any(func(decor.Statistics) string { return p.text.Load()[0] })))
		p.bar.SetTotal(int64(batch.Total), false)
		p.update(batch)
	}
	return p
}

func (p *progress) update(batch *jobs.Batch) {
	now := time.Now()
	p.explain(batch, now)
	text := describeProgress(batch, batch.Done()-p.before, now.Sub(p.start))
	switch {
	case p.bar != nil:
		p.text.Store(&text)
		p.bar.SetCurrent(int64(batch.Done()))
	case batch.Finished() || now.After(p.nextLine):
		say("%s  %s", text[0], text[1])
		p.gap = min(2*p.gap, lastLineGap)
		p.nextLine = now.Add(p.gap)
	}
}

// explain says, once for each spell, why jobs cannot start. A worker that is
// only reconnecting gets a moment first.
func (p *progress) explain(batch *jobs.Batch, now time.Time) {
	const moment = 2 * time.Second
	stuck := map[string]time.Time{}
	for _, wait := range batch.Waiting {
		if !wait.NoWorker {
			continue
		}
		since, known := p.stuck[wait.Reason]
		if !known {
			since = now
		} else if !since.IsZero() && now.Sub(since) > moment {
			since = time.Time{}
			p.note(describeWait(wait), wait.Hint)
		}
		stuck[wait.Reason] = since
	}
	p.stuck = stuck
}

// note prints a message above the bar.
func (p *progress) note(text, hint string) {
	if p.bar == nil {
		report("", text, hint)
		return
	}
	if text = plain(text); hint != "" {
		text += "\nhint: " + plain(hint)
	}
	_, _ = fmt.Fprintln(p.display, text)
}

func describeWait(wait jobs.Wait) string {
	return plural(wait.Jobs, "job") + " waiting: " + wait.Reason
}

func (p *progress) close() {
	if p.bar != nil {
		_, _ = os.Stderr.WriteString("\r") // the terminal's ^C has moved the cursor
		p.bar.Abort(false)                 // leaves it on the screen as it stands
		p.display.Wait()
	}
}

// describeProgress returns the figures and the counts. fresh is how many jobs
// have ended in the time given.
func describeProgress(batch *jobs.Batch, fresh int, elapsed time.Duration) [2]string {
	rate, eta := "-/s", "-"
	if fresh > 0 {
		perSecond := float64(fresh) / elapsed.Seconds()
		if rate = fmt.Sprintf("%.1f/s", perSecond); perSecond < 0.5 {
			rate = fmt.Sprintf("%.1f/min", perSecond*60)
		}
		eta = (time.Duration(float64(batch.Total-batch.Done()) / perSecond * float64(time.Second))).Round(time.Second).String()
	}
	return [2]string{fmt.Sprintf("%d/%d  %s  %s  ETA %s", batch.Done(), batch.Total, rate, batch.CostUSD.String(), eta), counts(batch)}
}
