package e2e

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"

	"github.com/gofrs/flock"

	"sbx/client"
	"sbx/jobs"
)

// patient is a capability whose limits on time no slow machine reaches.
const patient = "resource_limits: {timeout_seconds: 1800, max_cpu_seconds: 1800}\n"

// inBackground returns the world, and sees its workers in the background out when the test ends.
func (w *world) inBackground() *world {
	w.env = append(w.env, "SBX_LINGER=2")
	w.Cleanup(func() {
		if w.Failed() {
			w.Log(w.sh(`tail -n 20 "$1"/local/*.log`, w.data()).stdout)
		}
		if ids := strings.Fields(w.ok("list", "-q")); len(ids) > 0 {
			w.ok(append([]string{"destroy"}, ids...)...)
		}
		w.until("no worker is left in the background", func() bool { return w.backgroundWorkers() == 0 })
	})
	return w
}

func (w *world) backgroundWorkers() (n int) {
	locks, _ := filepath.Glob(w.data() + "/local/*.alive")
	for _, path := range locks {
		lock := flock.New(path, flock.SetFlag(os.O_RDONLY))
		if free, _ := lock.TryRLock(); !free {
			n++
		}
		must(w.T, lock.Close())
	}
	return n
}

// A box is a persistent sandbox.
type box struct {
	*world
	id string
}

// create makes one with the text of a capability file.
func (w *world) create(config string, args ...string) box {
	w.Helper()
	file, err := os.CreateTemp(w.dir, "*.yaml")
	must(w.T, err)
	must(w.T, file.Close())
	return box{w, strings.TrimSuffix(w.ok(append([]string{"create", "--config", w.write(file.Name(), config)}, args...)...), "\n")}
}

// exec runs a script, with flags.
func (b box) exec(script string, flags ...string) outcome {
	b.Helper()
	return b.sbx(append(append([]string{"exec", b.id}, flags...), "--", "sh", "-c", script)...)
}

// prints runs a script, which must succeed and print the text.
func (b box) prints(text, script string, flags ...string) {
	b.Helper()
	equal(b.world, script, strings.TrimSpace(b.expect(b.exec(script, flags...), 0).stdout), text)
}

func (b box) result(args ...string) jobs.Result {
	b.Helper()
	got := b.sbx(append([]string{"exec", b.id, "--json"}, args...)...)
	if got.stdout == "" {
		b.Fatalf("no result: %v", got)
	}
	return decodeLines[jobs.Result](b.world, got.stdout)[0]
}

func (b box) inspect() (s jobs.Sandbox) {
	b.Helper()
	must(b.T, json.Unmarshal([]byte(b.ok("inspect", b.id)), &s))
	return s
}

// holding is shell text that leaves a detached process with a lock on a file, and locked says whether that lives.
func holding(name string) string {
	return `(setsid perl -e 'open F, ">$ARGV[0]"; flock F, 2; open U, ">$ARGV[0].up"; sleep 9999' ` + name + ` &); until [ -e ` + name + `.up ]; do sleep 0.01; done; `
}

func locked(names string) string {
	return `perl -e 'for (@ARGV) { open F, "<$_"; print flock(F, 6) ? "gone " : "alive " }' ` + names
}

func (w *world) audit(args ...string) []jobs.Event {
	w.Helper()
	return decodeLines[jobs.Event](w, w.ok(append([]string{"audit", "--json"}, args...)...))
}

// actions returns a word for each event.
func actions(events []jobs.Event) string {
	words := make([]string, len(events))
	for i, e := range events {
		words[i] = string(e.Category) + ":" + e.Action
	}
	return strings.Join(words, " ")
}

// client returns a client of this world's server, with a user's token.
func (w *world) client(user string) *client.Client {
	w.Helper()
	c, err := client.Connect("", w.token("user", user))
	must(w.T, err)
	w.Cleanup(c.Close)
	return c
}
