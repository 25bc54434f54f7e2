package conformance

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"sbx/internal/testbed"
	"sbx/internal/tiers"
)

// working returns the scripts that succeed. One shell runs all, as a start is slow on some tiers.
func (b Box) working(scripts []string) (worked []string) {
	b.t.Helper()
	got := b.Sh(`for script; do (eval "$script") > /dev/null 2>&1 && printf '%s\n' "$script"; done; :`, scripts...)
	if got.Code != 0 {
		b.t.Fatalf("got %+v", got)
	}
	return strings.FieldsFunc(got.Stdout, func(r rune) bool { return r == '\n' })
}

// checkOnly checks that the scripts fail in a sandbox, and then that they work in one without the restriction.
func checkOnly(restricted, free Box, scripts ...string) {
	free.t.Helper()
	if worked := restricted.working(scripts); len(worked) > 0 {
		free.t.Errorf("these work in spite of the restriction: %q", worked)
	}
	if worked := free.working(scripts); !slices.Equal(worked, scripts) {
		free.t.Errorf("without the restriction, only these work: %q", worked)
	}
}

// tree makes files that hold their own names.
func tree(t *testing.T, dir string, names ...string) {
	for _, name := range names {
		must(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o755))
		must(t, os.WriteFile(filepath.Join(dir, name), []byte(name), 0o644))
	}
}

var deniedPaths = cases{
	"a denied path is closed to root, wherever it comes from": func(t *testing.T, s *Suite) {
		s, dir := s.allowing(t)
		tree(t, dir, "open", "deep/a.key", "private/f", "deep/secret")
		must(t, os.Symlink("deep/a.key", dir+"/link"))
		s = s.From(testbed.Tar(t, testbed.File("workspace/saved.key", "saved"), testbed.File("workspace/keys/f", "saved"), testbed.File("opt/saved/f", "")))
		const file = "{user: root, filesystem_config: {mode: read_write, writable_paths: [/opt], mounts: [{host: %q, path: /data}], denied_paths: [%s]}}"
		b := s.Create(t, fmt.Sprintf(file, dir, `/etc/passwd, /bin/uname, "/data/*.key", "/workspace/*.key", /workspace/keys, /data/private/, /opt/saved,
			/workspace/a/new, "/tmp/*", "/home/*", /root, /dev/shm/new, "/data/d?ep/secre[st]"`), nil)
		checkOnly(b, s.Create(t, fmt.Sprintf(file, dir, ""), nil),
			`cat /etc/passwd`, `/bin/uname`, `/usr/bin/uname`, `cp /usr/bin/uname copy`, `cat /data/deep/a.key`, `cat /data/link`, `cat /data/deep/secret`,
			`ls /data/private`, `cat /data/private/f`, `cat saved.key`, `ln saved.key other`, `chmod 644 saved.key && cat saved.key`, `echo > saved.key`, `rm saved.key`,
			`ls keys`, `ls /opt/saved`, `mv /opt/saved /opt/moved`, `mkdir -p a && echo > a/new`, `mv a b; mkdir -p a && echo > a/new`,
			`echo > /tmp/f`, `ls /tmp`, `echo > "$HOME/f"`, `echo > /dev/shm/new`)
		b.Want("open", `echo > /opt/f && echo > /var/tmp/f && ls /data /data/deep /etc . > /dev/null && ln -s saved.key out && ln -s keys/f out2 && cat /data/open`)

		for _, name := range []string{"a/new", "keys/f", "later.key"} {
			if err := b.WriteFile(t.Context(), name, 0o644, strings.NewReader("")); !errors.As(err, new(*tiers.Refusal)) {
				t.Errorf("writing %s gave %v", name, err)
			}
		}
		files, err := b.Files()
		must(t, err)
		for _, name := range []string{"out", "out2"} {
			if text, _ := fs.ReadFile(files, name); len(text) > 0 {
				t.Errorf("the link %s brings back %q", name, text)
			}
		}
		if _, names := b.save(); slices.Contains(names, "workspace/a/new/") || !slices.Contains(names, "workspace/keys/f") {
			t.Errorf("its checkpoint holds %v", names)
		}
	},
	"a denied path stays as it is in a writable mount": func(t *testing.T, s *Suite) {
		s, dir := s.allowing(t)
		const file = "{user: root, filesystem_config: {mounts: [{host: %q, path: /data, writable: true}], denied_paths: [%s]}}"
		if !s.claims.has(rowWritableMounts) {
			s.Refused(t, fmt.Sprintf(file, dir, "/data/a"), nil)
			return
		}
		tree(t, dir, "a/b/secret", "c/f", "gone", "replaced")
		s.Refused(t, fmt.Sprintf(file, dir, "/data/missing"), nil)
		checkOnly(s.Create(t, fmt.Sprintf(file, dir, `/data/a/b/secret, "/data/c/*", /data/gone, /data/replaced`), nil), s.Create(t, fmt.Sprintf(file, dir, ""), nil),
			`echo > /data/a/b/secret`, `echo > /data/c/new`, `rm /data/gone`, `echo > /data/new && mv /data/new /data/replaced`,
			`perl -e 'rename "/data/a", "/data/z" or die'`, `cat /data/[az]/b/secret`)
	},
	"what cannot be denied is refused": func(t *testing.T, s *Suite) {
		s, dir := s.allowing(t)
		for i := range 3001 {
			must(t, os.WriteFile(fmt.Sprint(dir, "/", i, ".key"), nil, 0o644))
		}
		s.Refused(t, fmt.Sprintf(`filesystem_config: {mounts: [{host: %q, path: /data}], denied_paths: ["/data/*.key"]}`, dir), nil)
		for _, pattern := range []string{"*", "/proc/*/environ", "/dev/null", "/app"} {
			s.Refused(t, fmt.Sprintf("{workdir: /app/src, filesystem_config: {denied_paths: [%q]}}", pattern), nil)
		}
	},
}

var hiddenFiles = cases{
	"dot files are closed in host folders, and in no other": func(t *testing.T, s *Suite) {
		s, dir := s.allowing(t)
		tree(t, dir, "mounted/.env", "mounted/sub/.git/config", "mounted/sub/open", "project/.env")
		const file = "{user: root, filesystem_config: {mounts: [{host: %q, path: /data}], allow_hidden: %t}}"
		caller := &tiers.Caller{Dir: dir + "/project"}
		b := s.Create(t, fmt.Sprintf(file, dir+"/mounted", false), caller)
		checkOnly(b, s.Create(t, fmt.Sprintf(file, dir+"/mounted", true), caller), `cat .env`, `cat /data/.env`, `ls /data/sub/.git`, `cat /data/sub/.git/config`)
		b.Want("mounted/sub/open", `echo > /tmp/.own && cat /data/sub/open`)
	},
}

var noSubprocess = cases{
	"a job that may start no process still has threads": func(t *testing.T, s *Suite) {
		const fork, thread = `exec perl -e 'defined fork or exit 1'`, `exec perl -Mthreads -e 'print threads->create(sub { "thread" })->join'`
		b, free := s.Create(t, "process_config: {allow_subprocess: false}", nil), s.Create(t, "", nil)
		for _, script := range []string{fork, `/bin/true && :`} {
			b.Refuses(script)
			free.Want("", script)
		}
		if exec.Command("perl", "-Mthreads", "-e", "1").Run() != nil {
			testbed.Without(t, "this machine's Perl has no threads module")
		}
		b.Want("thread", thread)
	},
}

var commandLists = cases{
	"a child cannot run a refused program": func(t *testing.T, s *Suite) {
		s = s.From(testbed.Tar(t, testbed.File("usr/local/bin/tool-1.2", "#!/bin/sh\n").With(0o755, 0), testbed.Symlink("usr/local/bin/tool-1", "tool-1.2"),
			testbed.Symlink("usr/local/bin/tool", "tool-1"), testbed.Symlink("usr/local/bin/kernel", "/bin/uname"), testbed.Symlink("usr/local/bin/zsh", "/bin/true")))
		free := s.Create(t, "user: root", nil)
		listed := s.Create(t, "{user: root, process_config: {allowed_commands: [sh, tool, /bin/cat]}}", nil)
		checkOnly(listed, free, `uname`, `/bin/uname`, `kernel`, `ls`, `cat /usr/bin/ls`)
		listed.Want("", `tool && cat /dev/null`)

		denied := s.Create(t, "{user: root, process_config: {denied_commands: [uname, 'tool-?']}}", nil)
		checkOnly(denied, free, `uname`, `env uname`, `tool-1`)
		denied.Want("Linux", `tool && tool-1.2 && kernel`)

		const child = `exit(system(@ARGV) ? 1 : 0)`
		noShell := s.Create(t, "process_config: {allow_shell: false}", nil)
		for program, want := range map[string]int{"sh": 1, "zsh": 1, "true": 0} {
			cmd := free.Shell("")
			cmd.Args = []string{"perl", "-e", child, program, "-c", ":"}
			if got, without := noShell.begin(cmd)(), free.begin(cmd)(); got.Code != want || without.Code != 0 {
				t.Errorf("%s gave %+v, and without the restriction %+v", program, got, without)
			}
		}
	},
}
