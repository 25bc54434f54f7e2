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
}

func newProgress(batch *jobs.Batch) *progress {
	p := &progress{start: time.Now(), before: batch.Done(), gap: firstLineGap}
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
	return [2]string{fmt.Sprintf("%d/%d  %s  %s  ETA %s", batch.Done(), batch.Total, rate, dollars(batch.CostUSD), eta), counts(batch)}
}
