package e2e

import (
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"time"

	"sbx/jobs"
)

// loopback returns an address that no other test listens on, so that a process
// finds its port free again after a restart.
func loopback() string {
	return fmt.Sprintf("127.%d.%d.%d", 1+rand.IntN(250), rand.IntN(250), 1+rand.IntN(250))
}

// elsewhere returns another machine: the same tools and project, but a home of its own.
func (w *world) elsewhere(env ...string) *world {
	w.Helper()
	other := newWorld(w.T, w.uid)
	other.dir, other.tools = w.dir, w.tools
	other.env = append(append(other.env, "PATH="+w.tools+":"+systemPath), env...)
	return other
}

// A daemon is a server or worker, which a test may stop and start again.
type daemon struct {
	*running
	ready   *regexp.Regexp
	program string // if not sbx
	args    []string
	// name is what the first group of ready matched.
	name string
	// past is the log of its earlier lives.
	past string
}

var (
	serving       = regexp.MustCompile(`msg=serving api="?([^ ,"]+)`)
	takingJobs    = regexp.MustCompile(`msg="taking jobs" worker=(\S+)`)
	brokerChatter = regexp.MustCompile(`.* \[INF\] .*\n`)
)

// daemon starts sbx, and waits until its log matches ready.
func (w *world) daemon(ready *regexp.Regexp, args ...string) *daemon {
	w.Helper()
	d := &daemon{running: &running{w: w}, ready: ready, args: args}
	// After the last life has ended: a killed worker leaves its cgroups to the next command.
	w.Cleanup(func() { w.sbx("run", "true") })
	d.restart()
	return d
}

func (d *daemon) restart() {
	w := d.w
	w.Helper()
	d.past += d.stderr.String()
	var r *running
	if d.program == "" {
		r = w.start(d.args...)
	} else {
		r = w.launch(w.command(append([]string{d.program}, d.args...)...))
	}
	d.running = r
	w.Cleanup(func() {
		r.signal(syscall.SIGCONT)
		r.signal(syscall.SIGTERM)
		select {
		case <-r.done:
		case <-time.After(time.Second): // it is draining, and the launch's own clean-up signals again
		}
		if w.Failed() {
			log := brokerChatter.ReplaceAllString(r.stderr.String(), "")
			w.Logf("the log of %q ends:\n%s", r.cmd.Args[:2], log[max(len(log)-2000, 0):])
		}
	})
	d.awaitLog(d.ready)
	d.name = d.ready.FindStringSubmatch(r.stderr.String())[1]
}

func (d *daemon) log() string { return d.past + d.stderr.String() }

func (r *running) signal(signal syscall.Signal) { _ = r.cmd.Process.Signal(signal) } // it may have ended

func (r *running) kill() {
	r.signal(syscall.SIGKILL)
	r.wait()
}

func (r *running) awaitLog(pattern *regexp.Regexp) {
	r.w.Helper()
	r.w.until("the log matches "+pattern.String(), func() bool {
		ended := r.ended()
		found := pattern.MatchString(r.stderr.String())
		if ended && !found {
			r.w.Fatalf("ended before its log matched %s: %v", pattern, r.wait())
		}
		return found
	})
}

// serve starts a server with no worker of its own, unless args say otherwise.
func (w *world) serve(args ...string) *daemon {
	w.Helper()
	return w.daemon(serving, append([]string{"serve", "--listen", loopback() + ":7420", "--slots", "0"}, args...)...)
}

func (w *world) token(args ...string) string {
	w.Helper()
	return strings.TrimSpace(w.ok(append([]string{"token"}, args...)...))
}

// join starts a worker of this world's server on another machine.
func (w *world) join(args ...string) *daemon {
	w.Helper()
	d := w.elsewhere().daemon(takingJobs, append([]string{"worker", "--join", w.token("worker")}, args...)...)
	w.until("the server knows the worker", func() bool { return w.worker(d.name).Name != "" })
	return d
}

// worker returns a live worker as the server knows it, or nothing.
func (w *world) worker(name string) jobs.Worker {
	w.Helper()
	workers := append(decodeLines[jobs.Worker](w, w.ok("workers", "--json")), jobs.Worker{})
	return workers[slices.IndexFunc(workers, func(found jobs.Worker) bool { return found.Name == name || found.Name == "" })]
}

// detach submits a batch to the server, and returns its id.
func (w *world) detach(args ...string) string {
	w.Helper()
	return strings.TrimSpace(w.ok(append([]string{"submit", "--detach"}, args...)...))
}

func (w *world) status(batch string) *jobs.Batch {
	w.Helper()
	return &decodeLines[jobs.Batch](w, w.ok("status", batch, "--json"))[0]
}

// finished waits for the end of a batch, and returns its results, which must agree with its status.
func (w *world) finished(batch string) []jobs.Result {
	w.Helper()
	var status *jobs.Batch
	w.until("batch "+batch+" has finished", func() bool {
		status = w.status(batch)
		return status.Finished()
	})
	results, counts := w.results(batch), map[jobs.Status]int{}
	for _, r := range results {
		counts[r.Status]++
	}
	equal(w, "results", len(results), status.Total)
	equal(w, "counts", fmt.Sprint(status.Counts), fmt.Sprint(counts))
	return results
}

// each returns one word for each result.
func each[T any](results []jobs.Result, word func(jobs.Result) T) string {
	words := make([]any, len(results))
	for i, r := range results {
		words[i] = word(r)
	}
	return strings.TrimSpace(fmt.Sprintln(words...))
}

func statusOf(r jobs.Result) jobs.Status { return r.Status }
func attemptsOf(r jobs.Result) int       { return r.Attempts }
func workerOf(r jobs.Result) string      { return r.Worker }
