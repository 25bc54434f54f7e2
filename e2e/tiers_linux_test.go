package e2e

import (
	"crypto/rand"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"sbx/internal/testbed"
	"sbx/jobs"
)

// ownRoots are the tiers that must differ in nothing but strength.
const ownRoots = "seccomp container gvisor firecracker"

// needTier skips a test unless a tier works. It first prepares firecracker, from a small image.
func (w *world) needTier(tier string) *world {
	w.Helper()
	args := []string{"run", "--tier", tier, "true"}
	switch tier {
	case "firecracker":
		if _, err := os.Stat(w.tools + "/firecracker"); err != nil {
			testbed.Lacking(w.T, tier, "firecracker is not on PATH")
		}
		args = []string{"prepare", tier, "--image", w.saved(w.root+"/base.tar", testbed.Image(w.T, v1.Config{}, testbed.Base(w.T)))}
	case "gvisor":
		w.lend("runsc")
	}
	if got := w.sbx(args...); got.code != 0 {
		testbed.Lacking(w.T, tier, got.stderr)
	}
	return w
}

// lend puts those programs on the world's PATH that are on the test's.
func (w *world) lend(programs ...string) *world {
	for _, name := range programs {
		if path, err := exec.LookPath(name); err == nil {
			_ = os.Symlink(path, w.tools+"/"+name) // it may be there
		}
	}
	return w
}

// onEachTier runs a test as each user on each of the tiers. With -short, the costly
// ones have both users only in TestConformance.
func onEachTier(t *testing.T, tiers string, test func(w *world, tier string)) {
	t.Helper()
	for tier := range strings.FieldsSeq(tiers) {
		t.Run(tier, func(t *testing.T) {
			run := func(w *world) {
				if tier == "firecracker" {
					w.lend("firecracker", "jailer")
				}
				test(w.needTier(tier), tier)
			}
			if testing.Short() && (tier == "gvisor" || tier == "container") && !strings.HasPrefix(t.Name(), "TestConformance/") {
				run(newWorld(t, 0))
			} else {
				asEachUser(t, run)
			}
		})
	}
}

// ask is shell text for a client that needs only Perl: ask HOST:PORT TEXT.
const ask = `ask() { perl -MIO::Socket::INET -e '$s = IO::Socket::INET->new($ARGV[0]) or print("unreached\n"), exit;
	$ARGV[1] =~ s/\|/\r\n/g; print $s $ARGV[1]; while (<$s>) { print; last if /^PONG/ }' "$@"; }
	post() { at=${1#http://}; ask "${at%%/*}" "POST /${at#*/} HTTP/1.0|Host: ${at%%/*}|Content-Length: ${#2}||$2"; }
	`

// The part of the conformance suite that takes a worker. Its cases are the same on every tier.
func TestConformance(t *testing.T) {
	onEachTier(t, ownRoots, func(w *world, tier string) {
		w.write("patient.yaml", "resource_limits: {timeout_seconds: 1800, max_cpu_seconds: 1800}")
		flags := []string{"--tier", tier, "--config", "patient.yaml"}
		w.Run("host", func(t *testing.T) { w.in(t).conform(tier, "", flags) })
		if w.uid == 0 {
			image := testbed.Image(w.T, v1.Config{}, testbed.Base(w.T))
			flags = append(flags, "--image", testbed.NewRegistry(w.T).Push("base:1", image))
			w.Run("image", func(t *testing.T) { w.in(t).conform(tier, testbed.Digest(t, image), flags) })
		}
	})
}

// in returns the world for a subtest.
func (w world) in(t *testing.T) *world {
	w.T = t
	return &w
}

// A conformCase is a job, its verdict with its exit code, and the end of its stdout.
type conformCase struct {
	job             job
	verdict, stdout string
}

func (w *world) conform(tier, image string, flags []string) {
	o, v := w.origin(), w.vendor("")
	egress := job{"network_egress_rules": []job{{"domain": "good.test", "ports": []int{o.plainPort}}}}
	w.write("upload.bin", strings.Repeat("u", 3<<20))
	cases := []conformCase{
		{job{"id": "files", "stdin": "in", "files": job{"a/f": "file"}, "upload": "upload.bin", "artifacts": "out/*",
			"shell": "cat - a/f; mkdir out; cp upload.bin out/back; ln -s /etc/passwd out/link; exit 3"}, "failed 3", "infile"},
		{job{"id": "signal", "shell": "kill -SEGV $$"}, "failed 139", ""},
		{job{"id": "missing", "command": []string{"no-such-program"}}, "error 127", ""},
		{job{"id": "memory", "shell": "dd if=/dev/zero bs=200M count=1 | sleep 600", "capability": limits(job{"max_memory_mb": 48})}, "killed memory 137", ""},
		{job{"id": "cpu", "shell": "while :; do :; done", "capability": limits(job{"max_cpu_seconds": 0.5})}, "killed cpu 137", ""},
		{job{"id": "time", "shell": "sleep 600", "timeout": 0.5}, "timeout 124", ""},
		{job{"id": "disk", "shell": "for i in $(seq 99); do head -c 1000000 /dev/zero > $i; done; sleep 600", "capability": limits(job{"max_disk_mb": 5})}, "killed disk 137", ""},
		{job{"id": "pids", "shell": "for i in $(seq 30); do sleep 600 & echo; done; wait", "capability": limits(job{"max_pids": 8})}, "", ""},
		{job{"id": "output", "shell": "echo head; head -c 3000000 /dev/zero; echo tail", "capability": limits(job{"max_output_bytes": 1000})}, "completed 0", "tail\n"},
		{job{"id": "egress", "capability": egress, "shell": ask + fmt.Sprintf(`for host in good other; do
			ask $host.test:%[1]d "GET / HTTP/1.0|Host: $host.test:%[1]d||" | grep reached
			ask ${HTTP_PROXY#http://} "GET http://$host.test:%[1]d/ HTTP/1.0||" | grep -oE 'reached|403 Forbidden'; done`, o.plainPort)},
			"completed 0", "reached HTTP/1.1 \nreached\nunreached\n403 Forbidden\n"},
		{job{"id": "no egress", "shell": ask + fmt.Sprintf(`ask good.test:%[1]d x; ask 127.0.0.1:%[1]d x`, o.plainPort)}, "completed 0", "unreached\nunreached\n"},
		{job{"id": "reports", "shell": ask + `post $SBX_USAGE_URL '{"tokens": 5}'
			ask ${SBX_NATS_URL#nats://} "CONNECT {}|PUB $SBX_USAGE_SUBJECT 12|{\"tokens\":7}|PING|"`}, "completed 0", "PONG\r\n"},
		{job{"id": "overspends", "shell": ask + `post $SBX_USAGE_URL '{"tokens": 101}'; sleep 600`, "capability": limits(job{"max_tokens": 100})}, "killed tokens 137", ""},
		{job{"id": "metered", "capability": job{"model_providers": []string{"openai"}},
			"shell": ask + `post $OPENAI_BASE_URL/chat/completions '{"model":"m","max_tokens":999,"messages":[]}' | grep -o 'hello .'`}, "completed 0", "hello *\n"},
	}
	if image == "" && tier != "firecracker" { // whose root here has no Python
		const mapped = "import mmap, time\nf = open('f', 'w+b')\nf.truncate(100 << 20)\nm = mmap.mmap(f.fileno(), 0)\nm[::4096]\ntime.sleep(1)"
		w.needPrograms("python3")
		cases = append(cases, conformCase{job{"id": "a mapped file", "command": []string{"python3", "-c", mapped}, "capability": limits(job{"max_memory_mb": 64})}, "completed 0", ""})
	}
	var list []job
	for _, c := range cases {
		list = append(list, c.job)
	}
	results := w.submit(3, slices.Concat(flags, o.flags, []string{"--providers", "providers.yaml", w.batch("conform", list...)})...)
	equal(w, "results", len(results), len(cases))
	for i, r := range results {
		if c := cases[i]; r.ExitCode == nil || c.verdict != "" && fmt.Sprint(verdictOf(r), " ", *r.ExitCode) != c.verdict || !strings.HasSuffix(r.Stdout, c.stdout) {
			w.Errorf("%s: want %s and %q, got %s: %s, %.300q, %.300q", r.ID, c.verdict, c.stdout, verdictOf(r), r.Message, r.Stdout, r.Stderr)
		}
		equal(w, r.ID+": tier and attempts", fmt.Sprint(r.Tier, " ", r.Attempts), tier+" 1")
		equal(w, r.ID+": image", r.Image == image || image == "" && tier == "firecracker", true)
	}
	found := byID(results)
	if r := found["pids"]; r.Limit != jobs.LimitPIDs && r.Stdout != strings.Repeat("\n", 7) {
		w.Errorf("neither capped nor killed: %+v", r)
	}
	equal(w, "truncated", found["output"].Truncated && strings.HasPrefix(found["output"].Stdout, "head\n"), true)
	equal(w, "refused", len(found["egress"].Refusals) > 0 && o.strays.Load() == 0, true)
	equal(w, "reported", found["reports"].Usage.TokensUsed, 12)
	equal(w, "metered", new(found["metered"]).Spend(), v.billed())
	equal(w, "billed", v.billed().CostUSD, cent)
	w.ok("artifacts", "conform", "files", "--to", "got"+image)
	equal(w, "artifacts", w.sh(`cd "$1" && find . -type f -exec cmp {} ../upload.bin \; -printf '%f\n'`, "got"+image).stdout, "back\n")
	w.checkClean(footprint{})

	run := w.start(slices.Concat([]string{"run"}, flags, []string{"sh", "-c", "sleep 600 & echo up; wait"})...)
	w.until("the command is running", func() bool { return run.stdout.String() == "up\n" || run.ended() })
	left := run.footprint()
	run.signal(syscall.SIGKILL)
	w.expect(run.wait(), -1)
	for _, pid := range left.pids {
		w.until("process "+pid+" is gone", func() bool { return !alive(pid) })
	}
	w.ok("run", "true") // which sweeps
	w.checkClean(left)
}

func TestAutoIsTheStrongestTierThatAWorkerOffers(t *testing.T) {
	for _, tier := range []string{"gvisor", "firecracker"} {
		t.Run(tier, func(t *testing.T) {
			w := newWorld(t, 0).lend(map[string]string{"gvisor": "runsc", "firecracker": "firecracker"}[tier], "jailer").needTier("container").needTier(tier)
			w.write("auto.yaml", "{sandbox_tier: auto, resource_limits: {timeout_seconds: 1800, max_cpu_seconds: 1800}}")
			w.expect(w.sbx("run", "--config", "auto.yaml", "true"), 0, "tier="+tier)

			server := w.elsewhere()
			server.serve()
			worker := w.daemon(takingJobs, "worker", "--join", server.token("worker"), "--runtime", "runc")
			w.until("the worker offers "+tier, func() bool { return strings.Contains(fmt.Sprint(server.worker(worker.name).Tiers), tier) })
			mark := rand.Text()
			results := server.submit(0, "--config", "auto.yaml", w.batch("auto", job{"shell": "echo " + mark, "expect_stdout": mark}, job{"shell": "true"},
				job{"shell": "true", "capability": job{"sandbox_tier": "container"}}))
			equal(w, "tiers", each(results, func(r jobs.Result) string { return string(r.Tier) }), tier+" "+tier+" container")
			equal(w, "the operator's runtime", results[2].Enforcement[0], "runc")
			t.Logf("%s ran on %s with %v", results[0].ID, results[0].Worker, results[0].Enforcement)
		})
	}
}

func TestARuntimeThatTheOperatorNamesMustWork(t *testing.T) {
	w := newWorld(t, 0).needTier("container")
	must(t, os.Chmod(w.write(w.tools+"/kata-runtime", "#!/bin/sh\necho out of order >&2; exit 1"), 0o755))
	got := decodeLines[jobs.Result](w, w.ok("run", "--tier", "container", "--json", "true"))[0]
	equal(w, "the next strongest is used", slices.Contains([]string{"crun", "runc"}, got.Enforcement[0]), true)
	w.expect(w.sbx("run", "--tier", "container", "--runtime", "kata-runtime", "true"), 125, "out of order")
	w.expect(w.sbx("serve", "--listen", loopback()+":7420", "--runtime", "none"), 1, "there is no program none")
}

func TestAGuestThatNeverComesUpHoldsUpNoWorker(t *testing.T) {
	w := sandboxed(t)
	must(t, os.Chmod(w.write(w.tools+"/firecracker", "#!/bin/sh\nexec /bin/sleep 3600"), 0o755))
	prepare := []string{"prepare", "firecracker", "--image", w.saved("empty.tar", testbed.Image(t, v1.Config{})), "--kernel"}
	w.expect(w.sbx(append(prepare, w.write("notes.txt", "no kernel"))...), 1, "notes.txt is not a Linux kernel", "hint: ")

	why := "cannot use /dev/kvm"
	if syscall.Access("/dev/kvm", 6) == nil {
		why = "/dev/kvm opens, but a guest did not come up on it within 1s"
	}
	w.env = append(w.env, "SBX_BOOT_TIMEOUT=1")
	w.expect(w.sbx(append(prepare, w.write("vmlinux", "\x7fELF Linux version 6.1 "))...), 1, why)
	contains(w, "doctor", w.ok("doctor"), "firecracker  not usable: "+why)

	w.env = append(w.env, "SBX_BOOT_TIMEOUT=1h")
	server := w.serve("--slots", "1")
	r := w.submit(0, "--tier", "auto", "--", "true")[0]
	equal(w, "firecracker is offered", strings.Contains(fmt.Sprint(w.worker(r.Worker).Tiers, r.Tier), "firecracker"), false)
	if create := w.start("create", "--tier", "firecracker"); strings.Contains(why, "opens") {
		w.ok("destroy", w.create("").id)
		equal(w, "being probed, and a sandbox that waits for that has ended", fmt.Sprint(slices.Contains(w.worker(r.Worker).Probing, "firecracker"), create.ended()), "true false")
		create.signal(syscall.SIGINT)
		w.expect(create.wait(), 130)
	} else {
		w.expect(create.wait(), 1, "no worker offers the firecracker tier")
	}
	left := server.footprint()
	server.signal(syscall.SIGTERM)
	w.expect(server.wait(), 0)
	w.checkClean(left)
}

func TestAWorkerWhoseBinaryIsReplacedKeepsItsAgent(t *testing.T) {
	w := newWorld(t, 0).needTier("container")
	w.serve()
	installed := w.root + "/sbx"
	w.expect(w.sh(`install -m 755 "$1" "$2"`, sbx, installed), 0)
	worker := &daemon{running: &running{w: w.elsewhere()}, ready: takingJobs, program: installed, args: []string{"worker", "--join", w.token("worker"), "--runtime", "runc"}}
	worker.restart()
	w.expect(w.sh(`install -m 755 /bin/false "$1"`, installed), 0)
	w.submit(0, "--tier", "container", w.batch("new", job{"shell": "true", "capability": job{"workdir": "/new"}}))
}
