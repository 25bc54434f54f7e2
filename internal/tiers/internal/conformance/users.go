package conformance

import (
	"os"
	"strings"
	"testing"

	"sbx/capability"
)

// hasManyIDs reports whether a sandbox has users beside its job's.
func (s *Suite) hasManyIDs() bool {
	return os.Geteuid() == 0 || s.Tier.Name() == capability.TierFirecracker
}

var users = cases{
	"a job is nobody unless it names a user, and owns its files": func(t *testing.T, s *Suite) {
		for file, want := range map[string]string{"": "65534 65534", "user: root": "0 0", "user: '1234:77'": "1234 77"} {
			b := s.Create(t, file, nil)
			must(t, b.WriteFile(t.Context(), "given", 0o600, strings.NewReader("")))
			b.Want(want+" "+want, `whoami > "$HOME/f" && echo >> given && echo $(id -u) $(id -g) $(stat -c '%u %g' given)`)
		}
	},
	"the folders that all users share are root's, where there are several": func(t *testing.T, s *Suite) {
		b := s.Create(t, "", nil)
		b.Want("", `for d in /tmp /var/tmp /dev/shm; do mkdir $d/own && rm -r $d/own || exit; done`)
		if s.hasManyIDs() {
			b.Want("0:1777 0:1777 0:1777", `echo $(stat -c %u:%a /tmp /var/tmp /dev/shm)`)
		}
	},
	"a user that does not exist is refused": func(t *testing.T, s *Suite) {
		for _, user := range []string{"stranger", "root:strangers", "70000"} {
			s.Refused(t, "user: '"+user+"'", nil)
		}
	},
	"root is root inside only": func(t *testing.T, s *Suite) {
		b := s.Create(t, "user: root", nil)
		b.Want("00000000000004fb", `grep CapEff /proc/$$/status | cut -f2`)
		b.Want("", `perl -MIO::Socket::INET -e 'IO::Socket::INET->new(LocalAddr => "127.0.0.1:80", Listen => 1) or exit 1'`)
		b.Refuses(`cat "$1"`, plant(t, t.TempDir(), "secret"))
		b.Refuses(`echo > /usr/bin/new`)
		if s.Tier.Name() != capability.TierGVisor { // as the manual says
			b.Refuses(`echo > /dev/new`)
		}
		b.Refuses(`unshare --mount true`)
		b.Refuses(`date -s @0`)
		b.Sh(`kill -STOP 1; kill -KILL 1; kill -KILL -1`)
		b.Want("alive", `echo alive`)
	},
	"root can give files away and become another user, where there is one": func(t *testing.T, s *Suite) {
		const script = `: > f && chown 1000:50 f && setpriv --reuid 1000 --regid 50 --clear-groups sh -c 'echo > f && echo $(id -u) $(stat -c %g f)'`
		if b := s.Create(t, "user: root", nil); s.hasManyIDs() {
			b.Want("1000 50", script)
		} else {
			b.Want("0 0", `: > f && chown 1000:50 f && stat -c '%u %g' f`)
			b.Want("refused", script+" || echo refused")
		}
	},
	"root's processes are capped or counted too": func(t *testing.T, s *Suite) { checkTaskCap(t, s, "user: root") },
}
