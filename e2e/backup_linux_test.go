package e2e

import (
	"os"
	"strings"
	"syscall"
	"testing"
)

// checkRestore backs some folders up in the middle of a batch, lets that finish, and
// goes back to the backup under a worker that never stops.
func checkRestore(w *world, servers []*daemon, folders ...string) {
	whileStopped := func(script string) {
		for _, server := range servers {
			server.signal(syscall.SIGTERM)
			server.wait()
		}
		for _, folder := range folders {
			w.expect(w.sh(`cd "$1" && `+script, folder), 0)
		}
		for _, server := range servers {
			server.restart()
		}
	}
	laptop := w.elsewhere("SBX_TOKEN=" + w.token("user", "ada"))
	wait, open := w.gate("go")
	id := laptop.detach(w.batch("night", gated(20, wait)...))
	laptop.reach(id, 10, 2)

	whileStopped("tar -czf ../$(basename $1).tgz store")
	open()
	laptop.finished(id)
	laptop.submit(0, "--name", "later", "--", "true")

	whileStopped("rm -r store && tar -xzf ../$(basename $1).tgz")
	equal(w, "completed", strings.Count(each(laptop.finished(id), statusOf), "completed"), 20)
	w.expect(laptop.sbx("status", "later"), 1, "no batch has")
	laptop.submit(0, "--", "true")
}

func TestAServerGoesOnFromABackup(t *testing.T) {
	t.Parallel()
	w := sandboxed(t)
	server := w.serve("--ack-wait", "2s")
	w.join("--slots", "2")
	checkRestore(w, []*daemon{server}, w.data())
}

func TestAClusterGoesOnFromABackupAndWithAnEmptyNode(t *testing.T) {
	t.Parallel()
	w := sandboxed(t)
	c := w.cluster()
	c.scheduler(w, "--ack-wait", "2s")
	c.worker(c.addresses, "--slots", "2")
	checkRestore(w, c.nodes, w.path("n0"), w.path("n1"), w.path("n2"))

	c.nodes[0].kill()
	must(t, os.RemoveAll(w.path("n0")))
	c.nodes[0].restart()
	// The others count it as current, from its last life, until it falls behind.
	w.token("user", "bob")
	w.submit(0, "--", "sh", "-c", "echo a line for the live log; sleep 1")
	c.awaitReplicas()
	c.nodes[1].kill() // so that nothing works without the new one
	equal(w, "results", len(w.finished("night")), 20)
	w.submit(0, "--", "true")
}
