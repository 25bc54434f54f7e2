package e2e

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"

	"golang.org/x/sync/errgroup"

	"sbx/capability"
	"sbx/client"
	"sbx/jobs"
)

var peakLine = regexp.MustCompile(`VmHWM:\s+(\d+) kB`)

// peakMB returns the most memory that a process has had so far.
func (r *running) peakMB() int64 {
	kB, _ := strconv.ParseInt(peakLine.FindStringSubmatch(r.w.read(fmt.Sprintf("/proc/%d/status", r.cmd.Process.Pid)))[1], 10, 64)
	return kB >> 10
}

func (w *world) digest(file string) string {
	f, err := os.Open(w.path(file))
	must(w.T, err)
	defer f.Close()
	sum := sha256.New()
	_, err = io.Copy(sum, f)
	must(w.T, err)
	return fmt.Sprintf("%x", sum.Sum(nil))
}

func TestLargeFilesAndInputGoThroughARemoteWorkerInFlatMemory(t *testing.T) {
	w := sandboxed(t)
	server := w.serve("--sync", "1s")
	worker, user := w.join(), w.elsewhere("SBX_TOKEN="+w.token("user", "ada"))
	b := user.create(patient)
	for name, size := range map[string]int64{"file": 200 << 20, "input": 128 << 20} {
		f, err := os.Create(w.path(name))
		must(t, err)
		_, err = io.CopyN(f, rand.NewChaCha8([32]byte{name[0]}), size)
		must(t, errors.Join(err, f.Close()))
	}
	// The shell is there because a child's peak starts at that of the process which forked it.
	peak := func(script string) int64 {
		got := user.expect(user.sh(`id=$2; "$1" `+script+` & pid=$!
			while read -r _ kB _ < <(grep VmHWM /proc/$pid/status); do last=$kB; sleep 0.005; done 2>&-; wait $pid && echo $last >&2`, sbx, b.id), 0)
		kB, err := strconv.ParseInt(strings.TrimSpace(got.stderr), 10, 64)
		must(t, err)
		return kB >> 10
	}
	before := map[string]int64{"server": server.peakMB(), "worker": worker.peakMB(), "client": peak(`exec $id sleep 0.3`)}
	after := map[string]int64{"client": max(peak(`cp file $id:there`), peak(`cp $id:there back`), peak(`exec $id cat < input > output`))}
	// A reader that is slow must hold the command up, and not fill a buffer on the way.
	equal(w, "to a slow reader", user.sh(`"$1" exec $2 cat there | (sleep 2; wc -c)`, sbx, b.id).stdout, "209715200\n")
	after["server"], after["worker"] = server.peakMB(), worker.peakMB()

	b.prints(w.digest("file")+"  there", "sha256sum there")
	equal(w, "the file", w.digest("back"), w.digest("file"))
	equal(w, "the input", w.digest("output"), w.digest("input"))
	t.Logf("peak memory in MB, before %v and after %v", before, after)
	for who := range before {
		if after[who]-before[who] > 96 { // the collector lets up to 50 MB of garbage gather
			t.Errorf("the %s grew from %d to %d MB", who, before[who], after[who])
		}
	}
}

func TestACheckpointRestoresOnAnotherWorkerWithItsPolicy(t *testing.T) {
	t.Parallel()
	w := sandboxed(t).needTier("gvisor")
	server, first := w.serve(), w.join()
	image := w.saved("image.tar", w.saying("from the image\n"))
	b := w.create(patient+`user: root
filesystem_config: {mode: read_write, denied_paths: [/etc/protocols]}
rules: [{name: no-x, condition: {field: code, operator: matches, value: 'drop(?! nothing)'}, action: deny, message: nothing is dropped},
  {name: team, condition: {field: team, operator: ne, value: blue}, action: deny}]`, "--image", image, "--env", "KEPT=yes", "--context", "team=red")
	w.expect(b.exec("true"), 125, "Policy denied: Matched rule 'team'")
	b.prints("", "echo work > file; echo system > /etc/added; rm /says", "--context", "team=blue")
	w.ok("checkpoint", "save", b.id, "step.1")
	w.expect(w.sbx("checkpoint", "save", b.id, "step.1"), 1, "--force")
	must(t, os.Remove(image))
	first.kill()
	server.kill()
	server.restart()
	second := w.join()

	for _, tier := range []string{"seccomp", "gvisor"} {
		again := box{w, strings.TrimSpace(w.ok("checkpoint", "restore", "step.1", "--tier", tier))}
		equal(w, "the worker", again.inspect().Worker, second.name)
		w.expect(again.exec("true"), 125, "Matched rule 'team'")
		again.prints("work system yes", "echo $(cat file /etc/added /says /etc/protocols) $KEPT; : drop nothing", "--context", "team=blue")
		w.expect(again.exec("touch ran; : drop all", "--context", "team=blue", "--context", "code=fine"), 125, "Policy denied: nothing is dropped")
		again.prints("file", "ls", "--context", "team=blue")
	}
	w.expect(w.sbx("submit", w.batch("other", job{"from": "step.1", "shell": "true"})), 2, "the checkpoint step.1 lies on sha256:")
	w.expect(w.sbx("submit", w.batch("unknown", job{"from": "step.2", "shell": "true"})), 2, `no checkpoint has the name "step.2"`)
}

func TestABatchKeepsItsCheckpointAndSetsUpOnce(t *testing.T) {
	t.Parallel()
	w := sandboxed(t)
	w.serve()
	first := w.join("--label", "which=first")
	b := w.create(patient)
	b.prints("", "echo saved > file")
	w.ok("checkpoint", "save", b.id, "base")
	wait, open := w.gate("setup")
	w.write("batch.yaml", `samples: 6
jobs:
- {id: good, from: base, shell: 'cat file stamp; echo changed > file', setup: {shell: '`+wait+`head -c 8 /dev/urandom | od -An -tx8 > stamp', timeout: 600}}
- {id: bad, shell: 'true', setup: {shell: 'echo no such package >&2; test -e `+w.tools+`/mended'}}`)
	id := w.detach("batch.yaml")
	w.ok("checkpoint", "rm", "base")
	setups := func() (n int) {
		for _, e := range w.audit(id, "--category", "execution") {
			if e.Action == "start" && e.Details["step"] == "setup" {
				n++
			}
		}
		return n
	}
	// The worker that runs the set-up dies, and one of two others takes it over.
	w.until("the set-up has begun", func() bool { return setups() == 1 })
	w.join()
	w.join()
	first.kill()
	open()
	results := w.finished(id)
	equal(w, "statuses", each(results, statusOf), strings.Repeat("completed ", 6)+strings.TrimSpace(strings.Repeat("error ", 6)))
	for _, r := range results[:6] {
		equal(w, "what each starts with", r.Stdout, "saved\n"+results[0].Stdout[len("saved\n"):])
	}
	equal(w, "a failure", results[6].Message, "the set-up failed: exited with code 1: no such package")
	equal(w, "set-ups: the lost one, its successor and the bad one", setups(), 3)
	w.write(w.tools+"/mended", "")
	w.ok("retry", id)
	equal(w, "after a retry", setups(), 4)

	step := job{"shell": "ln -s /opt/elsewhere/python python"}
	results = w.submit(3, w.batch("dangling", job{"setup": step, "command": []string{"./python"}},
		job{"setup": step, "command": []string{"./own"}, "files": job{"own": "#!/no/such/program"}}))
	equal(w, "a missing interpreter of the set-up's, and of the job's own", each(results, statusOf), "error failed")
}

func TestALostWorkerIsAnErrorOfItsOwnAndNoExitCode(t *testing.T) {
	t.Parallel()
	w := sandboxed(t)
	server, worker := w.serve(), w.join()
	busy, idle, c := w.create(patient), w.elsewhere("SBX_TOKEN="+w.token("user", "ada")).create(patient), w.client("ada")

	// The server's end breaks a command off, and leaves the sandbox.
	broken := w.start("exec", busy.id, "--", "sh", "-c", "echo ran >> count; echo up; sleep 9999")
	w.until("the command is running", func() bool { return broken.stdout.String() == "up\n" })
	server.kill()
	server.restart()
	w.expect(broken.wait(), 125, "was not repeated")
	w.until("the command has been killed", func() bool { return busy.inspect().Running == 0 })
	busy.prints("ran", "cat count")

	cut := w.start("exec", busy.id, "--", "sh", "-c", "echo up; sleep 9999")
	w.until("the command is running", func() bool { return cut.stdout.String() == "up\n" })
	worker.kill()
	w.expect(cut.wait(), 125, "sandbox lost")
	if result, err := c.Sandbox(idle.id).Run(t.Context(), "true"); result != nil || !errors.Is(err, client.ErrSandboxLost) {
		t.Errorf("got %+v, %v", result, err)
	}
	if _, err := c.Sandbox(idle.id).ReadFile(t.Context(), "file"); !errors.Is(err, client.ErrSandboxLost) {
		t.Errorf("a transfer gave %v", err)
	}
	equal(w, "the status", fmt.Sprint(idle.inspect().Status, " ", idle.inspect().ExpiresAt.IsZero()), "lost true")
	equal(w, "the audit log", actions(w.audit("--sandbox", idle.id)), "sandbox:created sandbox:lost")
	w.ok("destroy", idle.id)
}

func TestAWorkerThatComesBackRemovesWhatWasGivenUp(t *testing.T) {
	t.Parallel()
	w := sandboxed(t)
	w.serve()
	worker := w.join("--memory", "1100")
	given, kept := w.create(patient), w.create(patient)
	_, err := w.client("ada").CreateSandbox(t.Context(), client.SandboxOptions{Wait: 1})
	equal(w, "a third has no room", errors.Is(err, client.ErrNoRoom), true)
	worker.signal(syscall.SIGSTOP)
	w.expect(given.exec("touch ran"), 125, "sandbox lost")
	worker.signal(syscall.SIGCONT)
	w.until("its memory is free again", func() bool { return w.worker(worker.name).ReservedMB == 512 })
	w.expect(given.exec("true"), 125, "sandbox lost")
	kept.prints("", "true")

	// Draining lets a command finish.
	last := w.start("exec", kept.id, "--", "sh", "-c", "echo up; until [ -e go ]; do sleep 0.05; done")
	w.until("the command is running", func() bool { return last.stdout.String() == "up\n" })
	worker.signal(syscall.SIGTERM)
	w.until("the worker drains", func() bool { return w.worker(worker.name).State == jobs.WorkerDraining })
	w.write("go", "")
	w.ok("cp", "go", kept.id+":")
	w.expect(last.wait(), 0)
	w.expect(worker.wait(), 0)
	worker.w.checkClean(footprint{})
}

// holdings is what a worker has of the machine.
type holdings struct{ descriptors, processes, cgroups, scratchFolders, mounts int }

func (d *daemon) holdings() holdings {
	pid := fmt.Sprint(d.cmd.Process.Pid)
	count := func(glob string) int {
		found, _ := filepath.Glob(glob)
		return len(found)
	}
	cgroups := 0
	for _, dir := range d.footprint().cgroups {
		cgroups += count(dir + "/*/cgroup.procs")
	}
	return holdings{
		count("/proc/" + pid + "/fd/*"), len(descendants(pid)), cgroups, count(d.w.data() + "/run/*/scratch/*"),
		strings.Count(d.w.read("/proc/"+pid+"/mountinfo"), "\n"),
	}
}

func TestFiftySandboxesWithOverlappingCommandsLeakNothing(t *testing.T) {
	w := sandboxed(t)
	server, worker, c := w.serve("--sync", "1s"), w.join("--memory", "50000"), w.client("ada")
	own, err := capability.Parse("own", []byte(patient))
	must(t, err)
	life := func(ctx context.Context, n int, all *barrier) error {
		b, err := c.CreateSandbox(ctx, client.SandboxOptions{Capability: own})
		if all.wait(); err != nil {
			return err
		}
		// Each of the first two ends only if the other runs meanwhile. The third ends with the sandbox.
		group, begun := new(errgroup.Group), make(chan struct{})
		for _, script := range []string{"touch a; until [ -e b ]; do sleep 0.02; done; cat own", "sleep 9999 & touch b; until [ -e a ]; do sleep 0.02; done; cat own"} {
			group.Go(func() error {
				<-begun
				r, err := b.Exec(ctx, jobs.Exec{Shell: script}, client.Streams{})
				if err == nil && r.Stdout != fmt.Sprint(n) {
					err = fmt.Errorf("sandbox %d gave %+v", n, r)
				}
				return err
			})
		}
		endless := make(chan error, 1)
		go func() {
			r, err := b.Exec(ctx, jobs.Exec{Shell: "cat", Terminal: &jobs.Window{}}, client.Streams{Stdin: blocked{ctx}, Stdout: io.Discard})
			if err == nil {
				err = fmt.Errorf("the result %+v", r)
			}
			endless <- err
		}()
		err = b.WriteFile(ctx, "own", fmt.Append(nil, n))
		close(begun)
		if err = errors.Join(err, group.Wait(), b.Destroy(ctx)); err == nil {
			if err = <-endless; errors.Is(err, client.ErrSandboxEnded) {
				return nil
			}
			err = fmt.Errorf("the endless command gave %w", err)
		}
		return err
	}
	round := func(sandboxes int) {
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		group, all := new(errgroup.Group), newBarrier(sandboxes)
		for n := range sandboxes {
			group.Go(func() error { return life(ctx, n, all) })
		}
		must(t, group.Wait())
	}
	round(1)
	w.until("the worker is idle", func() bool { return w.worker(worker.name).Sandboxes == 0 })
	before, one := worker.holdings(), w.create(patient)
	if with := worker.holdings(); with.descriptors <= before.descriptors || with.processes <= before.processes || with.scratchFolders <= before.scratchFolders ||
		with.cgroups <= before.cgroups && slices.Contains(one.inspect().Enforcement, "cgroups") {
		t.Fatalf("a sandbox does not show: %+v without it, and %+v with", before, with)
	}
	w.ok("destroy", one.id)
	for range 4 {
		round(50)
	}
	last := before
	w.until(fmt.Sprintf("the worker holds %+v again", before), func() bool {
		if now := worker.holdings(); now != last {
			t.Logf("it holds %+v", now)
			last = now
		}
		return last == before
	})
	w.until("its memory is free", func() bool { return w.worker(worker.name).ReservedMB == 0 })
	equal(w, "listed", w.ok("list", "--json"), "")

	// One goroutine for each sandbox would be 200 more than either has.
	for i, d := range []*daemon{worker, server} {
		most := []int{100, 180}[i]
		d.signal(syscall.SIGQUIT)
		if n := strings.Count(d.wait().stderr, "\ngoroutine "); n < 10 || n > most {
			t.Errorf("%s has %d goroutines", d.args[0], n)
		}
	}
}

// blocked is input that never comes.
type blocked struct{ ctx context.Context }

func (b blocked) Read([]byte) (int, error) {
	<-b.ctx.Done()
	return 0, io.EOF
}

type barrier struct{ sync.WaitGroup }

func newBarrier(n int) *barrier {
	b := &barrier{}
	b.Add(n)
	return b
}

func (b *barrier) wait() {
	b.Done()
	b.Wait()
}
