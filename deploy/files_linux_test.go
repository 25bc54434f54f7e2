package deploy

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"sbx/internal/testbed"
)

// A checker judges one file.
type checker func(path string) error

// A fault is an edit to a file, and what a checker must then say.
type fault struct{ file, old, new, complaint string }

// check passes every file that matches a pattern, and then shows that the checker can fail.
func check(t *testing.T, c checker, patterns string, faults ...fault) {
	t.Helper()
	for pattern := range strings.FieldsSeq(patterns) {
		files, _ := filepath.Glob(pattern)
		if len(files) == 0 {
			t.Errorf("no file matches %s", pattern)
		}
		for _, file := range files {
			if err := c(file); err != nil {
				t.Errorf("%s: %v", file, err)
			}
		}
	}
	for _, f := range faults {
		text := read(t, f.file)
		if !strings.Contains(text, f.old) {
			t.Fatalf("%s does not contain %q", f.file, f.old)
		}
		broken := filepath.Join(t.TempDir(), filepath.Base(f.file))
		write(t, broken, strings.ReplaceAll(text, f.old, f.new))
		if err := c(broken); err == nil || !strings.Contains(err.Error(), f.complaint) {
			t.Errorf("%s with %q for %q: got %v, want a complaint about %q", f.file, f.new, f.old, err, f.complaint)
		}
	}
}

// silently runs a program, and takes any output for a failure: most checkers only warn.
func silently(program string, args ...string) error {
	output, err := exec.Command(program, args...).CombinedOutput()
	if err != nil || len(output) > 0 {
		return errors.Join(err, fmt.Errorf("%s says: %s", filepath.Base(program), output))
	}
	return nil
}

func need(t *testing.T, program, debianPackage string) string {
	t.Helper()
	for _, name := range []string{program, "/usr/sbin/" + program, "/sbin/" + program} {
		if path, err := exec.LookPath(name); err == nil {
			return path
		}
	}
	testbed.Without(t, "%s is not installed; it is in the package %s", program, debianPackage)
	return ""
}

func build(t *testing.T, dir string) string {
	t.Helper()
	binary := filepath.Join(t.TempDir(), filepath.Base(dir))
	if output, err := exec.Command("go", "build", "-C", dir, "-o", binary).CombinedOutput(); err != nil {
		t.Fatalf("build %s: %v\n%s", dir, err, output)
	}
	return binary
}

func read(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

// write makes a file, which is executable if it is in a bin folder.
func write(t *testing.T, path, text string) {
	t.Helper()
	mode := os.FileMode(0o644)
	if filepath.Base(filepath.Dir(path)) == "bin" {
		mode = 0o755
	}
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(text), mode)); err != nil {
		t.Fatal(err)
	}
}

func TestUnits(t *testing.T) {
	analyze := need(t, "systemd-analyze", "systemd")
	// Each is verified in a root of its own, with the programs where the README puts them.
	verify := func(path string) error {
		root, unit := t.TempDir(), filepath.Base(path)
		units := filepath.Join(root, "etc/systemd/system")
		for _, program := range []string{"usr/local/bin/sbx", "usr/local/bin/nats-server", "bin/kill"} {
			write(t, filepath.Join(root, program), "")
		}
		write(t, filepath.Join(units, "sysinit.target"), "[Unit]\n")
		if filepath.Ext(unit) == ".conf" {
			write(t, filepath.Join(units, "sbx-worker.service.d", unit), read(t, path))
			unit, path = "sbx-worker.service", "systemd/sbx-worker.service"
		}
		write(t, filepath.Join(units, unit), read(t, path))
		return silently(analyze, "verify", "--root", root, filepath.Join(units, unit))
	}
	check(t, verify, "systemd/*.service systemd/*.conf",
		fault{"systemd/sbx-serve.service", "Delegate=", "Delegat=", "Delegat"},
		fault{"systemd/sbx-worker.service", "OOMPolicy=continue", "OOMPolicy=proceed", "proceed"},
		fault{"systemd/sbx-scheduler.service", "/usr/local/bin/sbx", "/usr/bin/sbx", "not executable"},
		fault{"systemd/sbx-worker-nats.conf", "ExecStart=\n", "", "more than one ExecStart"})
}

// systemd accepts a unit that gets any of these wrong.
func TestUnitsThatRunJobs(t *testing.T) {
	breaksJobs := regexp.MustCompile(`(?m)^(RestrictNamespaces|SystemCallFilter|RestrictSUIDSGID|DynamicUser|` +
		`ProtectKernelTunables|ProtectKernelLogs|ProtectHostname|ProtectControlGroups|MemoryDenyWriteExecute)=`)
	const unit = "systemd/sbx-worker.service"
	check(t, func(path string) error {
		text := read(t, path)
		for _, line := range []string{"Delegate=yes", "OOMPolicy=continue", "KillMode=mixed", "TimeoutStopFailureMode=abort", "WatchdogSignal=SIGTERM"} {
			if !strings.Contains(text, "\n"+line+"\n") {
				return fmt.Errorf("%s is missing", line)
			}
		}
		if setting := breaksJobs.FindString(text); setting != "" {
			return fmt.Errorf("%s breaks jobs", setting)
		}
		return nil
	}, "systemd/sbx-serve.service "+unit,
		fault{unit, "Delegate=yes", "Delegate=no", "Delegate"},
		fault{unit, "RestrictRealtime=", "RestrictSUIDSGID=", "RestrictSUIDSGID"})
}

func TestAccounts(t *testing.T) {
	sysusers := need(t, "systemd-sysusers", "systemd")
	units, _ := filepath.Glob("systemd/*.service")
	check(t, func(path string) error {
		command := exec.Command(sysusers, "--dry-run", "--root", t.TempDir(), "-")
		command.Stdin = strings.NewReader(read(t, path) + read(t, "systemd/sbx-nats.sysusers"))
		output, err := command.CombinedOutput()
		if err != nil {
			return fmt.Errorf("%w: %s", err, output)
		}
		for _, unit := range units {
			user := regexp.MustCompile(`(?m)^User=(.+)`).FindStringSubmatch(read(t, unit))
			if user == nil || !strings.Contains(string(output), "user '"+user[1]+"'") {
				return fmt.Errorf("no account is made for %s: %s", unit, output)
			}
		}
		return nil
	}, "systemd/sbx.sysusers",
		fault{"systemd/sbx.sysusers", "u sbx ", "x sbx ", "Unknown"},
		fault{"systemd/sbx.sysusers", "u sbx-worker", "u worker", "sbx-worker.service"})
}

func TestAppArmorProfile(t *testing.T) {
	parser := need(t, "apparmor_parser", "apparmor")
	_, err := os.Stat("/etc/apparmor.d/abi/4.0")
	old := err != nil
	if old {
		t.Log("AppArmor is older than 4.0, so it parses the profile without its abi and userns lines")
	}
	check(t, func(path string) error {
		text := read(t, path)
		for _, line := range []string{"abi <abi/4.0>,\n", "  userns,\n"} {
			if !strings.Contains(text, "\n"+line) {
				return fmt.Errorf("the line %q is missing", line)
			}
			if old {
				text = strings.Replace(text, line, "\n", 1)
			}
		}
		path = filepath.Join(t.TempDir(), "sbx")
		write(t, path, text)
		return silently(parser, "--skip-kernel-load", "--skip-cache", "--quiet", "--kernel-features", "/etc/apparmor.d/abi/3.0", path)
	}, "apparmor/sbx",
		fault{"apparmor/sbx", "(unconfined)", "(unconfind)", "unconfind"},
		fault{"apparmor/sbx", "\n}", "\n", "syntax error"},
		fault{"apparmor/sbx", "userns,", "usersn,", "userns"})
}

func TestContainerFiles(t *testing.T) {
	if output, err := exec.Command("go", "list", "-C", "checkers", "-deps").CombinedOutput(); err != nil {
		testbed.Without(t, "cannot fetch the modules of checkers: %v\n%s", err, output)
	}
	checkers := build(t, "checkers")
	as := func(kind string) checker {
		return func(path string) error { return silently(checkers, kind, path) }
	}
	t.Run("Dockerfile", func(t *testing.T) {
		const file = "docker/Dockerfile"
		check(t, as("dockerfile"), file,
			fault{file, "WORKDIR", "WORKDRI", "unknown instruction"},
			fault{file, "--from=build", "--form=build", "unknown flag"},
			fault{file, "--from=build", "--from=built", "no earlier stage"},
			fault{file, " AS build", " as build", "FromAsCasing"})
	})
	t.Run("Compose", func(t *testing.T) {
		const file = "docker/compose.yaml"
		check(t, as("compose"), file,
			fault{file, "mem_limit:", "memory_limit:", "memory_limit"},
			fault{file, "\n  join:\n", "\n", "undefined volume"},
			fault{file, "$$(cat", "${(cat", "interpolation"})
	})
	t.Run("Kubernetes", func(t *testing.T) {
		const server, worker = "kubernetes/server.yaml", "kubernetes/worker.yaml"
		check(t, as("kubernetes"), "kubernetes/*.yaml",
			fault{server, "readinessProbe:", "readinessprobe:", "unknown field"},
			fault{server, "apps/v1", "apps/v1beta1", "no kind"},
			fault{server, "{name: data,", "{name: store,", "no volume"},
			fault{worker, `"2"]`, `2]`, "cannot unmarshal number"},
			fault{worker, "  labels: {app.kubernetes.io/name: sbx,", "  labels: {", "selector"},
			fault{worker, "hostUsers: false", "hostUsers: true", "hostUsers"})
	})
}
