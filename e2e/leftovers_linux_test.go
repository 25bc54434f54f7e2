package e2e

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// descendants lists the processes beneath one.
func descendants(pid string) []string {
	var tree []string
	lists, _ := filepath.Glob("/proc/" + pid + "/task/*/children")
	for _, list := range lists {
		children, _ := os.ReadFile(list)
		for child := range strings.FieldsSeq(string(children)) {
			tree = append(append(tree, child), descendants(child)...)
		}
	}
	return tree
}

func alive(pid string) bool {
	stat, err := os.ReadFile("/proc/" + pid + "/stat")
	return err == nil && !bytes.HasPrefix(stat[bytes.LastIndexByte(stat, ')'):], []byte(") Z"))
}

// marked reports whether a process has the mark among its arguments.
func marked(mark string) bool {
	lines, _ := filepath.Glob("/proc/[0-9]*/cmdline")
	for _, path := range lines {
		if line, _ := os.ReadFile(path); bytes.Contains(line, []byte(mark)) {
			return true
		}
	}
	return false
}

// A footprint is what a running sbx has made outside its data directory.
type footprint struct{ pids, cgroups []string }

func (r *running) footprint() footprint {
	f := footprint{pids: descendants(fmt.Sprint(r.cmd.Process.Pid))}
	records, _ := filepath.Glob(r.w.data() + "/run/*/cgroups")
	for _, record := range records {
		for dir := range strings.SplitSeq(r.w.read(record), "\n") {
			if _, err := os.Stat(dir); err == nil {
				f.cgroups = append(f.cgroups, dir)
			}
		}
	}
	return f
}

// checkClean checks that no process, cgroup, mount or folder is left.
func (w *world) checkClean(f footprint) {
	w.Helper()
	for _, pid := range f.pids {
		w.until("process "+pid+" is gone", func() bool { return !alive(pid) })
	}
	for _, dir := range f.cgroups {
		if _, err := os.Stat(dir); err == nil {
			w.Errorf("the cgroup %s is left", dir)
		}
	}
	if strings.Contains(w.read("/proc/self/mountinfo"), w.root) {
		w.Errorf("a mount is left under %s", w.root)
	}
	for _, dir := range []string{w.data() + "/run", w.data() + "/sockets", w.root + "/tmp"} {
		if left, _ := os.ReadDir(dir); len(left) > 0 {
			w.Errorf("left in %s: %v", dir, left)
		}
	}
}
