package e2e

import (
	"crypto/rand"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"sbx/jobs"
)

func limits(pairs job) job { return job{"resource_limits": pairs} }

// peakMemory follows a process's own peak resident size, in MiB, until it ends.
func (r *running) peakMemory() (peak int) {
	field := regexp.MustCompile(`VmHWM:\s+(\d+) kB`)
	for deadline := time.Now().Add(patience); !r.ended() && time.Now().Before(deadline); time.Sleep(10 * time.Millisecond) {
		status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", r.cmd.Process.Pid))
		if m := field.FindSubmatch(status); m != nil {
			kib, _ := strconv.Atoi(string(m[1]))
			peak = kib >> 10
		}
	}
	return peak
}

func TestEndlessJobsAreStoppedWhileANeighbourPasses(t *testing.T) {
	onEachTier(t, "seccomp container landlock", func(w *world, tier string) {
		w.needPrograms("python3")
		python := func(code string) []string { return []string{"python3", "-c", code} }
		// In a child, with a parent that would exit 0. The range only guards the host.
		const allocate = "import os, time\nif os.fork(): os.wait(); exit()\nx = []\nfor _ in range(1000): x.append(b'x' * 2**20); time.sleep(0.002)"
		const readMapped = "import mmap, time\nf = open('f', 'w+b')\nf.truncate(100 << 20)\nm = mmap.mmap(f.fileno(), 0)\nsum(m[i] for i in range(0, len(m), 4096))\ntime.sleep(2)"
		const fork = "import os, time\nn = 0\ntry:\n  while n < 500:\n    if not os.fork(): time.sleep(600)\n    n += 1\n  time.sleep(600)\nfinally: print(n)"
		cases := []struct {
			job     job
			verdict string
			message string
		}{
			{job{"id": "allocates", "command": python(allocate), "capability": limits(job{"max_memory_mb": 64})},
				"killed memory 137", `^Memory limit exceeded: \d+\.\d MiB used, limit is 64 MiB$`},
			{job{"id": "spins", "shell": "(while :; do :; done) & (while :; do :; done) & wait", "capability": limits(job{"max_cpu_seconds": 0.5})},
				"killed cpu 137", `^CPU limit exceeded: \d+\.\d\ds used, limit is 0\.50s$`},
			{job{"id": "forks", "command": python(fork), "capability": limits(job{"max_pids": 20})}, "", ""},
			{job{"id": "forks in a tree", "shell": "f() { [ $1 = 0 ] || { f $(($1-1)) & f $(($1-1)) & }; sleep 600; }; f 8",
				"timeout": 2, "capability": limits(job{"max_pids": 30})}, "", ""},
			{job{"id": "prints", "command": []string{"yes"}, "timeout": 1.5}, "timeout  124", `^wall-clock timeout of 1\.5s exceeded$`},
			{job{"id": "prints a gigabyte", "shell": "echo head; head -c 1000000000 /dev/zero; echo tail", "expect_stdout": "tail"}, "completed  0", `^$`},
			{job{"id": "writes one file", "shell": "cat /dev/zero > big", "capability": limits(job{"max_disk_mb": 20})},
				"killed disk 137", `^Disk limit exceeded: \d+\.\d MiB used, limit is 20 MiB$`},
			{job{"id": "writes many files", "shell": `for i in $(seq 2000); do head -c 1000000 /dev/zero > "$TMPDIR/$i"; done`, "capability": limits(job{"max_disk_mb": 20})},
				"killed disk 137", `^Disk limit exceeded`},
			{job{"id": "scratch is not memory", "shell": "head -c 150000000 /dev/zero > big", "capability": limits(job{"max_memory_mb": 64})}, "completed  0", `^$`},
			{job{"id": "a mapped file is not memory", "command": python(readMapped), "capability": limits(job{"max_memory_mb": 64})}, "completed  0", `^$`},
			{job{"id": "allocates and exits", "command": python("b'x' * 100 * 2**20"), "capability": limits(job{"max_memory_mb": 64})}, "killed memory 137", `^Memory`},
			{job{"id": "sleeping is not CPU", "shell": "sleep 1", "capability": limits(job{"max_cpu_seconds": 0.5})}, "completed  0", `^$`},
			{job{"id": "neighbour", "command": python("import time; time.sleep(1); print(sum(range(10**6)))"), "expect_stdout": "499999500000"}, "completed  0", `^$`},
		}
		var list []job
		for _, c := range cases {
			list = append(list, c.job)
		}
		submit := w.begin("submit", w.batch("endless", list...), "--tier", tier, "--slots", "16", "--results", "-")
		if peak := submit.peakMemory(); peak == 0 || peak > 150 {
			w.Errorf("the worker's memory peaked at %d MiB", peak)
		}
		results := decodeLines[jobs.Result](w, w.expect(submit.wait(), 1).stdout)
		equal(w, "results", len(results), len(cases))
		for i, r := range results {
			if c := cases[i]; c.verdict != "" {
				equal(w, r.ID+": "+r.Message+r.Stderr, fmt.Sprint(r.Status, " ", r.Limit, " ", *r.ExitCode), c.verdict)
				equal(w, r.ID+": "+r.Message, regexp.MustCompile(c.message).MatchString(r.Message), true)
			} else if r.Status != jobs.Timeout && r.Status != jobs.Failed && r.Limit != jobs.LimitPIDs {
				w.Errorf("%s: %s %s", r.ID, r.Status, r.Message)
			}
		}

		found := byID(results)
		switch r := found["forks"]; {
		case slices.Contains(r.Enforcement, "cgroups"):
			equal(w, "warning", strings.Join(r.Warnings, ""), "Process limit reached: new processes and threads were refused, limit is 20")
			fallthrough
		case tier != "landlock":
			equal(w, "children that were started", r.Stdout, "19\n")
		default:
			equal(w, r.Message, regexp.MustCompile(`^Process limit exceeded: \d+ processes and threads used, limit is 20$`).MatchString(r.Message), true)
		}
		zeros := func(n int) string { return strings.Repeat("\x00", n) }
		equal(w, "capped output", found["prints a gigabyte"].Stdout,
			"head\n"+zeros(131072-5)+"\n[... 999737866 bytes omitted ...]\n"+zeros(131072-5)+"tail\n")
		equal(w, "truncated", found["prints"].Truncated && found["prints a gigabyte"].Truncated && !found["neighbour"].Truncated, true)
		if peak := found["scratch is not memory"].Usage.PeakMemoryMB; peak <= 0 || peak > 32 {
			w.Errorf("writing a file shows as %.1f MiB of memory", peak)
		}
		w.checkClean(footprint{})
	})
}

func TestTheProcessTierHasLimitsToo(t *testing.T) {
	onEachTier(t, "process", func(w *world, tier string) {
		w.copyExample("limits")
		got := w.expect(w.sbx("submit", "batch.yaml", "--tier", tier), 1, "warning: the process tier has no isolation")
		if !strings.Contains(got.stdout, "1 completed, 1 failed, 1 timeout, 3 killed") {
			w.Errorf("summary: %s", got.stdout)
		}
		r := w.submit(1, "--tier", tier, w.batch("forks", job{
			"shell": "for i in $(seq 50); do sleep 600 & done; wait", "capability": limits(job{"max_pids": 10}),
		}))[0]
		if r.Limit != jobs.LimitPIDs && len(r.Warnings) == 0 {
			w.Errorf("neither killed nor capped: %+v", r)
		}
	})
}

func TestChildrenNeitherOutliveNorHoldUpTheirJob(t *testing.T) {
	onEachTier(t, "seccomp container landlock process", func(w *world, tier string) {
		mark := rand.Text()
		wait, open := w.gate("go")
		detach := `(setsid sh -c 'trap "" TERM HUP; : > "$TMPDIR/up"; while :; do sleep 1; done' "${MARK}x" &)
			until [ -e "$TMPDIR/up" ]; do sleep 0.01; done; echo detached; `
		hold, release := w.gate("hold")
		submit := w.begin("submit", "--tier", tier, "--slots", "2", w.batch("children",
			job{"shell": detach + wait, "env": job{"MARK": mark}, "timeout": 600}, job{"shell": hold, "timeout": 600}))
		w.until("the child is running", func() bool { return marked(mark + "x") })
		open()
		w.reach("children", 1, 0)
		equal(w, "the child is alive, with the worker still running", marked(mark+"x"), false)
		equal(w, "stdout", w.ok("logs", "children", "1"), "detached\n")
		release()
		w.expect(submit.wait(), 0)

		equal(w, "stdout of run", w.ok("run", "--tier", tier, "--timeout", "600", "--env", "MARK="+mark, "sh", "-c", detach), "detached\n")
		equal(w, "the child of run is alive", marked(mark+"x"), false)
	})
}
