package e2e

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/iotest"

	"sbx/client"
	"sbx/internal/testbed"
	"sbx/jobs"
)

func TestACommandCannotHideItsCPUTime(t *testing.T) {
	t.Parallel()
	w := sandboxed(t).inBackground()
	b := w.create("resource_limits: {timeout_seconds: 1800, max_cpu_seconds: 0.5}")
	if !strings.Contains(fmt.Sprint(b.inspect().Enforcement), "cgroups") {
		testbed.Without(t, "only a cgroup counts processes that nobody waits for")
	}
	b.prints("", holding("idle"))
	const unwaited = `$SIG{CHLD} = "IGNORE"; for (1..3000) { if (!fork) { $n++ while $n < 3e5; exit } wait }`
	equal(w, "children that nobody waits for", verdictOf(b.result("perl", "-e", unwaited)), "killed cpu")
	b.prints("alive", locked("idle"))
}

func TestACommandThatStopsItsKeeperLeavesNothingUnwatched(t *testing.T) {
	t.Parallel()
	b := sandboxed(t).inBackground().create(patient)
	for seconds := 1; b.exec("test -e own.up").code != 0; seconds *= 2 {
		b.expect(b.exec(holding("own")+"kill -STOP $PPID; sleep 9999", "--timeout", fmt.Sprint(seconds)), 124)
	}
	b.prints("gone", locked("own"))
}

func TestTheDiskLimitHoldsForQuickCommandsAndForUploads(t *testing.T) {
	t.Parallel()
	w := sandboxed(t)
	w.serve("--slots", "1")
	c := w.client("ada")
	b := w.elsewhere("SBX_TOKEN=" + w.token("user", "ada")).create("resource_limits: {timeout_seconds: 1800, max_disk_mb: 4}")
	equal(w, "a command that ends by itself", verdictOf(b.result("perl", "-e", `for (1..3) { open F, ">$_"; print F "x" x 2e6 }`)), "killed disk")
	b.prints("", "rm -f 1 2 3")

	content, stored := make([]byte, 3<<20), atomic.Int64{}
	var uploads sync.WaitGroup
	for n := range 8 {
		uploads.Go(func() {
			if c.Sandbox(b.id).WriteFile(t.Context(), fmt.Sprint("part", n), content) == nil {
				stored.Add(1)
			}
		})
	}
	uploads.Wait()
	equal(w, "of eight at once", stored.Load(), 1)
	b.prints("", "mv part* whole")
	must(t, c.Sandbox(b.id).WriteFile(t.Context(), "whole", content)) // in the place of the old
}

func TestInputThatBreaksOffDoesNotPassForWhole(t *testing.T) {
	t.Parallel()
	w := sandboxed(t)
	w.serve("--slots", "1")
	c := w.client("ada")
	made, err := c.CreateSandbox(t.Context(), client.SandboxOptions{})
	must(t, err)
	b, broken := box{w, made.ID}, errors.New("the pipe broke")
	for range 20 {
		stdin := io.MultiReader(strings.NewReader("half"), iotest.ErrReader(broken))
		if result, err := made.Exec(t.Context(), jobs.Exec{Shell: "cat > /dev/null && : > whole"}, client.Streams{Stdin: stdin}); !errors.Is(err, broken) {
			t.Fatalf("got %+v, %v", result, err)
		}
	}
	w.until("the commands have been killed", func() bool { return b.inspect().Running == 0 })
	b.prints("", "ls")
}

func TestCancellingKillsACommandWhateverItsInputIsDoing(t *testing.T) {
	t.Parallel()
	w := sandboxed(t)
	w.serve("--slots", "1")
	made, err := w.client("ada").CreateSandbox(t.Context(), client.SandboxOptions{})
	must(t, err)
	b := box{w, made.ID}
	for name, stdin := range map[string]io.Reader{"that never comes": blocked{t.Context()}, "that nothing reads": rand.Reader} {
		ctx, cancel := context.WithCancel(t.Context())
		shown, stdout := io.Pipe()
		var ended atomic.Bool
		go func() {
			_, err := made.Exec(ctx, jobs.Exec{Shell: "sleep 0.5; echo; sleep 9999", TimeoutSeconds: 9999}, client.Streams{Stdin: stdin, Stdout: stdout})
			ended.Store(errors.Is(err, context.Canceled))
			_ = stdout.CloseWithError(err)
		}()
		_, err := shown.Read(make([]byte, 1))
		cancel()
		must(t, err)
		w.until("the command is gone, with input "+name, func() bool { return ended.Load() && b.inspect().Running == 0 })
	}
}

// gVisor's own figures include the time that a process waits for a core.
func TestACommandIsChargedNoMoreCPUTimeThanItsSandboxUsed(t *testing.T) {
	t.Parallel()
	b := sandboxed(t).needTier("gvisor").inBackground().create(patient, "--tier", "gvisor")
	charged := b.result("sh", "-c", "for i in $(seq 30); do perl -e '$n++ while $n < 1e6' & done; wait").Usage.CPUSeconds
	b.prints("", "sleep 0.2") // so that the monitor looks once more
	if used := b.inspect().Usage.CPUSeconds; charged > used || charged < used/4 {
		t.Errorf("it is charged %v s of %v", charged, used)
	}
}

func TestNoJobWaitsBehindOneThatASandboxLeavesNoRoomFor(t *testing.T) {
	t.Parallel()
	w := sandboxed(t)
	w.serve("--slots", "2", "--memory", "1000")
	b := w.create(patient)
	large := w.detach(w.write("large.yaml", "priority: 9\njobs: [{shell: 'true', capability: {resource_limits: {max_memory_mb: 900}}}]"))
	equal(w, "a small job", each(w.submit(0, w.batch("small", job{"shell": "true", "capability": limits(job{"max_memory_mb": 100})})), statusOf), "completed")
	equal(w, "the large one meanwhile", len(w.results(large)), 0)
	w.ok("destroy", b.id)
	equal(w, "and afterwards", each(w.finished(large), statusOf), "completed")
}

func TestPaddingHidesNoCommandFromTheAuditLog(t *testing.T) {
	t.Parallel()
	b := sandboxed(t).inBackground().create(patient)
	padded, long := strings.Repeat(" ", 1000)+": middle"+strings.Repeat(" ", 1000), strings.Repeat(" ", 9000)+": end"
	b.prints("", padded)
	b.prints("", long)
	events := b.audit("--sandbox", b.id, "--category", "execution")
	equal(b.world, "whole", events[0].Target, "sh -c "+padded)
	contains(b.world, "cut", events[2].Target, "sh -c ", "…", ": end")
	equal(b.world, "its digest", events[2].Details["sha256"], any(fmt.Sprintf("%x", sha256.Sum256([]byte("sh -c "+long)))))
}
