package conformance

import (
	"archive/tar"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"sbx/internal/testbed"
	"sbx/internal/tiers"
)

// inImage keeps a case that pulls its own image to the run that has one.
func inImage(test func(*testing.T, *Suite)) func(*testing.T, *Suite) {
	return func(t *testing.T, s *Suite) {
		if s.Image != nil {
			test(t, s)
		} else if got := s.Create(t, "", nil).Info().Image; got != "" {
			t.Errorf("a sandbox with no image names %q", got)
		}
	}
}

var images = cases{
	"an image's environment, folder and user apply, below the capability's": inImage(func(t *testing.T, s *Suite) {
		s = s.in(s.pull(t, v1.Config{Env: []string{"PATH=/opt/bin:/usr/bin", "TASK=a=b", "TMPDIR=/scratch"}, User: "agent", WorkingDir: "/app"}, []testbed.Entry{
			testbed.Dir("app").With(0o755, 1000), testbed.File("app/kept", "kept ").With(0o644, 1000), testbed.File("app/changed", "old"),
			testbed.File("home/agent/.profile", "home").With(0o600, 1000),
		}))
		b := s.Create(t, "", nil)
		if info := b.Info(); info.Image != s.Image.Digest || info.Path != "/opt/bin:/usr/bin" || info.Env["TASK"] != "a=b" {
			t.Errorf("got %+v", info)
		}
		must(t, b.WriteFile(t.Context(), "changed", 0o644, strings.NewReader("new ")))
		b.Want("agent /app kept new home", `echo $(whoami) $(pwd) $(cat kept changed "$HOME/.profile") && echo made >> kept`)
		b.Want("/scratch", `echo > "$TMPDIR/f" && echo > /tmp/f && echo $TMPDIR`)
		if s.hasManyIDs() {
			b.Want("1000 50", `id -G`)
		}
		files, err := b.Files()
		must(t, err)
		if got, err := fs.ReadFile(files, "kept"); string(got) != "kept made\n" {
			t.Errorf("got %q, %v", got, err)
		}
		s.Create(t, "{user: root, workdir: /srv}", nil).Want("root /srv kept old", `echo $(whoami) $(pwd) $(cat /app/kept /app/changed)`)
	}),
	"image-or-root is the image's user, and root only if it names none": inImage(func(t *testing.T, s *Suite) {
		for user, want := range map[string]string{"": "root", "agent": "agent", "nobody": "nobody"} {
			s.in(s.pull(t, v1.Config{User: user})).Create(t, "user: image-or-root", nil).Want(want, `whoami`)
		}
	}),
	"an image's user that does not exist is no verdict on a job": inImage(func(t *testing.T, s *Suite) {
		_, err := s.in(s.pull(t, v1.Config{User: "ghost"})).Try(t, "", nil)
		if err == nil || errors.As(err, new(*tiers.Refusal)) || !strings.Contains(err.Error(), `its user: "ghost" is not a user`) {
			t.Errorf("got %v", err)
		}
	}),
	"whiteouts, hard links and owners are the image's": inImage(func(t *testing.T, s *Suite) {
		s = s.in(s.pull(t, v1.Config{}, []testbed.Entry{
			testbed.File("opt/gone", ""), testbed.File("opt/emptied/old", ""), testbed.File("opt/first", "same").With(0o640, 1000),
			testbed.HardLink("opt/second", "opt/first"), testbed.File("root/key", "").With(0o600, 0),
		}, []testbed.Entry{testbed.File("opt/.wh.gone", ""), testbed.File("opt/emptied/new", ""), testbed.File("opt/emptied/.wh..wh..opq", "")}))
		b := s.Create(t, "user: root", nil)
		b.Want("emptied first second new same 2", `cd /opt && [ first -ef second ] && echo $(ls -A; ls -A emptied; cat second) $(stat -c %h first)`)
		if s.hasManyIDs() {
			b.Want("1000 1000 640 0 0 755", `echo $(stat -c '%u %g %a' /opt/first /opt)`)
			s.Create(t, "", nil).Refuses(`cat /opt/first || cat /root/key`)
		}
	}),
	"root changes a private layer, and never the image": inImage(func(t *testing.T, s *Suite) {
		const file = "{user: root, filesystem_config: {mode: read_write}}"
		b := s.Create(t, file, nil)
		b.Want("tool", `rm /usr/bin/yes && echo added >> /etc/protocols && mkdir -p /opt/new /var/lib/new && mv /usr/bin/seq /opt/new &&
			printf '#!/bin/sh\necho tool' > /usr/bin/tool && chmod 755 /usr/bin/tool && tool`)
		b.Want("tool", `tool`)
		s.Create(t, file, nil).Want("", `[ -e /usr/bin/yes ] && [ -e /usr/bin/seq ] && [ ! -e /usr/bin/tool ] && ! grep added /etc/protocols`)
		if _, err := os.Stat(filepath.Join(s.Image.Root, "usr/bin/yes")); err != nil {
			t.Error(err)
		}
		if s.hasManyIDs() {
			s.Create(t, "filesystem_config: {mode: read_write}", nil).Refuses(`echo > /usr/bin/tool`)
		}
	}),
	"nothing in an image has a say in how its sandbox starts": inImage(func(t *testing.T, s *Suite) {
		// Whoever opens one of these pipes waits for ever.
		traps := []testbed.Entry{testbed.File("dev/sbx-agent/in-container", "#!/bin/sh\nexit 1").With(0o755, 0)}
		for _, name := range []string{"ld.so.preload", "ld.so.cache", "nsswitch.conf", "localtime"} {
			traps = append(traps, testbed.Entry{Header: tar.Header{Name: "etc/" + name, Typeflag: tar.TypeFifo, Mode: 0o666}})
		}
		s = s.in(s.pull(t, v1.Config{Env: []string{"HOME=/dev/sbx-agent"}}, traps))
		for _, file := range []string{"filesystem_config: {mode: none}", "workdir: /etc/ld.so.preload/x"} {
			if _, err := s.Try(t, file, nil); err != nil && !errors.As(err, new(*tiers.Refusal)) {
				t.Errorf("%s: %v", file, err)
			}
		}
	}),
	"a home or a writable path in the workspace is a part of it": inImage(func(t *testing.T, s *Suite) {
		s = s.in(s.pull(t, v1.Config{WorkingDir: "/app", Env: []string{"HOME=/app/home"}}, []testbed.Entry{testbed.File("app/out/old", ""), testbed.Dir("app/home")}))
		b := s.Create(t, "filesystem_config: {mode: read_write, writable_paths: [out]}", nil)
		must(t, b.WriteFile(t.Context(), "out/given", 0o644, strings.NewReader("given")))
		b.Want("", `cat out/old out/given > out/made && cp out/made "$HOME"`)
		files, err := b.Files()
		must(t, err)
		for _, name := range []string{"out/made", "home/made"} {
			if got, err := fs.ReadFile(files, name); string(got) != "given" {
				t.Errorf("%s: got %q, %v", name, got, err)
			}
		}
	}),
	"an image's links lead nowhere on the host": inImage(func(t *testing.T, s *Suite) {
		host := t.TempDir()
		plant(t, host, "secret")
		var links []testbed.Entry
		for _, name := range []string{"app", "var/tmp", "etc/hosts", "etc/resolv.conf", "home/nobody", "data"} {
			links = append(links, testbed.Symlink(name, host+"/"+filepath.Base(name)))
		}
		b := s.in(s.pull(t, v1.Config{WorkingDir: "/app"}, append(links, testbed.Symlink("peek", host)))).
			Create(t, "filesystem_config: {mode: read_write, writable_paths: [/data]}", nil)
		must(t, b.WriteFile(t.Context(), "given", 0o644, strings.NewReader("given")))
		b.Want("given", `echo > /data/f && echo > /var/tmp/f && echo > "$HOME/f" && cat /app/given`)
		b.Refuses(`cat /peek/secret`)
		if entries, _ := os.ReadDir(host); len(entries) != 1 {
			t.Errorf("made on the host: %v", entries)
		}
	}),
}
