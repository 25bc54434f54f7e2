package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"sbx/internal/testbed"
	"sbx/jobs"
)

// unique prints something else each time that it runs.
const unique = "od -An -N8 -tx8 /dev/urandom"

// gated returns jobs of which the two in the middle wait first.
func gated(n int, wait string) []job {
	list := make([]job, n)
	for i := range list {
		if list[i] = (job{"shell": unique}); i == n/2 || i == n/2+1 {
			list[i] = job{"shell": "echo waiting >&2; " + wait + unique, "timeout": 600}
		}
	}
	return list
}

// checkWhole checks that a batch has one completed result for each job, in order,
// and that earlier results have not changed.
func (w *world) checkWhole(name string, total int, earlier []jobs.Result) []jobs.Result {
	w.Helper()
	results := w.results(name)
	equal(w, "results", len(results), total)
	for i, r := range results {
		equal(w, "job", fmt.Sprint(r.ID, " ", r.Status), fmt.Sprint(i+1, " completed"))
	}
	now := byID(results)
	for _, before := range earlier {
		after := now[before.ID]
		equal(w, "a finished job", fmt.Sprint(after.JobID, after.Stdout, after.Worker), fmt.Sprint(before.JobID, before.Stdout, before.Worker))
	}
	equal(w, "counts", fmt.Sprint(w.reach(name, total, 0).Counts), fmt.Sprintf("map[completed:%d]", total))
	return results
}

func TestKilledHalfwayTheSameCommandResumes(t *testing.T) {
	onEachTier(t, "seccomp landlock", func(w *world, tier string) {
		wait, open := w.gate("go")
		command := []string{"submit", w.batch("half", gated(40, wait)...), "--tier", tier, "--slots", "2", "--results", "out.jsonl"}
		first := w.begin(command...)
		w.reach("half", 20, 2)
		for _, id := range []string{"21", "22"} {
			w.until("job "+id+" is waiting", func() bool { return w.sbx("logs", "half", id).stderr == "waiting\n" })
		}
		earlier, left := w.results("half"), first.footprint()
		equal(w, "finished before the kill", len(earlier), 20)
		if len(left.pids) < 5 {
			w.Fatalf("found only the processes %v", left.pids)
		}
		must(w.T, first.cmd.Process.Kill())
		first.wait()
		for _, pid := range left.pids { // with the gate still shut, and nobody to sweep
			w.until("process "+pid+" is gone", func() bool { return !alive(pid) })
		}

		open()
		w.expect(w.sbx(command...), 0, "resuming batch", "20 of 40 jobs done")
		w.checkClean(left)
		results := w.checkWhole("half", 40, earlier)
		for _, r := range results {
			equal(w, "attempts of job "+r.ID, r.Attempts > 1, r.ID == "21" || r.ID == "22")
		}
		equal(w, "the results file", w.read("out.jsonl"), w.ok("results", "half", "--json"))
		equal(w, "batches", strings.Count(w.ok("status", "--json"), "\n"), 1)
	})
}

func TestKilledAtFullSpeedAgainAndAgain(t *testing.T) {
	w := sandboxed(t)
	const total = 900
	wait, open := w.gate("go")
	list := gated(total, "")
	list[total-1] = job{"shell": wait + unique, "timeout": 600} // so that no round finishes the batch
	command := []string{"submit", w.batch("again", list...), "--slots", "4"}
	var earlier []jobs.Result
	var left footprint
	for round := 1; round <= 4; round++ {
		submit := w.begin(command...)
		w.reach("again", round*150, 0)
		earlier = append(earlier, w.results("again")...)
		left.cgroups = append(left.cgroups, submit.footprint().cgroups...)
		must(t, submit.cmd.Process.Kill())
		submit.wait()
	}
	open()
	w.expect(w.sbx(command...), 0, "resuming batch")
	w.checkClean(left)
	w.checkWhole("again", total, earlier)
}

// Streams reach the disk at different times, so a power cut can leave a
// checkpoint that counts records which are gone.
func TestAfterAPowerCutLostResultsAreRunAgain(t *testing.T) {
	w := sandboxed(t)
	wait, open := w.gate("go")
	command := []string{"submit", w.batch("cut", gated(60, wait)...), "--slots", "2"}
	first := w.begin(command...)
	w.reach("cut", 30, 2)
	earlier := w.results("cut")
	must(t, first.cmd.Process.Kill())
	first.wait()
	blocks, _ := filepath.Glob(w.data() + "/store/jetstream/*/streams/SBX_STATE/msgs/*.blk")
	equal(w, "blocks of records", len(blocks), 1)
	must(t, os.Truncate(blocks[0], int64(len(w.read(blocks[0]))*2/3)))

	open()
	w.expect(w.sbx(command...), 0, "resuming batch")
	results := w.checkWhole("cut", 60, earlier[:10])
	equal(w, "the last job before the cut ran again", results[29].Stdout != earlier[29].Stdout, true)
}

func TestAShutdownThatSignalsEveryProcessLeavesNoVerdict(t *testing.T) {
	w := sandboxed(t)
	wait, open := w.gate("go")
	command := []string{"submit", w.batch("stop", slices.Repeat([]job{{"shell": "echo up; " + wait, "timeout": 600}}, 8)...), "--slots", "8"}
	first := w.begin(command...)
	w.reach("stop", 0, 8)
	for i := range 8 {
		w.until("the job is up", func() bool { return w.ok("logs", "stop", fmt.Sprint(i+1)) == "up\n" })
	}
	pids := first.footprint().pids
	must(t, first.cmd.Process.Signal(syscall.SIGSTOP)) // so that it finds all of it done at once
	for _, pid := range append(pids, fmt.Sprint(first.cmd.Process.Pid)) {
		n, _ := strconv.Atoi(pid)
		_ = syscall.Kill(n, syscall.SIGTERM) // a short sleep may have ended
	}
	must(t, first.cmd.Process.Signal(syscall.SIGCONT))
	w.expect(first.wait(), 143, "stopped with 0 of 8 jobs done")
	open()
	w.env = append(w.env, "PATH="+w.tools+":/usr/bin:/bin")
	w.expect(w.sbx(command...), 0, "resuming batch", "warning: PATH has changed")
}

func TestASuspendedReaderHoldsNobodyUp(t *testing.T) {
	w := sandboxed(t)
	wait, open := w.gate("go")
	file := w.batch("z", job{"shell": wait + "echo done", "timeout": 600})
	first := w.begin("submit", file)
	w.reach("z", 0, 1)
	must(t, first.cmd.Process.Signal(syscall.SIGINT))
	first.wait()

	reader := w.start("logs", "-f", "z", "1")
	w.until("the reader hosts the store", func() bool { return strings.Contains(reader.stderr.String(), "the command that ran them has ended") })
	must(t, reader.cmd.Process.Signal(syscall.SIGTSTP))
	w.until("it is suspended", func() bool {
		return strings.Contains(w.read(fmt.Sprintf("/proc/%d/stat", reader.cmd.Process.Pid)), ") T ")
	})
	open()
	got := w.sbx("submit", file)
	must(t, reader.cmd.Process.Signal(syscall.SIGCONT))
	w.expect(got, 0, "resuming batch")
	equal(w, "followed", w.expect(reader.wait(), 0).stdout, "done\n")
}

func TestRootLeavesAUsersStoreAlone(t *testing.T) {
	if os.Geteuid() != 0 {
		testbed.Without(t, "this test needs root")
	}
	w := newWorld(t, ordinaryUser)
	w.ok("status")
	w.uid = 0
	w.expect(w.sbx("status"), 1, "belongs to user 4242", "hint: ")
	w.uid = ordinaryUser
	w.ok("status")
}

func TestCtrlCStopsCleanlyAndSaysHowToResume(t *testing.T) {
	w := sandboxed(t)
	wait, open := w.gate("go")
	file := w.batch("my batch", gated(10, wait)...)
	first := w.begin("submit", file, "--new", "--slots", "2")
	w.reach("my batch", 5, 2)
	earlier, left := w.results("my batch"), first.footprint()
	must(t, syscall.Kill(-first.cmd.Process.Pid, syscall.SIGINT)) // the whole group, as a terminal does
	resume := sbx + " submit 'my batch.jsonl' --slots 2"
	w.expect(first.wait(), 130, "to resume: "+resume+"\n")
	w.checkClean(left)
	batch := w.reach("my batch", 5, 0)
	equal(w, "status", fmt.Sprint(batch.State, batch.Running, batch.Queued), "queued0 5")

	open()
	w.expect(w.sh(resume), 0, "resuming batch "+batch.ID)
	for _, r := range w.checkWhole("my batch", 10, earlier) {
		equal(w, "attempts", r.Attempts, 1)
	}
	if again := w.submit(0, file)[0]; again.Batch == batch.ID {
		t.Error("a finished batch was resumed")
	}
}

func TestChangedContentOrNewIsAnotherRun(t *testing.T) {
	w := sandboxed(t)
	wait, _ := w.gate("never")
	file := w.batch("b", job{"shell": wait, "upload": []string{"input"}})
	begin := func(args ...string) string {
		submit := w.begin(append([]string{"submit", file}, args...)...)
		must(t, submit.cmd.Process.Signal(syscall.SIGTERM))
		return strings.Fields(w.expect(submit.wait(), 143).stderr)[0]
	}
	w.write("input", "one")
	got := []string{begin(), begin(), begin("--new")}
	w.write("input", "two")
	equal(w, "first words", strings.Join(append(got, begin()), " "), "batch resuming batch batch")
}

func TestCommandsShareADataDirectoryWhicheverEndsFirst(t *testing.T) {
	for _, order := range [][2]string{{"host", "guest"}, {"guest", "host"}} {
		t.Run(order[0]+" ends first", func(t *testing.T) {
			w := sandboxed(t)
			const total = 120
			submits, opens := map[string]*running{}, map[string]func(){}
			for _, name := range []string{"host", "guest"} {
				wait, open := w.gate(name)
				submit := w.begin("submit", w.batch(name, gated(total, wait)...), "--slots", "2")
				submits[name], opens[name] = submit, open
			}
			w.reach("host", total/2, 2)
			w.reach("guest", total/2, 2)
			follower := w.start("logs", "-f", order[1], fmt.Sprint(total/2+1))
			for _, name := range order {
				opens[name]()
				for !submits[name].ended() {
					equal(w, "batches in status", strings.Count(w.ok("status", "--json"), "\n"), 2)
				}
				w.expect(submits[name].wait(), 0)
			}
			for _, name := range order {
				for _, r := range w.checkWhole(name, total, nil) {
					equal(w, "attempts", r.Attempts, 1)
				}
			}
			equal(w, "followed output", w.expect(follower.wait(), 0).stderr, "waiting\n")
			w.checkClean(footprint{})
		})
	}
}

func TestBusyCommandsRideOutEachOthersEnds(t *testing.T) {
	w := sandboxed(t)
	var submits []*running
	for i := range 5 {
		name := fmt.Sprint("b", i)
		submits = append(submits, w.start("submit", w.batch(name, gated(30+40*i, "")...)))
	}
	for i, submit := range submits {
		for !submit.ended() {
			w.ok("status")
		}
		equal(w, "complaints", strings.Contains(w.expect(submit.wait(), 0).stderr, "level="), false)
		w.checkWhole(fmt.Sprint("b", i), 30+40*i, nil)
	}
}

func TestTwoSubmitsOfOneBatchShareItsJobs(t *testing.T) {
	w := sandboxed(t)
	wait, open := w.gate("go")
	file := w.batch("twice", gated(20, wait)...)
	a, b := w.start("submit", file, "--slots", "1", "--results", "-"), w.begin("submit", file, "--slots", "1", "--results", "-")
	w.reach("twice", 10, 2)
	open()
	equal(w, "their results", w.expect(a.wait(), 0).stdout, w.expect(b.wait(), 0).stdout)
	w.checkWhole("twice", 20, nil)
}
