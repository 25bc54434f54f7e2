package conformance

import (
	"fmt"
	"os"
	"testing"

	"sbx/internal/tiers"
)

// Rows that other cases go by.
const (
	rowIsolation      = "Keeps a job from the host's files and processes"
	rowImage          = "`image`"
	rowCheckpoints    = "Checkpoints"
	rowMounts         = "Read-only mounts"
	rowWritableMounts = "Writable mounts"
	rowDenied         = "`denied_paths`"
	rowHidden         = "`allow_hidden: false`"
	rowSubprocess     = "`allow_subprocess: false`"
	rowCommands       = "`allow_shell` and command lists hold for child processes"
)

// onlyIn names the runs that check a row, where the others would add nothing but time.
var onlyIn = map[string][]string{
	rowCheckpoints: {"host", "image"}, rowDenied: {"host", "image"}, rowHidden: {"host"}, rowSubprocess: {"host"}, rowCommands: {"host"},
}

// A feature is a row of the manual's table.
type feature struct {
	row string
	// with holds for a tier that has it, and without for one that has not.
	with    cases
	without func(*testing.T, *Suite)
}

func (f feature) check(t *testing.T, s *Suite) {
	if s.claims.has(f.row) {
		s.run(t, f.with)
	} else {
		t.Run("lacks "+f.row, func(t *testing.T) { f.without(t, s) })
	}
}

func refuses(file string) func(*testing.T, *Suite) {
	return func(t *testing.T, s *Suite) { s.Refused(t, file, nil) }
}

func refusesMount(writable bool) func(*testing.T, *Suite) {
	return func(t *testing.T, s *Suite) {
		s, dir := s.allowing(t)
		s.Refused(t, mountOf(dir, "/data", writable), nil)
	}
}

func mountOf(host, path string, writable bool) string {
	return fmt.Sprintf("filesystem_config: {mounts: [{host: %q, path: %q, writable: %t}]}", host, path, writable)
}

// sharesKernel goes by what a kernel has counted since it started.
func sharesKernel(t *testing.T, s *Suite) bool {
	var host, inside float64
	text, err := os.ReadFile("/proc/uptime")
	must(t, err)
	_, err = fmt.Sscan(string(text), &host)
	must(t, err)
	_, err = fmt.Sscan(s.Create(t, "", nil).Sh(`cat /proc/uptime`).Stdout, &inside)
	must(t, err)
	return inside >= host
}

var features = []feature{
	{rowIsolation, isolation, func(t *testing.T, s *Suite) {
		s.Create(t, "", nil).Want("secret", `cat "$1"`, plant(t, t.TempDir(), "secret"))
	}},
	{"A kernel of its own", cases{"the kernel is not the host's": func(t *testing.T, s *Suite) {
		if sharesKernel(t, s) {
			t.Error("it is as old as the host's")
		}
	}}, func(t *testing.T, s *Suite) {
		if !sharesKernel(t, s) {
			t.Error("its kernel is younger than the host's")
		}
	}},
	{"A root of its own, and `workdir`", ownRoot, refuses("workdir: /app")},
	{rowImage, images, refuses("image: example.test/task")},
	{"`user`", users, refuses("user: root")},
	{"Egress rules", privateNetwork, refuses("network_egress_rules: [{domain: example.test}]")},
	{"Usage reports and metering", loopback, func(t *testing.T, s *Suite) {
		s.Refused(t, "model_providers: [openai]", nil)
		b := s.Create(t, "", nil)
		if b.Refuses(`perl -MSocket -e 'socket(S, AF_INET, SOCK_STREAM, 0) or exit 1'`); b.Loopback() != nil {
			t.Error("it has a loopback")
		}
	}},
	{"`max_cpus` without a cgroup", cases{"the CPU rate is capped": checkRateCap}, func(t *testing.T, s *Suite) {
		if s.Host.SchedulesCPU() {
			checkRateCap(t, s)
		} else {
			s.Refused(t, cappedRate, nil)
		}
	}},
	{"Mode `none`", modeNone, refuses("filesystem_config: {mode: none}")},
	{"Private writable paths", privatePaths, refuses("filesystem_config: {mode: read_write, writable_paths: [/data]}")},
	{"A writable root without an image", writableRoot, func(t *testing.T, s *Suite) {
		s.in(nil).Refused(t, "filesystem_config: {mode: read_write}", nil)
	}},
	{rowCheckpoints, checkpoints, lacksCheckpoints},
	{rowDenied, deniedPaths, refuses("filesystem_config: {denied_paths: [/etc/passwd]}")},
	{rowHidden, hiddenFiles, refuses("filesystem_config: {allow_hidden: false}")},
	{rowSubprocess, noSubprocess, refuses("process_config: {allow_subprocess: false}")},
	{rowCommands, commandLists, func(t *testing.T, s *Suite) {
		s.Create(t, "process_config: {denied_commands: [uname]}", nil).Want("Linux", `uname`)
	}},
	{rowMounts, readOnlyMounts, refusesMount(false)},
	{rowWritableMounts, writableMounts, refusesMount(true)},
	{"`sbx run` writes to host folders", callersWrites, func(t *testing.T, s *Suite) {
		s.Refused(t, "filesystem_config: {mode: read_write, writable_paths: [out]}", &tiers.Caller{Dir: t.TempDir()})
	}},
}
