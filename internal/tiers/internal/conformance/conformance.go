// Package conformance is the test suite of the Sandbox contract. Every tier's
// tests run it, on real processes. The manual's table says which features a tier
// must have, and which it must refuse.
package conformance

import (
	"context"
	"errors"
	"maps"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"sbx/capability"
	"sbx/internal/decide"
	"sbx/internal/testbed"
	"sbx/internal/tiers"
	"sbx/internal/tiers/host"
	"sbx/internal/tiers/image"
)

// Subject is a tier under test.
type Subject struct {
	Name capability.Tier
	New  func(*host.Host) (tiers.Tier, error)
	// Program is looked for on PATH, unless it is empty.
	Program string
	// Prepare, unless nil, comes before New. It gets the image, if the run has one.
	Prepare func(*host.Host, *tiers.Image) error
}

// Setting says how a tier is opened.
type Setting struct {
	NoCgroups bool
	// Image runs every sandbox in one that a registry serves.
	Image   bool
	DataDir string // empty for a new one
}

type cases map[string]func(*testing.T, *Suite)

// Run runs the suite on the host's folders, again without cgroups, and again in an image.
func Run(t *testing.T, subject Subject) {
	t.Helper()
	claims := readClaims(t, subject.Name)
	run := func(name string, setting Setting) {
		t.Run(name, func(t *testing.T) {
			s := Open(t, subject, setting)
			s.claims = claims
			s.run(t, contract)
			s.run(t, limits)
			if s.run(t, lasting); claims.has(rowImage) {
				s.run(t, lastingOwn)
			}
			for _, f := range features {
				if runs := onlyIn[f.row]; runs == nil || slices.Contains(runs, name) {
					f.check(t, s)
				}
			}
		})
	}
	// With -short, root and an ordinary user, who has no cgroups anyway, share the settings out.
	short, root := testing.Short(), os.Geteuid() == 0
	costly := short && subject.Program != ""
	if !costly || !root {
		run("host", Setting{})
	}
	if !short {
		run("monitor", Setting{NoCgroups: true})
	}
	if claims.has(rowImage) && (!costly || root) {
		run("image", Setting{Image: true})
	}
}

// RunBasics runs what holds for any sandbox with a loopback, less the named cases.
func RunBasics(t *testing.T, subject Subject, except ...string) {
	s := Open(t, subject, Setting{NoCgroups: true})
	for _, all := range []cases{contract, limits, loopback} {
		some := maps.Clone(all)
		maps.DeleteFunc(some, func(name string, _ func(*testing.T, *Suite)) bool { return slices.Contains(except, name) })
		s.run(t, some)
	}
}

// RunRemote runs the suite once, on a tier that has nothing of the host's. except names
// the cases that do not apply, each with the reason.
func RunRemote(t *testing.T, subject Subject, except map[string]string) {
	t.Helper()
	s := Open(t, subject, Setting{NoCgroups: true})
	s.claims, s.except = readClaims(t, subject.Name), maps.Clone(except)
	for _, all := range []cases{contract, limits, lasting} {
		s.run(t, all)
	}
	for _, f := range features {
		f.check(t, s)
	}
	if len(s.except) > 0 {
		t.Errorf("there are no such cases: %q", slices.Sorted(maps.Keys(s.except)))
	}
}

func (s *Suite) run(t *testing.T, all cases) {
	for _, name := range slices.Sorted(maps.Keys(all)) {
		why, excepted := s.except[name]
		delete(s.except, name)
		t.Run(name, func(t *testing.T) {
			if excepted {
				t.Skip(why)
			}
			all[name](t, s)
		})
	}
}

// Suite is an open tier.
type Suite struct {
	Tier    tiers.Tier
	Host    *host.Host
	DataDir string
	// AllowedPaths, Image and Checkpoint go into the spec of each sandbox.
	AllowedPaths []string
	Image        *tiers.Image
	Checkpoint   *tiers.Checkpoint

	claims claims
	except map[string]string // the cases that are still to be skipped, and why
}

// Open opens a tier until the test ends, and then checks that it left nothing.
func Open(t *testing.T, subject Subject, setting Setting) *Suite {
	t.Helper()
	path := "/usr/bin:/bin"
	if subject.Program != "" {
		program, err := exec.LookPath(subject.Program)
		if err != nil {
			testbed.Lacking(t, string(subject.Name), subject.Program+" is not on PATH")
		}
		path = filepath.Dir(program) + ":" + path
	}
	s := &Suite{DataDir: setting.DataDir}
	if s.DataDir == "" {
		s.DataDir = t.TempDir()
	}
	var err error
	s.Host, err = host.Open(host.Config{DataDir: s.DataDir, Path: path, NoCgroups: setting.NoCgroups})
	must(t, err)
	t.Cleanup(func() {
		must(t, s.Host.Close())
		if left, _ := os.ReadDir(filepath.Join(s.DataDir, "run")); len(left) > 0 {
			t.Errorf("left in the data directory: %v", left)
		}
	})
	if setting.Image {
		s.Image = s.pull(t, v1.Config{})
	}
	if subject.Prepare != nil {
		err = subject.Prepare(s.Host, s.Image)
	}
	if err == nil {
		s.Tier, err = subject.New(s.Host)
	}
	if err == nil {
		t.Cleanup(func() { must(t, s.Tier.Close()) })
		ctx, cancel := context.WithTimeout(t.Context(), patience)
		defer cancel()
		_, err = tiers.Probe(ctx, s.Tier)
	}
	if err != nil {
		testbed.Lacking(t, string(subject.Name), err)
	}
	return s
}

// pull gets an image of testbed.Base and more layers from a registry.
func (s *Suite) pull(t *testing.T, config v1.Config, layers ...[]testbed.Entry) *tiers.Image {
	t.Helper()
	all := [][]byte{testbed.Base(t)}
	for _, entries := range layers {
		all = append(all, testbed.Tar(t, entries...))
	}
	reference := testbed.NewRegistry(t).Push("suite:1", testbed.Image(t, config, all...))
	images := image.New(s.Host, image.Config{Dial: func(ctx context.Context, _, address string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "tcp", address)
	}})
	digest, err := images.Resolve(t.Context(), reference)
	must(t, err)
	pulled, release, err := images.Open(t.Context(), tiers.Wanted{Reference: reference, Digest: digest})
	must(t, err)
	t.Cleanup(release)
	return pulled
}

// in returns the suite with another image.
func (s Suite) in(image *tiers.Image) *Suite {
	s.Image = image
	return &s
}

// allowing returns the suite with a host folder that jobs may mount, and that folder.
func (s Suite) allowing(t *testing.T) (*Suite, string) {
	dir, err := filepath.EvalSymlinks(t.TempDir())
	must(t, err)
	s.AllowedPaths = []string{dir}
	return &s, dir
}

// Try makes a sandbox from the text of a capability file, as a worker would, or returns why it cannot.
func (s *Suite) Try(t *testing.T, file string, caller *tiers.Caller) (Box, error) {
	t.Helper()
	return s.try(t, file, tiers.Spec{Caller: caller})
}

// try fills in the rest of the spec.
func (s *Suite) try(t *testing.T, file string, spec tiers.Spec) (Box, error) {
	t.Helper()
	c, err := capability.Parse("test.yaml", []byte(file))
	must(t, err)
	if err := decide.Refusal(c.WithTier(s.Tier.Name())); err != nil {
		return Box{}, &tiers.Refusal{Reason: err.Error()}
	}
	spec.Capability, spec.Image, spec.Checkpoint, spec.AllowedPaths = c, s.Image, s.Checkpoint, s.AllowedPaths
	sandbox, err := s.Tier.Create(t.Context(), spec)
	if err == nil {
		t.Cleanup(func() { must(t, sandbox.Close()) })
	} else if strings.Contains(err.Error(), tiers.MountsBeneath) {
		testbed.Without(t, "%v", err)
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

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
