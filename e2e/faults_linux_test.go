package e2e

import (
	"fmt"
	"net"
	"os"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"sbx/internal/testbed"
	"sbx/jobs"
)

func TestSIGTERMDrainsAWorkerAndASecondHandsItsJobsBack(t *testing.T) {
	t.Parallel()
	w := sandboxed(t)
	w.serve()
	first, openFirst := w.gate("first")
	second, openSecond := w.gate("second")
	worker := w.join("--slots", "2")
	id := w.detach(w.batch("drain", job{"shell": first, "timeout": 600}, job{"shell": second, "timeout": 600}, job{"shell": "true"}))
	w.reach(id, 0, 2)
	footprint := worker.footprint()

	worker.signal(syscall.SIGTERM)
	w.until("it is draining", func() bool { return w.worker(worker.name).State == jobs.WorkerDraining })
	openFirst()
	status := w.reach(id, 1, 1)
	equal(w, "waiting", fmt.Sprint(status.Waiting[0].Jobs, status.Waiting[0].NoWorker), "1 true")

	worker.signal(syscall.SIGTERM)
	w.expect(worker.wait(), 0)
	worker.w.checkClean(footprint)
	w.until("it is off the list", func() bool { return w.ok("workers", "--json") == "" })
	heir := w.join()
	w.reach(id, 2, 1)
	heir.signal(syscall.SIGTERM)
	heir.awaitLog(regexp.MustCompile("draining"))
	openSecond()
	w.expect(heir.wait(), 0)
	results := w.finished(id)
	equal(w, "workers", each(results, workerOf), strings.Join([]string{worker.name, heir.name, heir.name}, " "))
	equal(w, "attempts", each(results, attemptsOf), "1 1 1")
}

func TestAJobFarLongerThanTheAckWaitRunsOnce(t *testing.T) {
	t.Parallel()
	w := sandboxed(t)
	w.serve("--ack-wait", "2s")
	w.join()
	w.join()
	equal(w, "attempts", each(w.submit(0, "--", "sleep", "10"), attemptsOf), "1")
}

func TestADeadWorkersJobsRestartElsewhereWithin30Seconds(t *testing.T) {
	t.Parallel()
	w := sandboxed(t)
	w.serve()
	// A machine that loses power closes no connection, which a paused process mimics.
	killed, unplugged := w.join("--slots", "2"), w.join("--slots", "2")
	id := w.detach(w.repeated("orphans", 4, `[ "$SBX_ATTEMPT" = 2 ] || sleep 500; `+stamp, ""))
	w.reach(id, 0, 4)
	heir := w.join("--slots", "4")
	died := time.Now()
	killed.kill()
	unplugged.signal(syscall.SIGSTOP)
	for _, r := range w.finished(id) {
		after := time.Unix(0, int64(atoi(w, r.Stdout))).Sub(died)
		if t.Logf("restarted after %v", after); after > 30*time.Second || r.Worker != heir.name {
			t.Errorf("got %+v", r)
		}
	}
}

func TestAJobThatKeepsKillingWorkersIsAnErrorAndItsNeighbourIsNot(t *testing.T) {
	t.Parallel()
	w := sandboxed(t)
	w.serve("--ack-wait", "1s")
	worker := w.join("--slots", "2", "--allow-tier", "process")
	// Until the last attempt, the killer makes sure that its neighbour is running.
	const last = `[ "$SBX_ATTEMPT" = 5 ]`
	id := w.detach("--tier", "process", w.batch("poison",
		job{"timeout": 600, "shell": fmt.Sprintf(`cd %s; until [ -s pid ] && { %s || [ -e here-$SBX_ATTEMPT ]; }; do sleep 0.02; done; pid=$(cat pid); rm pid; kill -9 $pid; sleep 500`, w.dir, last)},
		job{"timeout": 600, "shell": fmt.Sprintf(`cd %s; touch here-$SBX_ATTEMPT; %s && sleep 3 || sleep 500`, w.dir, last)}))
	for range 5 {
		must(t, os.WriteFile(w.path("pid"), fmt.Append(nil, worker.cmd.Process.Pid), 0o600))
		w.expect(worker.wait(), -1)
		worker.restart()
	}
	results := w.finished(id)
	equal(w, "statuses", each(results, statusOf), "error completed")
	equal(w, "message", results[0].Message, "gave up after 5 attempts: its worker was lost each time")
}

func TestSubmitRidesOutARestartOfTheServer(t *testing.T) {
	t.Parallel()
	w := sandboxed(t)
	server := w.serve()
	w.join("--slots", "4")
	wait, open := w.gate("go")
	laptop := w.elsewhere("SBX_TOKEN=" + w.token("user", "ada"))
	clients := []*running{
		laptop.begin("submit", w.batch("remote", gated(4, wait)...), "--results", "-"),
		w.begin("submit", w.batch("socket", gated(4, wait)...), "--results", "-"),
	}
	w.reach("remote", 2, 2)
	w.reach("socket", 2, 2)

	server.kill()
	open() // so their results wait in the worker
	clients = append(clients, laptop.start("submit", w.batch("late", gated(4, wait)...), "--results", "-"))
	for _, client := range clients {
		client.awaitLog(regexp.MustCompile("still trying"))
	}
	server.restart()
	for _, client := range clients {
		equal(w, "attempts", each(decodeLines[jobs.Result](w, w.expect(client.wait(), 0).stdout), attemptsOf), "1 1 1 1")
	}
	equal(w, "batches", strings.Count(w.ok("status", "--json"), "\n"), 3)
}

// smallDisk mounts a file system of 64 MiB as the world's data directory, for sbx
// alone. fill takes up all that is free, and empty gives that back.
func (w *world) smallDisk() (fill, empty func()) {
	w.Helper()
	if os.Geteuid() != 0 {
		testbed.Without(w.T, "this test needs root")
	}
	must(w.T, os.MkdirAll(w.data(), 0o700))
	holder := w.launch(w.command("/usr/bin/unshare", "--mount", "/bin/sh", "-c", `mount -t tmpfs -o size=64m disk "$0" && echo ready >&2 && exec sleep 600`, w.data()))
	holder.awaitLog(regexp.MustCompile("ready"))
	pid := fmt.Sprint(holder.cmd.Process.Pid)
	w.wrapper = []string{"/usr/bin/nsenter", "--mount=/proc/" + pid + "/ns/mnt", "--wd=" + w.dir}
	filler := "/proc/" + pid + "/root" + w.data() + "/filler"
	fill = func() { w.expect(w.sh(`head -c 100M /dev/zero >>"$1"`, filler), 1, "No space left") }
	return fill, func() { must(w.T, os.Remove(filler)) }
}

func TestAFullDiskRefusesNewBatchesAndKeepsResults(t *testing.T) {
	t.Parallel()
	w := sandboxed(t)
	fill, empty := w.smallDisk()
	server := w.serve()
	w.join("--slots", "4")
	first, openFirst := w.gate("first")
	second, openSecond := w.gate("second")
	const output = "head -c 20000 /dev/urandom | od -An | head -c 30000"
	id := w.detach(w.batch("running", slices.Concat(
		slices.Repeat([]job{{"shell": first + output, "timeout": 600}}, 20), slices.Repeat([]job{{"shell": second + output, "timeout": 600}}, 20))...))
	w.reach(id, 0, 4)

	w.expect(w.sh("head -c 80M /dev/urandom >big"), 0)
	w.expect(w.sbx("submit", w.batch("big", job{"shell": "true", "upload": "big"})), 3, "out of space")
	w.ok("cancel", w.detach("--", "true")) // which left nothing behind

	fill()
	server.awaitLog(regexp.MustCompile("using the reserve"))
	w.expect(w.sbx("submit", "--", "true"), 3, "out of space", "hint: ")
	openFirst()
	w.reach(id, 20, 4)

	// With the reserve gone too, the worker keeps the results until there is room.
	fill()
	openSecond()
	server.awaitLog(regexp.MustCompile("the store has failed"))
	empty()
	w.until("the server is back", func() bool { return len(serving.FindAllString(server.log(), -1)) > 1 })
	for _, r := range w.finished(id) {
		equal(w, "a result", fmt.Sprint(r.Status, r.Attempts, len(r.Stdout)), "completed1 30000")
	}
	w.until("new batches are taken", func() bool { return w.sbx("submit", "--", "true").code == 0 })
}

func TestRunSaysThatTheDiskIsFull(t *testing.T) {
	t.Parallel()
	w := sandboxed(t)
	fill, _ := w.smallDisk()
	fill()
	w.expect(w.sbx("run", "sh", "-c", "echo hello >/tmp/file || exit 3"), 3, "no space left on the disk of the data directory")
}

func TestAWorkerWithAFullDiskStepsBackAndSpoilsNoJob(t *testing.T) {
	t.Parallel()
	w := sandboxed(t)
	w.serve()
	machine := w.elsewhere()
	fill, empty := machine.smallDisk()
	worker := machine.daemon(takingJobs, "worker", "--join", w.token("worker"))
	remount := func(inodes int) {
		w.expect(w.sh(`"$1" "$2" mount -o remount,nr_inodes=$3 "$4"`, machine.wrapper[0], machine.wrapper[1], fmt.Sprint(inodes), machine.data()), 0)
	}
	used := w.sh(`"$1" "$2" df --output=iused "$3" | tail -1`, machine.wrapper[0], machine.wrapper[1], machine.data())
	remount(atoi(w, used.stdout)) // each sandbox needs a few folders
	id := w.detach(w.repeated("spared", 20, "true", ""))
	w.until("the tier is withdrawn", func() bool { return strings.Contains(w.worker(worker.name).Trouble, "no space left") })
	equal(w, "reason", w.status(id).Waiting[0].Reason, "no worker offers the seccomp tier")
	remount(100_000)
	for _, r := range w.finished(id) {
		equal(w, "a result", fmt.Sprint(r.Status, r.Attempts), "completed1")
	}

	fill() // sandboxes can still be made, but no job can write
	id = w.detach(w.repeated("writing", 20, "echo hello >file", ""))
	w.until("the tier is withdrawn", func() bool { return strings.Contains(w.worker(worker.name).Trouble, "no space left") })
	empty()
	equal(w, "completed", strings.Count(each(w.finished(id), statusOf), "completed"), 20)
}

func TestAPausedWorkerGivesNoTimeout(t *testing.T) {
	t.Parallel()
	w := sandboxed(t)
	w.serve()
	worker := w.join()
	wait, open := w.gate("go")
	id := w.detach(w.batch("paused", job{"shell": "echo started; " + wait, "timeout": 8}))
	w.until("the job has started", func() bool { return w.ok("logs", id, "1") != "" })
	worker.signal(syscall.SIGSTOP)
	open()
	time.Sleep(9 * time.Second)
	worker.signal(syscall.SIGCONT)
	r := w.finished(id)[0]
	equal(w, "the result", fmt.Sprint(r.Status, r.Attempts), "completed2")
}

func TestAStoreOfAnotherVersionIsRefusedByEveryProcess(t *testing.T) {
	t.Parallel()
	w := sandboxed(t)
	server := w.serve()
	nc := connect(w, "", nats.InProcessServer(socket(w.data()+"/sockets/nats")))
	_, err := nc.Request("sbx.key.format", []byte("99"), patience)
	must(t, err)

	const message = "the store has format 99, and this sbx reads format 1"
	w.expect(server.wait(), 1, message, "hint: upgrade sbx")
	w.expect(w.sbx(server.args...), 1, message)
	w.expect(w.sbx("status"), 1, message)

	// A broker of the operator's own goes on, whatever is in it.
	url := w.plainBroker(w.data() + "/store")
	machine := w.elsewhere()
	machine.expect(machine.sbx("worker", "--nats", url), 1, message, "hint: upgrade sbx")
	machine.expect(machine.sbx("scheduler", "--nats", url, "--listen", "127.0.0.1:0"), 1, message)
}

// socket reaches a broker through the private socket of its data directory.
type socket string

func (s socket) InProcessConn() (net.Conn, error) { return net.Dial("unix", string(s)) }
