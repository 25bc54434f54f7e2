package e2e

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"sbx/internal/testbed"
	"sbx/jobs"
)

const (
	ordinaryUser = 4242
	systemPath   = "/usr/local/bin:/usr/bin:/bin"
)

// patience bounds a wait for something that must happen. It is no measure of speed.
var patience = testbed.Patience(6 * time.Minute)

// sbx is the binary under test. A machine without Go is given one.
var sbx = os.Getenv("SBX_TEST_BINARY")

func TestMain(m *testing.M) {
	if sbx != "" {
		os.Exit(m.Run())
	}
	dir, err := os.MkdirTemp("", "sbx-e2e-bin")
	if err == nil {
		sbx = filepath.Join(dir, "sbx")
		build := exec.Command("go", "build", "-o", sbx, "../cmd/sbx")
		build.Env, build.Stderr = append(os.Environ(), "CGO_ENABLED=0"), os.Stderr
		err = errors.Join(build.Run(), os.Chmod(dir, 0o755), os.Chmod(sbx, 0o755))
	}
	code := 1
	if err == nil {
		code = m.Run()
	} else {
		fmt.Fprintln(os.Stderr, "cannot build sbx:", err)
	}
	_ = os.RemoveAll(dir)
	os.Exit(code)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// shared reads a file of outside material that lies beside the checkout.
func shared(t *testing.T, name string) []byte {
	t.Helper()
	data, err := os.ReadFile(filepath.Join("../../shared", name))
	if err != nil {
		testbed.Without(t, "this test reads ../shared/%s: %v", name, err)
	}
	return data
}

// A world is a user with a home of their own, in a project folder inside it.
type world struct {
	*testing.T
	uid                    int // zero keeps the test's own
	root, home, dir, tools string
	env                    []string
	wrapper                []string // a command that sbx is run through
}

func newWorld(t *testing.T, uid int) *world {
	t.Helper()
	root, err := os.MkdirTemp("", "sbx-e2e")
	must(t, err)
	t.Cleanup(func() { must(t, os.RemoveAll(root)) })
	w := &world{T: t, uid: uid, root: root, home: root + "/home", dir: root + "/home/project", tools: root + "/tools"}
	for _, dir := range []string{w.home, w.dir, w.tools, root + "/tmp"} {
		must(t, os.Mkdir(dir, 0o700))
	}
	w.own()
	w.env = []string{"HOME=" + w.home, "TMPDIR=" + root + "/tmp", "PATH=" + w.tools + ":" + systemPath}
	if options := os.Getenv("GORACE"); options != "" { // see make race
		w.env = append(w.env, "GORACE="+options)
	}
	if testbed.Slow() {
		w.env = append(w.env, "SBX_BOOT_TIMEOUT=5m")
	}
	return w
}

// asEachUser runs a test as the current user and, under root, as an ordinary one.
func asEachUser(t *testing.T, test func(*world)) {
	t.Helper()
	t.Run("self", func(t *testing.T) { test(newWorld(t, 0)) })
	if os.Geteuid() == 0 {
		t.Run("ordinary", func(t *testing.T) { test(newWorld(t, ordinaryUser)) })
	}
}

// sandboxed returns a world in which the default tier works.
func sandboxed(t *testing.T) *world {
	t.Helper()
	return newWorld(t, 0).needTier("seccomp")
}

func (w *world) needPrograms(names ...string) {
	w.Helper()
	for _, name := range names {
		if w.sh(`command -v "$1"`, name).code != 0 {
			testbed.Without(w.T, "%s is not installed in %s", name, systemPath)
		}
	}
}

func (w *world) data() string { return w.home + "/.local/state/sbx" }

// own gives the world's user all that the test has made.
func (w *world) own() {
	w.Helper()
	if w.uid != 0 {
		must(w.T, filepath.WalkDir(w.root, func(path string, _ fs.DirEntry, _ error) error {
			if path == w.data() {
				return fs.SkipDir
			}
			return os.Lchown(path, w.uid, w.uid)
		}))
	}
}

// write makes a private file, at a path that starts in the project unless it is absolute.
func (w *world) write(name, content string) string {
	w.Helper()
	path := w.path(name)
	must(w.T, os.MkdirAll(filepath.Dir(path), 0o700))
	must(w.T, os.WriteFile(path, []byte(content), 0o600))
	w.own()
	return path
}

func (w *world) path(name string) string {
	if filepath.IsAbs(name) {
		return name
	}
	return filepath.Join(w.dir, name)
}

func (w *world) read(name string) string {
	w.Helper()
	data, err := os.ReadFile(w.path(name))
	must(w.T, err)
	return string(data)
}

// job is a job of a batch file.
type job = map[string]any

// batch writes a batch of one job a line.
func (w *world) batch(name string, list ...job) string {
	w.Helper()
	var text bytes.Buffer
	for _, j := range list {
		must(w.T, json.NewEncoder(&text).Encode(j))
	}
	w.write(name+".jsonl", text.String())
	return name + ".jsonl"
}

// gate returns shell text that waits until open is called. It looks in a folder
// on PATH, which sandboxes see.
func (w *world) gate(name string) (wait string, open func()) {
	path := filepath.Join(w.tools, name)
	return fmt.Sprintf("until [ -e %s ]; do sleep 0.02; done; ", path), func() { w.write(path, "") }
}

// outcome is how a command ended.
type outcome struct {
	code           int
	stdout, stderr string
}

func (o outcome) String() string {
	return fmt.Sprintf("exit code %d\nstdout: %.2000s\nstderr: %.2000s", o.code, o.stdout, o.stderr)
}

// buffer is output that can be read while it is written.
type buffer struct {
	mu   sync.Mutex
	text strings.Builder
}

func (b *buffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

func (b *buffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}

// running is a command in the background.
type running struct {
	w              *world
	cmd            *exec.Cmd
	stdout, stderr buffer
	done           chan struct{}
}

func (w *world) command(args ...string) *exec.Cmd {
	cmd := exec.Command(args[0], args[1:]...)
	cmd.Dir, cmd.Env, cmd.SysProcAttr = w.dir, w.env, &syscall.SysProcAttr{Setsid: true, Pdeathsig: syscall.SIGKILL}
	if w.uid != 0 {
		cmd.SysProcAttr.Credential = &syscall.Credential{Uid: uint32(w.uid), Gid: uint32(w.uid)}
	}
	return cmd
}

func (w *world) launch(cmd *exec.Cmd) *running {
	w.Helper()
	r := &running{w: w, cmd: cmd, done: make(chan struct{})}
	if cmd.Stdout == nil {
		cmd.Stdout = &r.stdout
	}
	if cmd.Stderr == nil {
		cmd.Stderr = &r.stderr
	}
	must(w.T, cmd.Start())
	go func() {
		_ = cmd.Wait()
		close(r.done)
	}()
	w.Cleanup(func() {
		_ = cmd.Process.Signal(syscall.SIGTERM)
		r.wait()
	})
	return r
}

func (r *running) wait() outcome {
	r.w.Helper()
	select {
	case <-r.done:
	case <-time.After(patience):
		_ = r.cmd.Process.Signal(syscall.SIGQUIT)
		<-r.done
		r.w.Fatalf("%q did not end: %s", r.cmd.Args, r.stderr.String())
	}
	return outcome{r.cmd.ProcessState.ExitCode(), r.stdout.String(), r.stderr.String()}
}

func (r *running) ended() bool {
	select {
	case <-r.done:
		return true
	default:
		return false
	}
}

// start starts sbx in the background.
func (w *world) start(args ...string) *running {
	w.Helper()
	return w.launch(w.command(append(append(append([]string{}, w.wrapper...), sbx), args...)...))
}

// begin starts a submit and waits until it has stored its batch. The first to do
// so hosts the broker, and its jobs start in order.
func (w *world) begin(args ...string) *running {
	w.Helper()
	submit := w.start(args...)
	w.until("the batch is stored", func() bool { return submit.ended() || stored.MatchString(submit.stderr.String()) })
	return submit
}

var stored = regexp.MustCompile(`(?m)^(resuming )?batch `)

func (w *world) sbx(args ...string) outcome {
	w.Helper()
	return w.start(args...).wait()
}

// sh runs a script outside any sandbox.
func (w *world) sh(script string, args ...string) outcome {
	w.Helper()
	return w.launch(w.command(append([]string{"/bin/bash", "-c", script, "sh"}, args...)...)).wait()
}

// expect checks a command's exit code, and that its stderr holds each text.
func (w *world) expect(got outcome, code int, texts ...string) outcome {
	w.Helper()
	if got.code != code {
		w.Fatalf("want exit code %d, got %v", code, got)
	}
	for _, text := range texts {
		if !strings.Contains(got.stderr, text) {
			w.Errorf("want %q on stderr, got %v", text, got)
		}
	}
	return got
}

func (w *world) ok(args ...string) string {
	w.Helper()
	return w.expect(w.sbx(args...), 0).stdout
}

func equal[T comparable](w *world, what string, got, want T) {
	w.Helper()
	if got != want {
		w.Errorf("%s: got %.500v, want %.500v", what, fmt.Sprintf("%#v", got), fmt.Sprintf("%#v", want))
	}
}

func decodeLines[T any](w *world, text string) []T {
	w.Helper()
	var values []T
	for line := range strings.Lines(text) {
		var value T
		if err := json.Unmarshal([]byte(line), &value); err != nil {
			w.Fatalf("%v in %q", err, line)
		}
		values = append(values, value)
	}
	return values
}

// submit runs a batch, which must end with the exit code, and returns its results.
func (w *world) submit(code int, args ...string) []jobs.Result {
	w.Helper()
	return decodeLines[jobs.Result](w, w.expect(w.sbx(append([]string{"submit", "--results", "-"}, args...)...), code).stdout)
}

func (w *world) results(batch string) []jobs.Result {
	w.Helper()
	return decodeLines[jobs.Result](w, w.ok("results", batch, "--json"))
}

func byID(results []jobs.Result) map[string]jobs.Result {
	found := map[string]jobs.Result{}
	for _, r := range results {
		found[r.ID] = r
	}
	return found
}

func (w *world) until(what string, done func() bool) {
	w.Helper()
	for deadline := time.Now().Add(patience); !done(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			w.Fatalf("gave up waiting until %s", what)
		}
	}
}

// reach waits until a batch has at least so many jobs done and running.
func (w *world) reach(name string, done, running int) (batch jobs.Batch) {
	w.Helper()
	w.until(fmt.Sprintf("batch %s has %d done and %d running", name, done, running), func() bool {
		got := w.sbx("status", name, "--json")
		if got.code != 0 {
			w.expect(got, 1, "no batch has the id or name")
			return false
		}
		batch = decodeLines[jobs.Batch](w, got.stdout)[0]
		return batch.Done() >= done && batch.Running >= running
	})
	return batch
}
