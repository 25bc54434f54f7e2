package e2e

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"sbx/jobs"
)

// stamp makes a job print when it ran.
const stamp = "date +%s%N"

func atoi(w *world, text string) int {
	w.Helper()
	n, err := strconv.Atoi(strings.TrimSpace(text))
	must(w.T, err)
	return n
}

// stamps returns when the jobs that printed a stamp did so, in order.
func stamps(w *world, results []jobs.Result) (times []int) {
	for _, r := range results {
		if r.Status == jobs.Completed {
			times = append(times, atoi(w, r.Stdout))
		}
	}
	slices.Sort(times)
	return times
}

func between(times []int, from, to int) int {
	return len(slices.DeleteFunc(slices.Clone(times), func(t int) bool { return t < from || t > to }))
}

// repeated writes a batch that runs one job many times, with some more keys.
func (w *world) repeated(name string, samples int, shell, more string) string {
	w.write(name+".yaml", fmt.Sprintf("jobs: [{shell: %q, timeout: 600}]\nsamples: %d\n%s\n", shell, samples, more))
	return name + ".yaml"
}

func TestASmallBatchIsNotStuckBehindAHugeOne(t *testing.T) {
	w := sandboxed(t)
	w.serve()
	w.join("--slots", "2")
	huge := w.detach(w.repeated("huge", 100_000, stamp, ""))
	w.reach(huge, 100, 0)
	w.submit(0, w.repeated("small", 10, stamp, ""))
	small := w.status("small")
	w.reach(huge, w.status(huge).Done()+1, 0)

	meanwhile := between(stamps(w, w.results(huge)), int(small.CreatedAt.UnixNano()), int(small.FinishedAt.UnixNano()))
	if t.Logf("%d jobs of the huge batch ran meanwhile", meanwhile); meanwhile >= 200 {
		t.Fail()
	}
	w.ok("rm", "--force", huge)
}

func TestAHigherPriorityGoesFirst(t *testing.T) {
	w := sandboxed(t)
	url := w.plainBroker(w.path("store"))
	w.daemon(serving, "scheduler", "--nats", url, "--listen", "127.0.0.1:0")
	var ids []string
	for _, keys := range []string{"priority: -1", "", "priority: 5"} {
		ids = append(ids, w.detach(w.repeated("batch", 20, stamp, keys)))
	}
	conn := connect(w, url)
	w.until("all jobs are on offer", func() bool { return offers(w, conn).Msgs == 60 })
	w.elsewhere().daemon(takingJobs, "worker", "--nats", url, "--slots", "1")
	var times []int
	for _, id := range slices.Backward(ids) {
		times = append(times, stamps(w, w.finished(id))...)
	}
	if len(times) != 60 || !slices.IsSorted(times) {
		t.Errorf("from the highest priority to the lowest, the jobs ran at %v", times)
	}
}

func TestMaxRunningHoldsAcrossWorkers(t *testing.T) {
	w := sandboxed(t)
	w.serve()
	w.join("--slots", "4")
	w.join("--slots", "4")
	wait, open := w.gate("go")
	// Those that no worker fits must not count against it.
	w.write("capped.yaml", fmt.Sprintf("max_running: 3\nsamples: 30\njobs:\n- {shell: 'true', requires: absent}\n- {shell: %q, timeout: 600}\n", stamp+"; "+wait+"sleep 0.05; "+stamp))
	id := w.detach("capped.yaml")
	equal(w, "reason", w.reach(id, 0, 3).Waiting[1].Reason, "max_running is 3")
	open()
	w.reach(id, 30, 0)
	var spans [][2]int
	for _, r := range w.results(id) {
		from, to, _ := strings.Cut(r.Stdout, "\n")
		spans = append(spans, [2]int{atoi(w, from), atoi(w, to)})
	}
	most := 0
	for _, span := range spans {
		most = max(most, len(slices.DeleteFunc(slices.Clone(spans), func(other [2]int) bool { return span[0] < other[0] || span[0] > other[1] })))
	}
	equal(w, "the most at once", most, 3)
}

func TestACappedBatchLeavesTheOtherSlotsFree(t *testing.T) {
	w := sandboxed(t)
	w.serve()
	w.join("--slots", "6")
	capped := w.detach(w.repeated("capped", 100_000, "true", "max_running: 1\npriority: 1"))
	w.reach(capped, 5, 0)
	wait, open := w.gate("go")
	other := w.detach(w.repeated("other", 20, wait, ""))
	done := w.status(capped).Done()
	w.reach(other, 0, 5)
	if meanwhile := w.status(capped).Done() - done; meanwhile > 200 {
		t.Errorf("%d capped jobs ran before the other slots were used", meanwhile)
	}
	open()
	w.ok("cancel", capped)
}

func TestALargeJobIsNotStuckBehindSmallOnes(t *testing.T) {
	w := sandboxed(t)
	w.serve()
	w.join("--slots", "8", "--memory", "2048")
	// They end at different times, so there is never room for the large one by chance.
	small := w.detach(w.repeated("small", 100_000, "sleep 0.1$$; sleep 0.0${SBX_JOB_ID#*-}; "+stamp, ""))
	equal(w, "running", w.reach(small, 10, 4).Running, 4)

	large := w.submit(0, w.repeated("large", 3, stamp+"; sleep 0.3; "+stamp, "capability: {resource_limits: {max_memory_mb: 2000}}"))
	w.reach(small, w.status(small).Done()+10, 0) // and they go on afterwards
	times := stamps(w, w.results(small))
	for _, r := range large {
		from, to, _ := strings.Cut(r.Stdout, "\n")
		equal(w, "small jobs beside a large one", between(times, atoi(w, from), atoi(w, to)), 0)
	}
	w.ok("cancel", small)
}
