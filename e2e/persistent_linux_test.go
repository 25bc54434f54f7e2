package e2e

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/creack/pty"

	"sbx/internal/testbed"
	"sbx/jobs"
)

// The same on every tier, and with no server.
func TestPersistentSandboxesConform(t *testing.T) {
	t.Parallel()
	onEachTier(t, ownRoots, func(w *world, tier string) {
		v := w.inBackground().vendor("")
		w.write("tools.yaml", "tools: [{name: echo, command: [cat]}]")
		flags := []string{"--tier", tier, "--tools", "tools.yaml", "--providers", "providers.yaml"}
		b := w.create(`permissions: [listen]
tool_allowlist: [echo]
model_providers: [openai]
filesystem_config: {denied_paths: [/workspace/secret]}
process_config: {denied_commands: [uname]}
resource_limits: {timeout_seconds: 1800, max_cpu_seconds: 1800, max_memory_mb: 64, max_disk_mb: 8, max_cost_usd: 1}`, append(flags, "--env", "A=own", "--env", "B=own")...)
		equal(w, "tier", string(b.inspect().Tier), tier)

		b.prints("own over", holding("first")+`echo $A $B`, "--env", "B=over")
		b.prints("/tmp", "pwd", "--cwd", "/tmp")
		slow := w.start("exec", b.id, "--", "sh", "-c", holding("second")+"until [ -e go ]; do sleep 0.05; done; echo went")
		b.prints("", "until [ -e second.up ]; do sleep 0.05; done")
		stopped := w.start("exec", b.id, "--", "sh", "-c", holding("third")+"echo up; sleep 9999")
		w.until("the third is running", func() bool { return stopped.stdout.String() == "up\n" })
		stopped.signal(syscall.SIGINT)
		w.expect(stopped.wait(), 130)
		w.until("Ctrl-C has killed its tree", func() bool { return b.exec(locked("third")).stdout == "gone " })
		w.expect(b.exec("sleep 9999", "--timeout", "0.2"), 124, "wall-clock timeout of 0.2s exceeded")
		equal(w, "over its memory", verdictOf(b.result("sh", "-c", "exec perl -e '$x = q(x) x 150e6; sleep 9999'")), "killed memory")
		b.prints("alive alive", locked("first second")+"; touch go")
		equal(w, "the command beside them", w.expect(slow.wait(), 0).stdout, "went\n")

		b.prints("refused refused", `echo $(echo x > secret || echo refused; uname || echo refused)`)
		b.prints(`{"a":[1,"é"]}`, ask+`post $SBX_TOOLS_URL/echo '{"a": [1, "\u00e9"]}' | grep '^{'`)
		b.prints("hello *", ask+`post $OPENAI_BASE_URL/chat/completions '{"model":"m","max_tokens":999,"messages":[]}' | grep -o 'hello .'`)
		equal(w, "spent", b.inspect().Usage.CostUSD, v.billed().CostUSD)

		w.write("in/deep/file", "content")
		w.ok("cp", "in", b.id+":")
		b.prints("content", `cat in/deep/file; echo made > /tmp/made
			perl -MIO::Socket::INET -e '$s = IO::Socket::INET->new(Listen => 1, LocalAddr => "127.0.0.1:8080"); open U, ">up"; $c = $s->accept; print $c uc <$c>' &
			until [ -e up ]; do sleep 0.01; done`)
		forward := w.start("forward", b.id, ":8080")
		w.until("it forwards", func() bool { return forward.ended() || strings.HasSuffix(forward.stdout.String(), "\n") })
		conn, err := net.Dial("tcp", strings.TrimSpace(forward.stdout.String()))
		must(w.T, err)
		_, _ = fmt.Fprintln(conn, "hello")
		answer, _ := io.ReadAll(conn)
		equal(w, "through the port", fmt.Sprint(string(answer), conn.Close()), "HELLO\n<nil>")

		w.ok("checkpoint", "save", b.id, "one")
		b.prints("", "rm -r in /tmp/made")
		equal(w, "over its disk", verdictOf(b.result("sh", "-c", "for i in $(seq 12); do head -c 1000000 /dev/zero > big$i; done; sleep 9999")), "killed disk")
		b.prints("gone", "rm big*; "+locked("first"))
		w.ok("checkpoint", "restore", b.id, "one")
		w.ok("cp", b.id+":in", "out")
		equal(w, "restored", w.read("out/deep/file")+w.ok("cp", b.id+":/tmp/made", "-"), "contentmade\n")
		equal(w, "spent after the restore", b.inspect().Usage.CostUSD, cent)

		// A job in a fresh sandbox, by another worker.
		results := w.submit(0, "--tier", tier, w.batch("forked", job{
			"from": "one", "setup": job{"shell": "echo set up >> in/deep/file", "timeout": 1800}, "shell": "cat in/deep/file", "timeout": 1800,
		}))
		equal(w, "from a checkpoint and a set-up", results[0].Stdout, "contentset up\n")

		// The limit on CPU time is each command's, and goes on for what that leaves.
		const burn = `perl -e '1 while (times)[0] + (times)[1] < 0.6'`
		b = w.create("resource_limits: {timeout_seconds: 1800, max_cpu_seconds: 1.5}", flags...)
		if !testbed.Slow() {
			b.prints("", holding("idle")+burn)
			b.prints("", burn)
			b.prints("", burn)
			b.prints("", `(setsid perl -e 'open F, ">busy"; flock F, 2; open U, ">busy.up"; 1 while 1' &); until [ -e busy.up ]; do sleep 0.01; done`)
			w.until("the daemon is killed at its command's limit", func() bool { return len(w.audit("--sandbox", b.id, "--denied")) == 1 })
			b.prints("alive gone", locked("idle busy"))
		}
		equal(w, "over its CPU time", verdictOf(b.result("sh", "-c", "while :; do :; done")), "killed cpu")
	})
}

func TestATimeoutKillsAllThatItsCommandStarted(t *testing.T) {
	t.Parallel()
	b := sandboxed(t).inBackground().create(patient)
	b.prints("", holding("earlier"))
	// A machine may be too slow for the first try to get that far.
	for seconds := 1; b.exec("test -e own.up").code != 0; seconds *= 2 {
		b.expect(b.exec(holding("own")+"sleep 9999", "--timeout", fmt.Sprint(seconds)), 124)
	}
	b.prints("alive gone", locked("earlier own"))
}

func TestATerminalFollowsItsWindowAndPassesCtrlC(t *testing.T) {
	t.Parallel()
	b := sandboxed(t).inBackground().create(patient)
	near, far, err := pty.Open()
	must(t, err)
	defer near.Close()
	must(t, pty.Setsize(near, &pty.Winsize{Rows: 30, Cols: 100}))
	cmd := b.command(sbx, "exec", "-it", b.id, "sh", "-c", `trap 'stty size' WINCH; trap 'exit 7' INT; stty size; while :; do sleep 0.05; done`)
	cmd.Stdin, cmd.Stdout, cmd.Stderr, cmd.SysProcAttr.Setctty = far, far, far, true
	shell, lines := b.launch(cmd), bufio.NewReader(near)
	must(t, far.Close())
	first, _ := lines.ReadString('\n')
	must(t, pty.Setsize(near, &pty.Winsize{Rows: 40, Cols: 120}))
	second, _ := lines.ReadString('\n')
	equal(b.world, "sizes", first+second, "30 100\r\n40 120\r\n")
	_, err = near.Write([]byte{3})
	must(t, err)
	b.expect(shell.wait(), 7)
}

func TestSpendIsPerSandbox(t *testing.T) {
	t.Parallel()
	b := sandboxed(t).inBackground().create("resource_limits: {timeout_seconds: 1800, max_tokens: 100}")
	const report = ask + `post $SBX_USAGE_URL '{"tokens": 60}' > /dev/null; `
	b.prints("", holding("daemon")+report)
	b.ok("checkpoint", "save", b.id, "early")
	b.ok("checkpoint", "restore", b.id, "early")
	equal(b.world, "the second", verdictOf(b.result("sh", "-c", report+"echo kept > file; sleep 9999")), "killed tokens")
	b.expect(b.exec("true"), 125, "has spent its cap: Token limit exceeded: 120 tokens used, limit is 100")
	b.ok("checkpoint", "restore", b.id, "early")
	b.expect(b.exec("true"), 125, "has spent its cap")
	equal(b.world, "its files can be had", b.ok("cp", b.id+":daemon.up", "-"), "")
	equal(b.world, "in all", b.inspect().Usage.TokensUsed, 120)
}

func TestCommandsThatKeepFillingTheDiskEndTheirSandbox(t *testing.T) {
	t.Parallel()
	b := sandboxed(t).inBackground().create("resource_limits: {timeout_seconds: 1800, max_disk_mb: 4}")
	b.write("large", strings.Repeat("x", 5<<20))
	b.expect(b.sbx("cp", "large", b.id+":"), 1, "disk quota exceeded", "max_disk_mb")
	for i := 0; b.inspect().Status.Live(); i++ {
		if b.exec(fmt.Sprintf("for i in 1 2 3 4 5; do head -c 1000000 /dev/zero > $i.%d; done; sleep 9999", i)); i > 20 {
			t.Fatal("it is still there")
		}
	}
	b.expect(b.exec("true"), 125, "has failed: Disk limit exceeded")
}

func TestTheWorkerInTheBackgroundComesAndGoes(t *testing.T) {
	t.Parallel()
	w := sandboxed(t).inBackground()
	wait, open := w.gate("submit")
	submit := w.begin("submit", "--slots", "1", "--", "sh", "-c", wait) // which hosts the store for now
	b, brief := w.create(patient), w.create(patient, "--idle", "1s")
	equal(w, "one for both", w.backgroundWorkers(), 1)
	long := w.start("exec", b.id, "--", "sh", "-c", "echo up; until [ -e go ]; do sleep 0.05; done")
	w.until("the command is running", func() bool { return long.stdout.String() == "up\n" })
	open()
	w.expect(submit.wait(), 0)
	b.prints("", "touch go")
	w.expect(long.wait(), 0)
	equal(w, "submit still takes the operator's flags", each(w.submit(0, "--slots", "1", "--", "true"), statusOf), "completed")

	w.until("the idle one has expired", func() bool { return brief.inspect().Status == jobs.SandboxExpired })
	w.expect(brief.exec("true"), 125, "has expired: it was not used for 1s")

	// Other keys get another worker.
	w.env = append(w.env, "OPENAI_API_KEY=sk-another")
	keyed := w.create("model_providers: [openai]")
	equal(w, "workers", fmt.Sprint(w.backgroundWorkers(), keyed.inspect().Worker != b.inspect().Worker), "2 true")

	server := w.serve()
	w.until("the sandbox is served again", func() bool { return b.exec("test -e go").code == 0 })
	w.expect(w.sbx("create", "--slots", "1"), 2, "is for the operator")
	w.ok("destroy", b.id, keyed.id)
	w.until("both have ended", func() bool { return w.backgroundWorkers() == 0 })
	server.signal(syscall.SIGTERM)
	w.expect(server.wait(), 0)
	w.checkClean(footprint{})
}

func TestAWorkerInTheBackgroundThatWasHeldUpKeepsItsSandboxes(t *testing.T) {
	t.Parallel()
	w := sandboxed(t).inBackground()
	w.needPrograms("pgrep")
	b := w.create(patient)
	pid := atoi(w, strings.TrimSpace(w.sh(`pgrep -of "local --background .* --data-dir $1"`, w.data()).stdout))
	must(t, syscall.Kill(pid, syscall.SIGSTOP))
	time.Sleep(3500 * time.Millisecond) // longer than it lingers
	must(t, syscall.Kill(pid, syscall.SIGCONT))
	time.Sleep(500 * time.Millisecond)
	b.prints("", "true")
}

func TestCopyingOutWritesOnlyWhereItWasTold(t *testing.T) {
	t.Parallel()
	w := sandboxed(t).inBackground()
	b, outside := w.create(patient), w.write(w.root+"/outside/precious", "kept")
	b.prints("", `mkdir d && ln -s `+w.root+`/outside d/way && ln -s `+outside+` d/file && printf '#!/bin/sh\n' > d/run && chmod 4755 d/run`)
	w.ok("cp", b.id+":d", "got")
	b.prints("", `rm d/way d/file && mkdir d/way && echo bad > d/way/precious && echo bad > d/file`)
	w.expect(w.sbx("cp", b.id+":d/.", "got"), 1, "cannot copy to")
	info, err := os.Stat(w.path("got/run"))
	must(t, err)
	equal(w, "outside, a link that became a file, and a mode", fmt.Sprint(w.read(outside), " ", w.read("got/file"), info.Mode()&(os.ModeSetuid|0o100)), "kept bad\n---x------")

	w.write("old", "whole")
	b.prints("", `mkdir e && head -c 1000000 /dev/zero > e/a && touch e/b && chmod 0 e/b`)
	w.expect(w.sbx("cp", b.id+":e", "part"), 1, "open e/b: permission denied")
	w.expect(w.sbx("cp", b.id+":e/b", "old"), 1, "permission denied")
	equal(w, "a file that a failed copy was to replace", w.read("old"), "whole")
	w.expect(w.sbx("cp", "old", "new"), 2, "exactly one of the two paths")
	w.expect(w.sbx("cp", "old", b.id+":~/new"), 2, "no shell has expanded the ~")

	must(t, errors.Join(os.Symlink("old", w.path("link")), os.Chmod(w.path("old"), 0o600)))
	w.expect(w.sbx("cp", b.id+":d/file", "link"), 1, "link is a symbolic link")
	w.ok("cp", b.id+":d/file", "old")
	equal(w, "a link as the target, and a private file", w.sh("stat -c %A link old; cat link").stdout, "lrwxrwxrwx\n-rw-------\nbad\n")
}

func TestAFolderWithReadOnlyFilesCanBeCopiedInAgain(t *testing.T) {
	t.Parallel()
	w := sandboxed(t).inBackground()
	b := w.create(patient + "filesystem_config: {denied_paths: [/workspace/closed/object]}")
	for _, text := range []string{"first", "second"} {
		must(t, os.RemoveAll(w.path("repo")))
		must(t, os.Chmod(w.write("repo/object", text), 0o444))
		w.ok("cp", "-r", "repo", b.id+":")
		b.prints(text, "cat repo/object")
	}
	w.expect(w.sbx("cp", "repo/object", b.id+":repo"), 1, "permission denied")
	equal(w, "onto a denied path", w.sbx("cp", "repo/.", b.id+":closed").code, 1)
}
