// Package conformance is the test suite of the Sandbox contract. Every tier's
// tests run it, on real processes.
package conformance

import (
	"bytes"
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"sbx/capability"
	"sbx/tiers"
	"sbx/tiers/host"
)

// patience bounds a wait for something that must happen. It is no measure of speed.
const patience = time.Minute

// Subject is a tier under test.
type Subject struct {
	New func(*host.Host) (tiers.Tier, error)
	// Isolates is set for a tier that keeps a job from the host.
	Isolates bool
	// TracksAll is set for a tier that can find a process that has detached.
	TracksAll bool
}

// Run runs the suite, with cgroups where the host has them and again without.
func Run(t *testing.T, subject Subject) {
	t.Helper()
	for name, noCgroups := range map[string]bool{"default": false, "monitor": true} {
		t.Run(name, func(t *testing.T) {
			s := Open(t, subject.New, noCgroups)
			run := func(cases map[string]func(*testing.T, *Suite)) {
				for name, test := range cases {
					t.Run(name, func(t *testing.T) { test(t, s) })
				}
			}
			run(contract)
			if subject.TracksAll {
				run(tracking)
			}
			if subject.Isolates {
				run(isolation)
			}
		})
	}
}

// Suite is an open tier.
type Suite struct {
	Tier    tiers.Tier
	DataDir string
	// AllowedPaths goes into the spec of each sandbox.
	AllowedPaths []string
}

// Open opens a tier until the test ends, and then checks that it left nothing.
// A tier that this machine cannot run is a skip, or under CI a failure.
func Open(t *testing.T, open func(*host.Host) (tiers.Tier, error), noCgroups bool) *Suite {
	t.Helper()
	return OpenIn(t, open, noCgroups, t.TempDir())
}

// OpenIn is Open with a given data directory.
func OpenIn(t *testing.T, open func(*host.Host) (tiers.Tier, error), noCgroups bool, dataDir string) *Suite {
	t.Helper()
	s := &Suite{DataDir: dataDir}
	h, err := host.Open(host.Config{DataDir: s.DataDir, Path: "/usr/bin:/bin", NoCgroups: noCgroups})
	must(t, err)
	t.Cleanup(func() {
		must(t, h.Close())
		if left, _ := os.ReadDir(filepath.Join(s.DataDir, "run")); len(left) > 0 {
			t.Errorf("left in the data directory: %v", left)
		}
	})
	if s.Tier, err = open(h); err == nil {
		t.Cleanup(func() { must(t, s.Tier.Close()) })
		_, err = tiers.Probe(t.Context(), s.Tier)
	}
	if err != nil && os.Getenv("CI") == "" {
		t.Skipf("this machine cannot run the tier: %v", err)
	}
	must(t, err)
	return s
}

// Box is a sandbox that lasts until its test ends.
type Box struct {
	tiers.Sandbox
	t *testing.T
}

// Try makes a sandbox from the text of a capability file, or returns the tier's error.
func (s *Suite) Try(t *testing.T, file string, caller *tiers.Caller) (Box, error) {
	t.Helper()
	c, err := capability.Parse("test.yaml", []byte(file))
	must(t, err)
	sandbox, err := s.Tier.Create(t.Context(), tiers.Spec{Capability: c, Caller: caller, AllowedPaths: s.AllowedPaths})
	if err == nil {
		t.Cleanup(func() { must(t, sandbox.Close()) })
	}
	return Box{sandbox, t}, err
}

// Create is Try for a file that the tier must accept.
func (s *Suite) Create(t *testing.T, file string, caller *tiers.Caller) Box {
	t.Helper()
	b, err := s.Try(t, file, caller)
	must(t, err)
	return b
}

// Refused checks that the tier refuses a capability file.
func (s *Suite) Refused(t *testing.T, file string, caller *tiers.Caller) {
	t.Helper()
	if _, err := s.Try(t, file, caller); !errors.As(err, new(*tiers.Refusal)) {
		t.Errorf("%s: got %v, want a refusal", file, err)
	}
}

// Outcome is how a command ended and what it printed.
type Outcome struct {
	tiers.Exit
	Stdout, Stderr string
}

// Shell returns the command that runs a script with the given arguments.
func (b Box) Shell(script string, args ...string) tiers.Command {
	info := b.Info()
	return tiers.Command{
		Args: append([]string{"sh", "-c", script, "sh"}, args...),
		Env:  []string{"PATH=" + info.Path, "HOME=" + info.Home, "TMPDIR=" + info.Temp},
	}
}

// Sh runs a script to its end.
func (b Box) Sh(script string, args ...string) Outcome {
	b.t.Helper()
	return b.begin(b.Shell(script, args...))()
}

// Want runs a script, which must succeed and print the text.
func (b Box) Want(text, script string, args ...string) {
	b.t.Helper()
	if got := b.Sh(script, args...); got.Code != 0 || strings.TrimSpace(got.Stdout) != text {
		b.t.Errorf("%s\ngave %+v\nwant %q", script, got, text)
	}
}

// Refuses runs a script, which must fail.
func (b Box) Refuses(script string, args ...string) {
	b.t.Helper()
	if got := b.Sh(script, args...); got.Code == 0 || got.Code == 127 {
		b.t.Errorf("%s %v\ngave %+v\nwant a refusal", script, args, got)
	}
}

// begin starts a command and returns the function that waits for it.
func (b Box) begin(cmd tiers.Command) func() Outcome {
	b.t.Helper()
	var stdout, stderr bytes.Buffer
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	process, err := b.Start(context.Background(), cmd)
	must(b.t, err)
	return func() Outcome {
		b.t.Helper()
		select {
		case <-process.Exited():
		case <-time.After(patience):
			b.t.Fatalf("%q did not end", cmd.Args)
		}
		exit, err := process.Wait()
		must(b.t, err)
		return Outcome{exit, stdout.String(), stderr.String()}
	}
}

// until polls the sandbox's usage until it satisfies done.
func (b Box) until(what string, done func(tiers.Usage) bool) tiers.Usage {
	b.t.Helper()
	for deadline := time.Now().Add(patience); ; time.Sleep(10 * time.Millisecond) {
		usage, err := b.Usage()
		must(b.t, err)
		if done(usage) {
			return usage
		}
		if time.Now().After(deadline) {
			b.t.Fatalf("never saw %s; last usage %+v", what, usage)
		}
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
