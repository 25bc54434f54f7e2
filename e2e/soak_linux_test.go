//go:build soak

package e2e

import (
	"flag"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"
)

var soakFor = flag.Duration("soak", 20*time.Minute, "how long TestSoak runs")

// anonymousMB leaves out the files that the process has mapped.
func (d *daemon) anonymousMB() (mb int) {
	_, rest, _ := strings.Cut(d.w.read(fmt.Sprint("/proc/", d.cmd.Process.Pid, "/status")), "RssAnon:")
	_, err := fmt.Sscan(rest, &mb)
	must(d.w.T, err)
	return mb >> 10
}

// Each round has every kind of work, and removes what it stored.
func TestSoak(t *testing.T) {
	w := sandboxed(t)
	o, v := w.origin(), w.vendor("")
	w.write("tools.yaml", "tools: [{name: echo, command: [cat]}]")
	server := w.serve("--sync", "1s", "--audit-size", "1")
	worker := w.elsewhere("REAL_KEY="+realKey).daemon(takingJobs, append([]string{"worker", "--join", w.token("worker"), "--slots", "4", "--providers", w.path("providers.yaml"), "--tools", w.path("tools.yaml")}, o.flags...)...)
	tiers := strings.Fields("seccomp container seccomp gvisor")
	var worked, served []holdings
	var workerMB, serverMB []int
	for round, start := 0, time.Now(); (round < 3*len(tiers) || time.Since(start) < *soakFor) && !t.Failed(); round++ {
		w.soakRound(tiers[round%len(tiers)], o)
		if (round+1)%len(tiers) != 0 {
			continue
		}
		worked, served = append(worked, worker.atRest()), append(served, server.atRest())
		workerMB, serverMB = append(workerMB, worker.anonymousMB()), append(serverMB, server.anonymousMB())
		t.Logf("%4.0f s, round %d: worker %d MB %+v, server %d MB and %d descriptors", time.Since(start).Seconds(), round+1,
			workerMB[len(workerMB)-1], worked[len(worked)-1], serverMB[len(serverMB)-1], served[len(served)-1].descriptors)
	}
	if t.Failed() {
		return
	}
	equal(w, "whether a model was called", len(v.calls()) > 0, true)
	flat := func(what string, slack int, series []int) {
		// Caches fill in the first third. The least of each later one is what no collection or time-out frees.
		third := max(len(series)/3, 1)
		if early, late := slices.Min(series[third:2*third]), slices.Min(series[2*third:]); late > early+slack {
			t.Errorf("%s grew from %d to %d: %v", what, early, late, series)
		}
	}
	for name, series := range map[string][]holdings{"the worker's ": worked, "the server's ": served} {
		for what, pick := range map[string]func(holdings) int{
			"descriptors": func(h holdings) int { return h.descriptors }, "processes": func(h holdings) int { return h.processes },
			"cgroups": func(h holdings) int { return h.cgroups }, "mounts": func(h holdings) int { return h.mounts },
			"scratch folders": func(h holdings) int { return h.scratchFolders },
		} {
			var counts []int
			for _, h := range series {
				counts = append(counts, pick(h))
			}
			flat(name+what, 0, counts)
		}
	}
	flat("the worker's memory in MB", 8, workerMB)
	flat("the server's memory in MB", 16, serverMB)
}

// atRest waits for spare sandboxes to expire.
func (d *daemon) atRest() (h holdings) {
	d.w.until("no sandbox is left", func() bool {
		h = d.holdings()
		return h.scratchFolders == 0
	})
	return d.holdings()
}

func (w *world) soakRound(tier string, o *origin) {
	w.write("upload.bin", strings.Repeat("u", 1<<20))
	list := []job{
		{"shell": "cp upload.bin out; head -c 500000 /dev/zero", "upload": "upload.bin", "artifacts": "out"},
		{"shell": "true", "setup": job{"shell": "echo 1 > score"}, "grader": job{"shell": `cat score > "$SBX_SCORE_FILE"`}},
		{"shell": ask + fmt.Sprintf(`ask good.test:%[1]d "GET / HTTP/1.0|Host: good.test:%[1]d||"; ask other.test:80 x`, o.plainPort), "expect_stdout": "reached HTTP",
			"capability": job{"network_egress_rules": []job{{"domain": "good.test", "ports": []int{o.plainPort}}}}},
		{"shell": ask + `post $OPENAI_BASE_URL/chat/completions '{"model":"m","max_tokens":999,"messages":[]}'`, "expect_stdout": "hello",
			"capability": job{"model_providers": []string{"openai"}}},
		{"shell": ask + `post $SBX_USAGE_URL '{"tokens": 5}'; post $SBX_TOOLS_URL/echo '"heard"'`, "expect_stdout": "heard", "capability": job{"tool_allowlist": []string{"echo"}}},
		{"shell": "sleep 600", "timeout": 0.2},
		{"shell": "dd if=/dev/zero bs=200M count=1 | sleep 600", "capability": limits(job{"max_memory_mb": 48})},
	}
	results := w.submit(1, "--tier", tier, "--new", w.batch("mixed", list...))
	equal(w, "verdicts on "+tier, each(results, verdictOf), "completed completed completed completed completed timeout killed memory")
	w.submit(0, "--new", w.batch("many", slices.Repeat([]job{{"shell": "true"}}, 100)...))
	w.ok("report", "mixed", "--format", "html")
	w.detach("--tier", tier, "--name", "cancelled", "--new", "--", "sleep", "600")
	w.ok("rm", "--force", "mixed", "many", "cancelled")

	b := w.create(patient, "--tier", tier)
	w.ok("cp", "upload.bin", b.id+":")
	b.prints("", "sleep 600 & echo kept > note")
	w.ok("checkpoint", "save", b.id, "step")
	w.ok("checkpoint", "restore", b.id, "step")
	b.prints("kept", "cat note")
	w.ok("destroy", b.id)
	w.ok("checkpoint", "rm", "step")
}
