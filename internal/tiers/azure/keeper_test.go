package azure

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"sbx/internal/azuretest"
	"sbx/internal/tiers"
	"sbx/internal/tiers/internal/conformance"
)

// begin starts a script, whose output is dropped.
func begin(t *testing.T, b tiers.Sandbox, script string) tiers.Process {
	t.Helper()
	process, err := b.Start(t.Context(), conformance.Box{Sandbox: b}.Shell(script))
	must(t, err)
	return process
}

func finish(t *testing.T, process tiers.Process) (tiers.Exit, error) {
	t.Helper()
	select {
	case <-process.Exited():
	case <-time.After(patience):
		t.Fatal("the command did not end")
	}
	return process.Wait()
}

func create(t *testing.T, s *conformance.Suite, spec tiers.Spec) tiers.Lasting {
	t.Helper()
	b, err := s.Tier.Create(t.Context(), spec)
	must(t, err)
	t.Cleanup(func() { must(t, b.Close()) })
	return b.(tiers.Lasting)
}

// prints runs a script, which must print the text.
func prints(t *testing.T, b tiers.Sandbox, want, script string) {
	t.Helper()
	var output strings.Builder
	command := conformance.Box{Sandbox: b}.Shell(script)
	command.Stdout, command.Stderr = &output, &output
	process, err := b.Start(t.Context(), command)
	must(t, err)
	if _, err := finish(t, process); err != nil || strings.TrimSpace(output.String()) != want {
		t.Errorf("%s\ngave %q, %v\nwant %q", script, &output, err, want)
	}
}

func TestAJobIsNobodyAndGetsNoIdentity(t *testing.T) {
	_, s := fresh(t)
	b := s.Create(t, "", &tiers.Caller{Dir: t.TempDir()})
	b.Want("65534 65534 /workspace 0000000000000000", `echo $(id -u) $(id -G) $(pwd) $(grep CapPrm /proc/$$/status | cut -f2)`)
	b.Want("", `for d in . /tmp /var/tmp /dev/shm "$HOME"; do echo > $d/new || echo $d; done`)
	b.Refuses(`ls /.sbx || echo > /.sbx/relay.py || echo > /usr/bin/new || echo > /new || grep -l "$1" /proc/[0-9]*/environ`, azuretest.Identity)
	if env := fmt.Sprint(b.Info().Env); env != "map[SSL_CERT_DIR:/etc/ssl/certs]" {
		t.Errorf("it is given %s", env)
	}
	b.Sh(`kill -STOP -1; kill -KILL -1`)
	const hostile = "$(touch /tmp/ran) '\"\n\xff"
	b.Want(hostile, `[ ! -e /tmp/ran ] && printf %s "$1"`, hostile)

	lasting := b.Sandbox.(tiers.Lasting)
	_, err := lasting.Exec(t.Context(), tiers.Exec{Command: b.Shell("true"), User: "root"})
	refuses(t, err, "no user but nobody")
	refuses(t, lasting.Get(t.Context(), tiers.Place{Path: ".", User: "65534:0"}, io.Discard), "no user but nobody")
	_, err = lasting.Exec(t.Context(), tiers.Exec{Command: b.Shell("true"), Terminal: &tiers.Window{}})
	refuses(t, err, "terminal")
	for _, workdir := range []string{"/etc", "/.sbx/inside"} {
		_, err = s.Try(t, "workdir: "+workdir, nil)
		refuses(t, err, "workdir")
	}
}

func TestTheKeeperKillsAtEachLimitByItself(t *testing.T) {
	_, s := fresh(t)
	for name, c := range map[string]struct {
		limit, script string
		shows         func(tiers.Usage) bool
	}{
		"cpu": {"max_cpu_seconds: 0.3", `while :; do :; done`, func(u tiers.Usage) bool { return u.CPU > 300*time.Millisecond }},
		"cpu of children that nobody waits for": {
			"max_cpu_seconds: 0.6", `exec perl -e '$SIG{CHLD} = "IGNORE"; for (1..50) { fork or do { 1 while (times)[0] < 0.3; exit }; wait }'`,
			func(u tiers.Usage) bool { return u.CPU > 600*time.Millisecond },
		},
		"memory": {"max_memory_mb: 32", `dd if=/dev/zero bs=64M count=1 | sleep 600`, func(u tiers.Usage) bool { return u.PeakMemory > 32<<20 }},
		"all the machine's memory": {
			"max_cpus: 0.25, max_memory_mb: 256", `exec dd if=/dev/zero of=/dev/null bs=700M`, func(u tiers.Usage) bool { return u.PeakMemory > 256<<20 },
		},
		"disk that is free again after the kill": {
			"max_disk_mb: 2", `exec 3> a 4> b; rm a b; head -c 2000000 /dev/zero >&3; head -c 2000000 /dev/zero >&4; sleep 600`,
			func(u tiers.Usage) bool { return u.Disk > 2<<20 },
		},
		"time": {"timeout_seconds: 0.1", `sleep 600`, func(tiers.Usage) bool { return true }},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			b := s.Create(t, "resource_limits: {"+c.limit+"}", nil)
			exit, err := finish(t, begin(t, b, c.script))
			must(t, errors.Join(err, b.Kill()))
			if usage, err := b.Usage(); err != nil || exit.Code != 137 || !c.shows(usage) {
				t.Errorf("got %+v and %+v, %v", exit, usage, err)
			}
		})
	}
}

func TestPagesThatProcessesShareCountOnce(t *testing.T) {
	_, s := fresh(t)
	s.Create(t, "resource_limits: {max_memory_mb: 64}", nil).Want("done", `perl -e '$x = "x"; $x x= 30e6; for (1..4) { fork or sleep(1), exit } 1 while wait > 0; print "done"'`)
}

func TestAForkBombEndsWithItsTree(t *testing.T) {
	_, s := fresh(t)
	b := create(t, s, tiers.Spec{Capability: parse(t, "resource_limits: {max_pids: 20}"), Lasting: true})
	bomb := begin(t, b, `perl -MPOSIX -e 'for (1..2000) { setsid; fork; select undef, undef, undef, 0.01 }' & sleep 600`).(tiers.Tree)
	eventually(t, "the cap", func() bool {
		usage, err := bomb.Measure()
		return err != nil || usage.Tasks >= 15
	})
	must(t, bomb.End())
	if usage, err := b.Usage(); err != nil || usage.Tasks != 0 {
		t.Errorf("got %+v, %v", usage, err)
	}
}

func TestASandboxThatLastsLosesOnlyItsLargestTree(t *testing.T) {
	_, s := fresh(t)
	b := create(t, s, tiers.Spec{Capability: parse(t, "resource_limits: {max_memory_mb: 32}"), Lasting: true})
	small := begin(t, b, `until [ -e stop ]; do sleep 0.1; done`)
	exit, err := finish(t, begin(t, b, `dd if=/dev/zero bs=64M count=1 | sleep 600`))
	if usage, _ := b.Usage(); err != nil || exit.Code != 137 || usage.MemoryKills != 1 || usage.Memory > 32<<20 {
		t.Errorf("got %+v and %+v, %v", exit, usage, err)
	}
	begin(t, b, `: > stop`)
	if exit, err := finish(t, small); err != nil || exit.Code != 0 {
		t.Errorf("the small one gave %+v, %v", exit, err)
	}
}

type full struct{}

func (full) Write([]byte) (int, error) { return 0, io.ErrClosedPipe }

func TestOutputThatIsNotTakenClosesItsStream(t *testing.T) {
	_, s := fresh(t)
	b := s.Create(t, "", nil)
	command := b.Shell("exec yes")
	command.Stdout = full{}
	process, err := b.Start(t.Context(), command)
	must(t, err)
	if exit, err := finish(t, process); err != nil || exit.Signal != 13 {
		t.Errorf("got %+v, %v", exit, err)
	}
}

func TestARepeatedCallRunsNothingTwice(t *testing.T) {
	fake, s := fresh(t)
	fake.Inject(azuretest.Fault{Call: azuretest.Exec, Status: http.StatusInternalServerError, After: true, Every: 2})
	b := s.Create(t, "", nil)
	for i := range 3 {
		b.Want(fmt.Sprint(i+1), `echo >> count; wc -l < count`)
	}
}

func TestASandboxThatTheServiceStopsIsLost(t *testing.T) {
	fake, s := fresh(t)
	b := s.Create(t, "", nil)
	process := begin(t, b, "sleep 600")
	must(t, fake.Stop(fake.Sandboxes()[0].ID))
	_, waitErr := finish(t, process)
	_, usageErr := b.Usage()
	for _, err := range []error{waitErr, usageErr, b.Kill()} {
		if !errors.Is(err, tiers.ErrLost) {
			t.Errorf("got %v", err)
		}
	}
}

func TestAJobEndsWhenItsWorkerFallsSilent(t *testing.T) {
	fake := start(t)
	config := configFor(fake)
	config.timing.Lease = patience / 20
	b := open(t, config, t.TempDir()).Create(t, "", nil)
	b.Want("", `(setsid flock /tmp/lock sh -c ': > up; sleep 600' &); until [ -e up ]; do sleep 0.01; done`)
	inner := b.Sandbox.(*sandbox)
	ended := func() bool {
		outcome, err := inner.tier.client.Exec(t.Context(), inner.claim.id, "flock -n 3 3< /tmp/lock")
		must(t, err)
		time.Sleep(100 * time.Millisecond)
		return outcome.ExitCode == 0
	}
	if ended() {
		t.Fatal("the job has ended by itself")
	}
	inner.session.Close()
	eventually(t, "the end of the job", ended)
}

func TestADelayOfTheServiceDoesNotPassForATimeout(t *testing.T) {
	_, s := fresh(t)
	b := s.Create(t, "resource_limits: {timeout_seconds: 60}", nil).Sandbox.(*sandbox)
	for _, c := range []struct {
		ran, heard   float64 // seconds
		faulty, lost bool
	}{{1, 61, true, true}, {1, 61, false, false}, {61, 62, true, false}, {1, 30, true, false}} {
		command, faults := &tree{box: b, ended: make(chan exitReport, 1), exited: make(chan struct{})}, b.faults()
		if command.ended <- (exitReport{Seconds: c.ran}); c.faulty {
			b.session.Faults.Harmless.Add(1)
		}
		if command.await(time.Now().Add(-duration(c.heard)), faults); errors.Is(command.err, tiers.ErrLost) != c.lost {
			t.Errorf("%+v: got %v", c, command.err)
		}
	}
}

func TestASandboxWhoseKeeperTalksNonsenseIsLost(t *testing.T) {
	fake := start(t)
	config := configFor(fake)
	config.timing.Lease = patience / 10 // which bounds the poll that is under way
	b := open(t, config, t.TempDir()).Create(t, "", nil)
	inner := b.Sandbox.(*sandbox)
	const relay = `import sys; print("ok" if sys.argv[1] == "send" else "data 12 ////////////////")`
	must(t, inner.tier.client.WriteFile(t.Context(), inner.claim.id, "/.sbx/relay.py", []byte(relay)))
	if err := b.Kill(); !errors.Is(err, tiers.ErrLost) {
		t.Errorf("got %v", err)
	}
}
