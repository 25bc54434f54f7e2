package e2e

import (
	"flag"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"syscall"
	"testing"
)

var keepRelease = flag.String("release.keep", "", "write the data directory and the names of this version to testdata/releases/`NAME`")

// questions lists what is asked of a kept data directory. Its release's answers are kept beside it.
var questions = map[string]string{
	"results":     "results done --json",
	"status":      "status done --json",
	"usage":       "usage done --by model --json",
	"artifacts":   "artifacts done --json",
	"audit":       "audit done --json",
	"checkpoints": "checkpoint list --json",
	"tokens":      "token list --json",
}

// Never change or remove one of these folders: a version that cannot open it needs a migration.
func TestTheDataDirectoryOfEachReleaseOpensWhole(t *testing.T) {
	t.Parallel()
	if *keepRelease != "" {
		sandboxed(t).keepRelease("testdata/releases/" + *keepRelease)
	}
	folders, _ := filepath.Glob("testdata/releases/*")
	if len(folders) == 0 {
		t.Fatal("there is no release to open")
	}
	for _, folder := range folders {
		t.Run(filepath.Base(folder), func(t *testing.T) {
			w := sandboxed(t)
			must(t, os.CopyFS(w.dir, os.DirFS(folder)))
			w.expect(w.sh(`mkdir -p "$1" && tar -C "$1" --no-same-owner -xzf store.tar.gz`, w.data()), 0)
			server := w.serve("--no-link")
			for name, command := range questions {
				then, now := decodeLines[any](w, w.read(name+".jsonl")), decodeLines[any](w, w.ok(strings.Fields(command)...))
				if len(then) == 0 || !holds(now, then) {
					t.Errorf("sbx %s\ngave %v\nwant all of %v", command, now, then)
				}
			}
			equal(w, "a log", w.ok("logs", "done", "prints"), "out\n")
			w.ok("artifacts", "done", "prints", "--to", "got")
			equal(w, "an artifact", w.sh("cat $(find got -name kept)").stdout, "uploaded")
			contains(w, "a user's view", w.ok("status", "--token", strings.TrimSpace(w.read("token")), "--server", server.name), "done", "waiting")

			w.join("--label", "later=yes")
			equal(w, "the batch that was waiting", each(w.finished("waiting"), stdoutOf), "uploaded saved")
			equal(w, "a sandbox from the checkpoint", w.ok("exec", strings.TrimSpace(w.ok("create", "--from", "saved")), "cat", "note"), "saved")
		})
	}
}

// holds reports whether a JSON value has all of an older one. Objects may have gained keys.
func holds(now, then any) bool {
	switch then := then.(type) {
	case map[string]any:
		object, ok := now.(map[string]any)
		for key, value := range then {
			ok = ok && holds(object[key], value)
		}
		return ok
	case []any:
		list, ok := now.([]any)
		ok = ok && len(list) == len(then)
		for i, value := range then {
			ok = ok && holds(list[i], value)
		}
		return ok
	}
	return reflect.DeepEqual(now, then)
}

// keepRelease fills a store with one of each kind of record.
func (w *world) keepRelease(folder string) {
	must(w.T, os.MkdirAll(filepath.Dir(folder), 0o755))
	must(w.T, os.Mkdir(folder, 0o755))
	keep := func(name, text string) { must(w.T, os.WriteFile(filepath.Join(folder, name), []byte(text), 0o644)) }
	keep(namesFile, strings.Join(w.publicNames(), "\n")+"\n")
	server := w.serve("--no-link")
	worker := w.join()
	keep("token", w.token("user", "ada")+"\n")
	w.write("upload", "uploaded")
	b := w.create("")
	b.prints("", "printf saved > note")
	w.ok("checkpoint", "save", b.id, "saved")
	w.ok("destroy", b.id)
	w.submit(1, w.batch("done",
		job{"id": "prints", "shell": "echo out; cp upload kept", "upload": "upload", "artifacts": "kept", "labels": job{"kind": "plain"}},
		job{"id": "graded", "setup": job{"shell": "echo 0.5 > score"}, "shell": "true", "grader": job{"shell": `cat score > "$SBX_SCORE_FILE"`}},
		job{"id": "spends", "shell": ask + `post $SBX_USAGE_URL '{"model": "gpt-4o", "input_tokens": 300, "output_tokens": 50}' > /dev/null`},
		job{"id": "hangs", "shell": "sleep 600", "timeout": 0.1}))
	later := job{"later": "yes"}
	w.detach(w.batch("waiting", job{"shell": "cat upload", "upload": "upload", "requires": later}, job{"shell": "cat note", "from": "saved", "requires": later}))
	worker.signal(syscall.SIGTERM)
	worker.wait()
	for name, command := range questions {
		keep(name+".jsonl", w.ok(strings.Fields(command)...))
	}
	server.signal(syscall.SIGTERM)
	server.wait()
	archive, err := filepath.Abs(folder + "/store.tar.gz")
	must(w.T, err)
	w.expect(w.sh(`tar -C "$1" --owner 0 --group 0 --numeric-owner -czf "$2" store`, w.data(), archive), 0)
}
