package main

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"time"
)

// The most for a command that has the broker in it, and for one that talks to a server.
const embeddedMemory, clientMemory = 400e6, 200e6

// scale takes the small batch before and after the large one, which is too long to repeat.
func (b *bench) scale() ([]row, error) {
	few, many := b.size(10_000), b.size(100_000)
	small, badSmall := b.writeTrue(few)
	large, badLarge := b.writeTrue(many)
	if err := errors.Join(badSmall, badLarge); err != nil {
		return nil, err
	}
	before, err := rate(few, b.submit("seccomp", small))()
	if err = errors.Join(err, os.RemoveAll(b.path("data"))); err != nil {
		return nil, err
	}
	var peak float64
	sustained, err := rate(many, b.watched(&peak, b.sbx, "submit", "--tier", "seccomp", large))()
	if err != nil {
		return nil, err
	}
	read, err := b.readResults(fmt.Sprint("true-", many), many)
	if err != nil {
		return nil, err
	}
	after, err := rate(few, b.submit("seccomp", small))()
	if err != nil {
		return nil, err
	}
	work := fmt.Sprintf("%d × /bin/true", many)
	return append([]row{
		ratio(work, perSecond, series{sustained, sustained}, fmt.Sprint("for ", few), series{before, after}, target{least: 0.9}),
		alone(work+", peak memory", megabytes, series{peak}, target{most: embeddedMemory}),
	}, read.rows(work, embeddedMemory)...), nil
}

// watched is whole, and sets peak to the command's largest resident size.
func (b *bench) watched(peak *float64, args ...string) side {
	return timed(func() (err error) {
		*peak, err = finishWatched(b.command(args...))
		return err
	})
}

// A reading is what sbx results took.
type reading struct {
	peak       float64
	start      time.Time
	first, all time.Duration
	lines      int
}

func (r *reading) Write(p []byte) (int, error) {
	if r.lines == 0 {
		r.first = time.Since(r.start)
	}
	r.lines += bytes.Count(p, []byte("\n"))
	return len(p), nil
}

func (r *reading) rows(work string, mostMemory float64) []row {
	return []row{
		alone(work+", first result after", seconds, series{r.first.Seconds()}, target{most: 1}),
		alone(work+", last result after", seconds, series{r.all.Seconds()}, target{}),
		alone(work+", peak memory of results", megabytes, series{r.peak}, target{most: mostMemory}),
	}
}

func (b *bench) readResults(batch string, jobs int) (_ *reading, err error) {
	r, c := &reading{start: time.Now()}, b.command(b.sbx, "results", batch, "--json")
	c.Stdout = r
	r.peak, err = finishWatched(c)
	if r.all = time.Since(r.start); err == nil && r.lines != jobs {
		err = fmt.Errorf("there are %d results for %d jobs", r.lines, jobs)
	}
	return r, err
}

// million has a server with no worker, and cancels the batch to give each job a result.
func (b *bench) million() (rows []row, err error) {
	few, many := 100, b.size(1_000_000)
	small, badSmall := b.writeTrue(few)
	large, badLarge := b.writeTrue(many)
	if err := errors.Join(badSmall, badLarge); err != nil {
		return nil, err
	}
	server, c, err := b.serve("serve", "--slots", "0", "--nats-listen", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	work, serverPeak := fmt.Sprintf("%d jobs", many), watchMemory(server.Process.Pid)
	defer func() {
		c.Close()
		peak := serverPeak()
		if err = errors.Join(err, server.stop()); err == nil {
			rows = append(rows, alone(work+", peak memory of the server", megabytes, series{peak}, target{}))
		}
	}()
	var peak float64
	took, err := b.watched(&peak, b.sbx, "submit", "--detach", "--name", "large", large)()
	if err = errors.Join(err, finish(b.command(b.sbx, "submit", "--detach", "--name", "small", small))); err != nil {
		return nil, err
	}
	status, err := b.alternate(2*b.rounds, medianOf(10, b.whole(b.sbx, "status", "large")), medianOf(10, b.whole(b.sbx, "status", "small")))
	if err = errors.Join(err, finish(b.command(b.sbx, "cancel", "large"))); err != nil {
		return nil, err
	}
	read, err := b.readResults("large", many)
	if err != nil {
		return nil, err
	}
	return append([]row{
		alone(work+", accepted in", seconds, series{took}, target{}),
		alone(work+", peak memory of submit", megabytes, series{peak}, target{most: clientMemory}),
		ratio(work+", status", milliseconds, status[0], fmt.Sprint("for ", few), status[1], target{most: 1.1}),
	}, read.rows(work+", cancelled", clientMemory)...), nil
}
