package e2e

import (
	"strings"
	"testing"

	"sbx/jobs"
)

var ordinaryPrograms = []struct{ id, script, want string }{
	{"multiprocessing", `python3 -c '
import multiprocessing as mp
with mp.Pool(3) as pool: print(pool.map(abs, [-1, -2, -3]))
with mp.Manager() as manager: print(manager.list([4])[0])'`, "[1, 2, 3]\n4\n"},
	{"whoami", `whoami`, "nobody\n"},
	{"node", `node -e 'require("child_process").exec("echo child", (e, out) => console.log(out.trim()))'`, "child\n"},
	{"java", `java -version 2>&1 | grep -c ' version "'`, "1\n"},
	{"git", `cd "$SBX_WORKSPACE" && git init -q . && echo x > f && git add f &&
		git -c user.name=sbx -c user.email=sbx@example.com commit -qm first && git log --format=%s`, "first\n"},
	{"server and client", `python3 -c '
import http.server, threading, urllib.request
server = http.server.HTTPServer(("localhost", 8000), http.server.SimpleHTTPRequestHandler)
threading.Thread(target=server.serve_forever, daemon=True).start()
print(urllib.request.urlopen("http://localhost:8000/").status)'`, "200\n"},
	{"pipelines", `for i in $(seq 100); do echo a | cat | cat; done | wc -l; echo > ~/f; tar -C ~ -cf - f | tar -C "$TMPDIR" -xf -`, "100\n"},
	{"terminal", `python3 -c 'import os; print(os.isatty(os.openpty()[1]))'`, "True\n"},
	{"temporary files", `f=$(mktemp) && echo kept > "$f" && cp -p "$f" ~/copy && tar -C ~ -cf - copy | tar -C /dev/shm -xf - && cat /dev/shm/copy`, "kept\n"},
}

func TestOrdinaryProgramsWorkOnTheDefaults(t *testing.T) {
	onEachTier(t, "seccomp container gvisor", func(w *world, tier string) {
		w.needPrograms("python3", "node", "java", "git")
		var list []job
		for _, p := range ordinaryPrograms {
			list = append(list, job{"id": p.id, "shell": p.script})
			equal(w, "sbx run of "+p.id, w.ok("run", "--tier", tier, "--", "sh", "-c", p.script), p.want)
		}
		results := byID(w.submit(0, "--tier", tier, w.batch("programs", list...)))
		for _, p := range ordinaryPrograms {
			equal(w, "sbx submit of "+p.id, results[p.id].Stdout, p.want)
		}
	})
}

func TestProgramsThatNeedNoSocketWorkOnLandlock(t *testing.T) {
	onEachTier(t, "landlock", func(w *world, tier string) {
		w.needPrograms("python3", "node", "java", "git")
		for _, p := range ordinaryPrograms {
			if p.id == "node" || p.id == "java" || p.id == "git" || p.id == "pipelines" {
				equal(w, p.id, w.submit(0, "--tier", tier, "--", "sh", "-c", p.script)[0].Stdout, p.want)
			}
		}
	})
}

func TestWhereUserNamespacesAreBlocked(t *testing.T) {
	asEachUser(t, func(w *world) {
		w.needTier("landlock")
		w.copyExample("hello")
		// A user namespace of the test's own, in which no further one may be made.
		block := []string{"/usr/bin/unshare", "--map-root-user", "sh", "-c", `echo 0 > /proc/sys/user/max_user_namespaces && exec "$@"`, "sh"}
		if w.sbx("run", "--tier", "seccomp", "true").code == 0 {
			w.wrapper = block
		}

		got := w.expect(w.sbx("submit", "batch.yaml", "--results", "-"), 0, "warning: the seccomp tier does not work here", "landlock")
		results := decodeLines[jobs.Result](w, got.stdout)
		equal(w, "results", len(results), 5)
		equal(w, "tier", results[0].Tier, "landlock")
		equal(w, "enforcement", strings.Join(results[0].Enforcement[:2], " "), "landlock seccomp")
		w.expect(w.sbx("run", "true"), 0, "tier=landlock")

		// A tier that was named is never traded for a weaker one.
		w.write("named.yaml", "\nsandbox_tier: seccomp")
		w.expect(w.sbx("submit", "batch.yaml", "--config", "named.yaml"), 2, "named.yaml, line 2", "not available", "hint: ")
		for _, tier := range []string{"auto", "seccomp"} {
			w.expect(w.sbx("run", "--tier", tier, "true"), 125, "not available")
		}
		equal(w, "a false start is in the audit log", strings.Contains(actions(w.audit()), "exception"), false)

		type health struct {
			Tier, Reason, Fix string
			Usable            bool
		}
		tiers := decodeLines[struct{ Tiers []health }](w, w.ok("doctor", "--json"))[0].Tiers
		if seccomp := tiers[3]; seccomp.Tier != "seccomp" || seccomp.Usable || seccomp.Reason == "" || seccomp.Fix == "" || !tiers[4].Usable {
			w.Errorf("doctor: %+v", tiers)
		}
	})
}
