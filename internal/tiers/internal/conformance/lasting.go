package conformance

import (
	"archive/tar"
	"bufio"
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"sbx/capability"
	"sbx/internal/testbed"
	"sbx/internal/tiers"
)

// lastingBox is a Box that is used as a tiers.Lasting.
type lastingBox struct {
	Box
	as tiers.Lasting
}

func (s *Suite) lasting(t *testing.T, file string) lastingBox {
	t.Helper()
	b, err := s.try(t, file, tiers.Spec{Lasting: true})
	must(t, err)
	return lastingBox{b, b.Sandbox.(tiers.Lasting)}
}

// exec runs a script to its end, and leaves its tree.
func (b lastingBox) exec(e tiers.Exec, script string) (tiers.Tree, Outcome) {
	b.t.Helper()
	var stdout, stderr bytes.Buffer
	e.Command = b.Shell(script)
	e.Stdout, e.Stderr = &stdout, &stderr
	tree, err := b.as.Exec(b.t.Context(), e)
	must(b.t, err)
	exit, err := tree.Wait()
	must(b.t, err)
	return tree, Outcome{exit, strings.TrimSpace(stdout.String()), stderr.String()}
}

func (b lastingBox) await(what string, tree tiers.Tree, done func(tiers.TreeUsage) bool) {
	b.t.Helper()
	for deadline := time.Now().Add(patience); ; time.Sleep(20 * time.Millisecond) {
		usage, err := tree.Measure()
		if must(b.t, err); done(usage) {
			return
		} else if time.Now().After(deadline) {
			b.t.Fatalf("never saw %s; last usage %+v", what, usage)
		}
	}
}

func (b lastingBox) get(from tiers.Place) (map[string]string, error) {
	var archive bytes.Buffer
	if err := b.as.Get(b.t.Context(), from, &archive); err != nil {
		return nil, err
	}
	for in, found := tar.NewReader(&archive), map[string]string{}; ; {
		header, err := in.Next()
		if errors.Is(err, io.EOF) {
			return found, nil
		}
		must(b.t, err)
		content, err := io.ReadAll(in)
		must(b.t, err)
		found[header.Name] = string(content) + header.Linkname
	}
}

func (b lastingBox) put(to tiers.Place, room int64, entries ...testbed.Entry) error {
	return b.as.Put(b.t.Context(), to, bytes.NewReader(testbed.Tar(b.t, entries...)), room)
}

// lasting holds for every tier on Linux.
var lasting = cases{
	"a tree ends whole, and alone": func(t *testing.T, s *Suite) {
		b := s.lasting(t, "")
		const daemon = `(setsid perl -e '$| = 1; open F, ">%[1]s"; flock F, 2; open U, ">%[1]s.up"; print "." while select(undef, undef, undef, 0.05) >= 0' &)
			until [ -e %[1]s.up ]; do sleep 0.01; done`
		const look = `perl -e 'for (qw(a b)) { open F, "<$_"; print flock(F, 6) ? "gone " : "alive " }'`
		first, _ := b.exec(tiers.Exec{}, fmt.Sprintf(daemon, "a"))
		second, _ := b.exec(tiers.Exec{}, fmt.Sprintf(daemon, "b"))
		b.Want("alive alive", `sleep 0.2; `+look) // so that each has written since its command ended
		must(t, first.End())
		b.Want("gone alive", look)

		idle, _ := b.exec(tiers.Exec{}, `(perl -e 'open U, ">idle"; sleep 9999' &); until [ -e idle ]; do sleep 0.01; done`)
		before, err := idle.Measure()
		must(t, err)
		busy, _ := b.exec(tiers.Exec{}, `(setsid perl -e '1 while (times)[0] < 0.5; sleep 1' &); sleep 0.1`)
		b.await("the time of an orphan", busy, func(u tiers.TreeUsage) bool { return u.CPU >= 400*time.Millisecond })
		b.await("an empty tree", busy, func(u tiers.TreeUsage) bool { return u.Tasks == 0 && u.CPU >= 400*time.Millisecond })
		if usage, err := idle.Measure(); err != nil || usage.Tasks != 1 || usage.Memory == 0 || usage.CPU-before.CPU >= 400*time.Millisecond {
			t.Errorf("its neighbour has %+v, %v", usage, err)
		}
		must(t, errors.Join(busy.End(), idle.End(), second.End(), second.End()))
	},
	"archives go in and come out with the user's rights": func(t *testing.T, s *Suite) {
		b, large := s.lasting(t, ""), strings.Repeat(rand.Text(), 40_000)
		far := b.Info().Temp + "/new/deep"
		global := testbed.Entry{Header: tar.Header{Typeflag: tar.TypeXGlobalHeader, Name: "/tmp/GlobalHead.1", PAXRecords: map[string]string{"comment": "as GNU tar names it"}}}
		must(t, b.put(tiers.Place{Path: far}, 1<<30, global, testbed.Dir("./"), testbed.File("bin/run", "#!/bin/sh\necho ran").With(0o755, 0),
			testbed.File("large", large), testbed.Symlink("link", "bin/run")))
		b.Want("ran", `cd "$1"; ./link && echo more >> bin/run && mkfifo pipe`, far)
		got, err := b.get(tiers.Place{Path: far})
		if want := map[string]string{"./": "", "bin/": "", "bin/run": "#!/bin/sh\necho ranmore\n", "large": large, "link": "bin/run"}; !maps.Equal(got, want) {
			t.Errorf("got %.200q, %v", got, err)
		}
		one := testbed.File(".", "one")
		must(t, b.put(tiers.Place{Path: ".", Name: "inside"}, 1<<30, one))
		must(t, b.put(tiers.Place{Path: "named", Name: "inside"}, 1<<30, one))
		b.Want("oneone", `cat inside named && chmod 0 named && ln -s /proc/self/mem memory`)

		_, locked := b.get(tiers.Place{Path: "named"})
		_, missing := b.get(tiers.Place{Path: "missing"})
		_, pipe := b.get(tiers.Place{Path: far + "/pipe"})
		_, memory := b.get(tiers.Place{Path: "memory"})
		checks := [][2]error{
			{missing, fs.ErrNotExist}, {pipe, fs.ErrInvalid},
			{b.put(tiers.Place{Path: far}, 1<<30, one), syscall.EISDIR},
			{b.put(tiers.Place{Path: "inside/x"}, 1<<30, one), syscall.ENOTDIR},
			{b.put(tiers.Place{Path: "x"}, 1<<30, testbed.File("../up", "")), fs.ErrInvalid},
			{b.put(tiers.Place{Path: "inside"}, 1<<10, testbed.File(".", large)), syscall.EDQUOT},
		}
		if s.claims.has(rowIsolation) {
			checks = append(checks, [2]error{locked, fs.ErrPermission}, [2]error{b.put(tiers.Place{Path: "named"}, 1<<30, one), fs.ErrPermission})
			if got, err := b.get(tiers.Place{Path: plant(t, t.TempDir(), "secret")}); err == nil {
				t.Errorf("read the host's %q", got)
			}
			// The first entry tells a folder from a file, whatever fails later.
			var begun bytes.Buffer
			b.Want("", `mkdir half && echo > half/locked && chmod 0 half/locked`)
			checks = append(checks, [2]error{b.as.Get(t.Context(), tiers.Place{Path: "half"}, &begun), fs.ErrPermission})
			if first, err := tar.NewReader(&begun).Next(); err != nil || first.Typeflag != tar.TypeDir {
				t.Errorf("a folder that cannot be read whole starts with %+v, %v", first, err)
			}
		}
		for i, check := range checks {
			if !errors.Is(check[0], check[1]) {
				t.Errorf("check %d: got %v, want %v", i, check[0], check[1])
			}
		}
		if b.Want("one", `cat inside`); memory == nil {
			t.Error("read a process's memory")
		}
		if _, got := b.exec(tiers.Exec{Dir: far + "/bin"}, `ls`); got.Stdout != "run" {
			t.Errorf("in a folder of its own: %+v", got)
		}
		if _, err := b.as.Exec(t.Context(), tiers.Exec{Command: b.Shell("true"), Dir: "missing"}); !errors.As(err, new(*tiers.Refusal)) {
			t.Errorf("in a missing folder: %v", err)
		}
	},
}

// lastingOwn holds for those with a root and a loopback of their own.
var lastingOwn = cases{
	"a command gets a terminal, a port and another user": func(t *testing.T, s *Suite) {
		b := s.lasting(t, "permissions: [exec_as_root]")
		keys, typed := io.Pipe()
		shown, screen := io.Pipe()
		cmd := b.Shell(`stty -echo; stty size; read line; stty size; echo "$line" >&2`)
		cmd.Stdin, cmd.Stdout = keys, screen
		tree, err := b.as.Exec(t.Context(), tiers.Exec{Command: cmd, Terminal: &tiers.Window{Rows: 11, Columns: 77}})
		must(t, err)
		go func() {
			_, err := tree.Wait()
			_ = screen.CloseWithError(err)
		}()
		lines := bufio.NewReader(shown)
		first, _ := lines.ReadString('\n')
		tree.Resize(tiers.Window{Rows: 22, Columns: 99})
		go typed.Write([]byte("typed\r")) //nolint:errcheck // the output tells
		if rest, err := io.ReadAll(lines); first+string(rest) != "11 77\r\n22 99\r\ntyped\r\n" {
			t.Errorf("the terminal shows %q and %q, %v", first, rest, err)
		}

		if _, err := b.as.Dial(t.Context(), 8080); !errors.Is(err, syscall.ECONNREFUSED) {
			t.Errorf("with no server: %v", err)
		}
		b.exec(tiers.Exec{}, `perl -MIO::Socket::INET -e '$s = IO::Socket::INET->new(Listen => 1, LocalAddr => "127.0.0.1:8080"); open U, ">up";
			$c = $s->accept; print $c uc <$c>' & until [ -e up ]; do sleep 0.01; done`)
		conn, err := b.as.Dial(t.Context(), 8080)
		must(t, err)
		_, err = io.WriteString(conn, "hello\n")
		must(t, err)
		if got, err := io.ReadAll(conn); string(got) != "HELLO\n" || conn.Close() != nil {
			t.Errorf("the server said %q, %v", got, err)
		}

		root := tiers.Exec{Command: b.Shell("true"), User: "root"}
		_, err = s.lasting(t, "").as.Exec(t.Context(), root)
		if !errors.As(err, new(*tiers.Refusal)) {
			t.Errorf("root without the permission: %v", err)
		}
		if os.Geteuid() != 0 && s.Tier.Name() != capability.TierFirecracker {
			if _, err := b.as.Exec(t.Context(), root); !errors.As(err, new(*tiers.Refusal)) {
				t.Errorf("root on a worker with one id: %v", err)
			}
			return
		}
		if _, got := b.exec(tiers.Exec{User: "root", UsersHome: true}, `umask 77; echo his > roots; echo $(id -u) $HOME > /dev/stdout`); got.Stdout != "0 /root" {
			t.Errorf("as root: %+v", got)
		}
		if _, err := b.get(tiers.Place{Path: "roots"}); !errors.Is(err, fs.ErrPermission) {
			t.Errorf("root's file as nobody: %v", err)
		}
		if got, err := b.get(tiers.Place{Path: "roots", User: "0"}); got["."] != "his\n" {
			t.Errorf("root's file as root: %q, %v", got, err)
		}
		// Root can name its keeper, and must gain nothing by that.
		tree, got := b.exec(tiers.Exec{User: "root"}, `exec 9> lock; perl -e 'open F, ">&=9"; flock F, 2'; sleep 600 & kill -9 $PPID; wait`)
		must(t, tree.End())
		if _, after := b.exec(tiers.Exec{}, `perl -e 'open F, "<lock"; print flock(F, 6) ? "gone" : "alive"'`); got.Code != 137 || after.Stdout != "gone" {
			t.Errorf("after it killed its keeper: %+v, then %+v", got, after)
		}
	},
}
