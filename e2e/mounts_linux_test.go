package e2e

import (
	"os"
	"slices"
	"syscall"
	"testing"
)

func TestRunMountsWhatItsFileNames(t *testing.T) {
	onEachTier(t, "seccomp", func(w *world, _ string) {
		w.write(w.home+"/sets/rows", "rows ")
		w.write(w.home+"/key", "key ")
		w.write("conf/out/old", "")
		w.write("note", "note")
		w.write("conf/c.yaml", `filesystem_config:
  mounts:
    - {host: ../../sets, path: /data}
    - {host: `+w.home+`/key, path: /etc/app/key}
    - {host: out, path: /workspace/out, writable: true}`)
		run := func(script string) outcome { return w.sbx("run", "--config", "conf/c.yaml", "sh", "-c", script) }

		w.expect(run(`cat /data/rows /etc/app/key note > /workspace/out/new`), 0)
		equal(w, "what reached the host", w.read("conf/out/new"), "rows key note")
		made, err := os.Stat(w.path("conf/out/new"))
		must(w.T, err)
		equal(w, "its owner", int(made.Sys().(*syscall.Stat_t).Uid), max(w.uid, os.Geteuid()))
		for _, path := range []string{"/data/rows", "/data/new", "/etc/app/key", "note"} {
			w.expect(run("touch "+path), 1, "Read-only file system")
		}
		w.expect(run(`chmod u+s /workspace/out/new`), 1, "not permitted")
	})
}

func TestRunHidesTheDataDirectoryInAMount(t *testing.T) {
	onEachTier(t, "seccomp", func(w *world, _ string) {
		w.write("c.yaml", `filesystem_config: {mounts: [{host: .., path: /host, writable: true}]}`)
		equal(w, "the data directory", w.ok("run", "--config", "c.yaml", "ls", "-A", "/host/.local/state/sbx"), "")
		w.expect(w.sbx("run", "--config", "c.yaml", "mv", "/host/.local", "/host/moved"), 1, "busy")
	})
}

func TestRunSaysWhyItCannotMount(t *testing.T) {
	w := sandboxed(t)
	for mount, want := range map[string]string{
		"{host: none, path: /data}":             "c.yaml, line 1: cannot use the host path",
		"{host: ~/sets, path: /data}":           "~ is not expanded",
		"{host: /etc, path: /data}":             "holds too much of the host",
		"{host: /dev/null, path: /data}":        "neither a folder nor a regular file",
		"{host: " + w.data() + ", path: /data}": "data directory",
		"{host: ., path: /usr/share/data}":      "belongs to the system",
		"{host: ., path: /workspace}":           "would cover the sandbox's /workspace",
	} {
		w.write("c.yaml", "filesystem_config: {mounts: ["+mount+"]}")
		w.expect(w.sbx("run", "--config", "c.yaml", "true"), 125, want)
	}
	w.write("c.yaml", "filesystem_config: {mode: read_write, writable_paths: ["+w.data()+"/new]}")
	w.expect(w.sbx("run", "--config", "c.yaml", "true"), 125, "data directory")
	if _, err := os.Stat(w.data() + "/new"); err == nil {
		t.Error("a folder that was refused has been made")
	}
	w.write("c.yaml", "filesystem_config: {mounts: [{host: ., path: /data}]}")
	for _, tier := range []string{"landlock", "process"} {
		w.expect(w.sbx("run", "--config", "c.yaml", "--tier", tier, "true"), 125, "the "+tier+" tier cannot mount host paths", "hint: ")
	}
}

func TestAFolderWithAMountBeneathItCannotBeCopyOnWrite(t *testing.T) {
	w := sandboxed(t)
	w.write("c.yaml", "filesystem_config: {mode: read_write, writable_paths: [/usr]}")
	w.wrapper = []string{"/usr/bin/unshare", "--mount", "sh", "-c", `mount -t tmpfs none /usr/local && exec "$@"`, "sh"}
	if os.Getuid() != 0 {
		w.wrapper = slices.Insert(w.wrapper, 1, "--map-root-user")
	}
	w.expect(w.sbx("submit", "--config", "c.yaml", "--", "true"), 2, "c.yaml, line 1: /usr cannot be made copy-on-write", "hint: give the job an image")
	w.write("c.yaml", "filesystem_config: {mode: read_write, writable_paths: [/usr/share]}")
	w.submit(0, "--config", "c.yaml", "--", "touch", "/usr/share/new")
}
