package e2e

import (
	"crypto/rand"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func randomBytes(n int) string {
	b := make([]byte, n)
	_, _ = rand.Read(b)
	return string(b)
}

// tree lists the files beneath a folder.
func (w *world) tree(dir string) string {
	var names []string
	must(w.T, fs.WalkDir(os.DirFS(w.path(dir)), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			names = append(names, name)
		}
		return err
	}))
	return strings.Join(names, " ")
}

func TestOutputComesBackByteForByte(t *testing.T) {
	w := sandboxed(t)
	small, large := "\xff\xfe\x00caf\xe9\r\n\x1b[2J", randomBytes(200_000)
	w.write("small", small)
	w.write("large", large)
	results := w.submit(0, w.batch("bytes",
		job{"id": "a", "upload": []string{"small", "large"}, "shell": "cat small; cat large >&2"},
		job{"id": "b", "upload": []string{"small"}, "shell": "cat small"}))
	for _, args := range [][]string{{"logs", "bytes", "a"}, {"logs", "-f", "bytes", results[0].JobID}} {
		got := w.expect(w.sbx(args...), 0)
		equal(w, "stdout", got.stdout, small)
		equal(w, "stderr is whole", got.stderr == large, true)
	}
	equal(w, "a small result", w.ok("logs", "bytes", "b"), small)
	equal(w, "in JSON", results[1].Stdout, "\uFFFD\uFFFD\x00caf\uFFFD\r\n\x1b[2J")
}

func TestUploadsFilesAndStdinReachTheJob(t *testing.T) {
	onEachTier(t, "seccomp landlock process", func(w *world, tier string) {
		big, text := randomBytes(3<<20), strings.Repeat("long text ", 200_000)
		w.write("data/big.bin", big)
		w.write("data/replaced", "old")
		must(w.T, os.Chmod(w.write("run.sh", "#!/bin/sh\ncat; cat data/replaced; wc -c < text; mkdir out; cp data/link out/copy; cp bin/go out/"), 0o700))
		must(w.T, os.Symlink("big.bin", w.path("data/link")))
		r := w.submit(0, "--tier", tier, w.batch("files", job{
			"command": []string{"bin/go"}, "stdin": "given ", "artifacts": []string{"out"},
			"upload": []any{"data", job{"from": "run.sh", "to": "bin/go"}}, "files": job{"data/replaced": "new ", "text": text},
		}))[0]
		equal(w, "stdout", r.Stdout, "given new 2000000\n")
		w.ok("artifacts", "files", "1", "--to", "back")
		equal(w, "files", w.tree("back"), "out/copy out/go")
		equal(w, "the copy is whole", w.read("back/out/copy") == big, true)
		w.expect(w.sh("test -x back/out/go && ! test -x back/out/copy"), 0)
	})
}

func TestArtifactsCannotReadOrWriteHostFiles(t *testing.T) {
	onEachTier(t, "seccomp landlock process", func(w *world, tier string) {
		secret := w.write(w.home+"/secret", "planted")
		script := fmt.Sprintf(`mkdir out; echo real > out/real; echo dots > 'out/..x'; echo back > 'out/..\..\y'
			ln -s %[1]s out/link; ln -s %[2]s out/folder; ln -s ../../../../../../../../../../..%[1]s out/relative; ln -s %[2]s via
			mkfifo out/pipe; truncate -s 6M out/sparse; ln out/sparse out/sparse2; echo > "$(printf 'out/\377')"; echo ../../x > out/ok`, secret, w.home)
		r := w.submit(0, "--tier", tier, w.batch("hostile", job{
			"id": "../../escape", "shell": script, "artifacts": []string{"out/**", "via/secret", "via/*"},
			"capability": limits(job{"max_disk_mb": 10}),
		}))[0]
		for _, name := range []string{"out/link", "out/folder", "out/relative", "out/pipe", "out/sparse2", `out/\xff`} {
			if !strings.Contains(strings.Join(r.Warnings, "\n"), `"`+name+`" was left behind`) {
				w.Errorf("no warning of %s in %q", name, r.Warnings)
			}
		}

		// Links that are already where the files would go are not written through.
		const folder = "%2E.%2F..%2Fescape"
		w.expect(w.sh(`mkdir -p "to/$1/out" && ln -s "$2" "to/$1/out/real"`, folder, secret), 0)
		w.ok("artifacts", "hostile", "--to", "to")
		equal(w, "files", w.tree(filepath.Join("to", folder)), `out/..\..\y out/..x out/ok out/real out/sparse`)
		equal(w, "artifact", w.read(filepath.Join("to", folder, "out/real")), "real\n")
		w.expect(w.sh(`mkdir trap && ln -s "$1" trap/out`, w.home), 0)
		w.expect(w.sbx("artifacts", "hostile", "../../escape", "--to", "trap"), 1, "escapes")

		equal(w, "the host's file", w.read(secret), "planted")
		w.expect(w.sh(`! grep -rq planted to "$1" && test "$(ls -A ~)" = "$(printf '.local\nproject\nsecret')"`, w.data()), 0)
		for _, glob := range []string{"../*", "out/../../secret", secret} {
			w.expect(w.sbx("submit", w.batch("dots", job{"shell": "true", "artifacts": []string{glob}})), 2, "artifacts", "hint: ")
		}
	})
}

func TestSamplesHaveTheirOwnResultsLogsAndArtifacts(t *testing.T) {
	w := sandboxed(t)
	w.write("b.yaml", `{samples: 2, jobs: [{id: a, labels: {k: v}, shell: "echo $SBX_JOB_ID | tee id", artifacts: [id]}, {id: b, shell: "true"}]}`)
	results := w.submit(0, "b.yaml")
	order := ""
	for _, r := range results {
		order += fmt.Sprint(r.ID, r.Sample, r.Labels["k"], " ")
	}
	equal(w, "order", order, "a0v a1v b0 b1 ")
	equal(w, "logs", w.ok("logs", "b", "a", "--sample", "1"), results[1].JobID+"\n")
	w.expect(w.sbx("logs", "b", "a", "--sample", "2"), 1, "no sample 2")
	w.ok("artifacts", "b", "--to", "out")
	equal(w, "artifacts", w.read("out/a/id")+w.read("out/a@1/id"), results[0].JobID+"\n"+results[1].JobID+"\n")
}
