package e2e

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"sbx/jobs"
)

// A probe is a script that prints "reached" if it gets at something.
type probe struct{ name, script string }

// shutOut shows that each probe works outside, and then that none does inside,
// whether it is run or submitted.
func (w *world) shutOut(tier string, probes []probe, flags ...string) {
	w.Helper()
	flags = append([]string{"--tier", tier}, flags...)
	var list []job
	for _, p := range probes {
		script := "{ " + p.script + "; } >/dev/null && echo reached || echo shut out"
		equal(w, p.name+", outside", w.sh(script).stdout, "reached\n")
		equal(w, p.name+", run", w.ok(append(append([]string{"run"}, flags...), "sh", "-c", script)...), "shut out\n")
		list = append(list, job{"id": p.name, "shell": script})
	}
	results := w.submit(0, append(flags, w.batch("probes", list...))...)
	equal(w, "results", len(results), len(probes))
	for _, r := range results {
		equal(w, r.ID+", submitted", r.Stdout, "shut out\n")
	}
}

func TestAJobCannotReadPlantedFiles(t *testing.T) {
	onEachTier(t, "seccomp container gvisor landlock", func(w *world, tier string) {
		wait, open := w.gate("done")
		neighbour := w.start("submit", "--tier", tier, w.batch("neighbour", job{"files": job{"secret": "x"}, "shell": wait}))
		var inWorkspace []string
		w.until("the neighbour has its file", func() bool {
			inWorkspace, _ = filepath.Glob(w.data() + "/run/*/scratch/*/workspace/secret")
			return len(inWorkspace) == 1
		})
		inData := w.write(w.data()+"/secret", "x")
		must(w.T, os.Chmod(inData, 0o644))
		probes := []probe{
			{"data directory", "cat " + inData},
			{"another workspace", "cat " + inWorkspace[0]},
			{"any other workspace", "cat /workspace/secret /proc/*/cwd/secret /proc/scratch/*/*/secret " + w.data() + "/run/*/*/*/*/secret 2>/dev/null | grep x"},
		}
		w.shutOut(tier, append(probes,
			probe{"home", "cat " + w.write(w.home+"/.ssh/key", "x")},
			probe{"home, through /proc", fmt.Sprintf("cat /proc/%d/root%s/.ssh/key", neighbour.cmd.Process.Pid, w.home)},
			probe{"beside a folder on PATH", "cat " + w.write(w.root+"/beside", "x")}))

		// Even when the caller's folder holds the data directory.
		w.dir = w.home
		equal(w, "the caller's folder", w.ok("run", "--tier", tier, "cat", ".ssh/key"), "x")
		w.shutOut(tier, probes)
		open()
		w.expect(neighbour.wait(), 0)
	})
}

func TestAJobCannotWriteOutsideItsGrant(t *testing.T) {
	onEachTier(t, "seccomp container gvisor landlock", func(w *world, tier string) {
		victim, sibling := w.write(w.home+"/victim", "whole"), w.write("out2/victim", "whole")
		w.write("cap.yaml", "filesystem_config: {mode: read_write, writable_paths: [out]}")
		scripts := []string{
			"echo x >> " + victim, "echo x >> " + sibling, "echo x >> out/../out2/victim", "echo x >> " + w.write(w.tools+"/tool", "whole"),
			"ln -sf " + victim + " out/link && echo x >> out/link", "ln -f " + sibling + " out/hard && echo x >> out/hard",
		}
		files := []string{victim, sibling, w.tools + "/tool"}
		w.expect(w.sh("mkdir out"), 0)
		for _, script := range scripts {
			w.expect(w.sh(script+" && rm -f out/*"), 0)
		}
		before := ""
		for _, file := range files {
			before += w.read(file)
		}
		equal(w, "writes that landed outside a sandbox", strings.Count(before, "x"), len(scripts))

		all := strings.Join(scripts, "; ") + "; echo granted > out/result"
		w.ok("run", "--tier", tier, "--config", "cap.yaml", "sh", "-c", all)
		equal(w, "the granted write", w.read("out/result"), "granted\n")
		w.ok("run", "--tier", tier, "sh", "-c", all+"; echo again > out/result; true")
		w.submit(0, "--tier", tier, "--", "sh", "-c", all+"; true")
		after := ""
		for _, file := range files {
			after += w.read(file)
		}
		equal(w, "the host's files", after, before)
		equal(w, "the folder, once read-only", w.read("out/result"), "granted\n")
	})
}

func TestAJobCannotSeeOrSignalHostProcesses(t *testing.T) {
	onEachTier(t, "seccomp container gvisor landlock", func(w *world, tier string) {
		bystander := w.launch(w.command("/bin/sleep", "86413"))
		pid := bystander.cmd.Process.Pid
		w.shutOut(tier, []probe{
			{"signal", fmt.Sprint("kill -CONT ", pid)},
			{"signal its group", fmt.Sprint("perl -e 'kill(q(-CONT), ", pid, ") or exit 1'")},
			{"see", "cat /proc/[0-9]*/cmdline 2>/dev/null | grep -a '8641[3]'"},
			{"environment", fmt.Sprintf("cat /proc/%d/environ", pid)},
		})
		equal(w, "the bystander ended", bystander.ended(), false)
	})
}

// Jobs in quick succession get sandboxes that were made ahead of them.
func TestNoJobFindsWhatAnotherLeft(t *testing.T) {
	w := sandboxed(t)
	const script = `for d in . ~ /tmp /var/tmp /dev/shm; do ls -A $d | grep left; done; cat /proc/[0-9]*/comm /proc/sysvipc/shm | grep -E 'sleep| 3987 '
		for d in . ~ /tmp /var/tmp /dev/shm; do echo x >$d/left || exit 1; done; ipcmk -M 3987 >/dev/null || exit 1; sleep 86413 >/dev/null 2>&1 &`
	results := w.submit(0, w.batch("many", slices.Repeat([]job{{"shell": script}}, 40)...))
	equal(w, "results", len(results), 40)
	for _, r := range results {
		equal(w, r.ID, r.Stdout+r.Stderr, "")
	}
}

func TestAJobCannotReachHostSockets(t *testing.T) {
	onEachTier(t, "seccomp container gvisor landlock", func(w *world, tier string) {
		w.needPrograms("python3")
		listen := func(network, address string) net.Addr {
			listener, err := net.Listen(network, address)
			must(w.T, err)
			w.Cleanup(func() { _ = listener.Close() })
			w.own()
			return listener.Addr()
		}
		connect := func(family, address string) string {
			return fmt.Sprintf(`python3 -c 'import socket; socket.socket(socket.%s).connect(%s)'`, family, address)
		}
		onPath := func(path string) string { return connect("AF_UNIX", fmt.Sprintf("%q", listen("unix", path))) }
		abstract := filepath.Base(w.root)
		listen("unix", "@"+abstract)
		w.shutOut(tier, []probe{
			{"tcp", connect("AF_INET", fmt.Sprintf(`("127.0.0.1", %d)`, listen("tcp", "127.0.0.1:0").(*net.TCPAddr).Port))},
			{"abstract", connect("AF_UNIX", `"\0`+abstract+`"`)},
			{"in the home", onPath(w.home + "/s")},
			{"in the caller's folder", onPath(w.dir + "/s")},
			{"in a folder on PATH", onPath(w.tools + "/s")},
		})
	})
}

func TestAJobCannotSeeSecretVariables(t *testing.T) {
	onEachTier(t, "seccomp container gvisor landlock", func(w *world, tier string) {
		w.env = append(w.env, "OPENAI_API_KEY=planted1", "github_token=planted2", "APP_MODE=visible")
		const everywhere = "{ env; cat /proc/[0-9]*/environ /proc/$PPID/environ; } 2>/dev/null | grep -a "
		secrets := []probe{{"secret", everywhere + "'plante[d]'"}}
		w.shutOut(tier, append(secrets, probe{"any variable", everywhere + "'APP_MOD[E]'"}))

		w.write("cap.yaml", "permissions: [read_env]")
		w.shutOut(tier, secrets, "--config", "cap.yaml")
		equal(w, "run", w.ok("run", "--tier", tier, "--config", "cap.yaml", "printenv", "APP_MODE"), "visible\n")
		equal(w, "submit", w.submit(0, "--tier", tier, "--config", "cap.yaml", "--", "printenv", "APP_MODE")[0].Stdout, "visible\n")
		w.expect(w.sh(`! grep -r 'plante[d][12]' "$1"`, w.data()), 0)
	})
}

func TestTheDefaultEnvironment(t *testing.T) {
	w := sandboxed(t)
	r := w.submit(0, w.batch("env", job{"command": []string{"env"}, "env": job{"MINE": "a b", "SBX_ATTEMPT": "9"}}))[0]
	equal(w, "status", r.Status, jobs.Completed)
	equal(w, "environment", r.Stdout, "HOME=/home/nobody\nLANG=C.UTF-8\nMINE=a b\nPATH="+w.tools+":"+systemPath+
		"\nSBX_ATTEMPT=1\nSBX_JOB_ID="+r.JobID+"\nSBX_NATS_URL=nats://127.0.0.1:743\nSBX_TOOLS_URL=http://127.0.0.1:742/tools\nSBX_USAGE_SUBJECT=usage."+r.JobID+
		"\nSBX_USAGE_URL=http://127.0.0.1:742/usage\nSBX_WORKSPACE=/workspace\nTMPDIR=/tmp\nTRACEPARENT="+
		regexp.MustCompile("00-"+r.TraceID+"-[0-9a-f]{16}-01").FindString(r.Stdout)+"\n")
}
