package e2e

import (
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"sbx/internal/queue"
	"sbx/jobs"
)

var (
	chaosFirst = flag.Uint64("chaos.first", 1, "the first seed of TestChaos")
	chaosSeeds = flag.Uint64("chaos.seeds", 1, "how many seeds it runs")
	chaosMixed = flag.Bool("chaos.mixed", false, "also strike with two faults at once")
)

const (
	chaosJobs    = 2000
	chaosAckWait = 2 * time.Second
)

// A storm is a fleet on a cluster, and the faults that strike it. The seed picks
// their order, victims and lengths; the timing of the processes is their own.
type storm struct {
	*world
	*rand.Rand
	cluster    *cluster
	schedulers []*daemon // the one that leads first
	workers    []*daemon
	cable      sync.RWMutex // the last worker's way to the cluster
	laptop     *world
}

// A fault strikes, and returns how long it must last at least and how to end it.
type fault struct {
	name   string
	strike func() (least time.Duration, heal func())
}

func killing(least time.Duration, victims ...*daemon) (time.Duration, func()) {
	for _, d := range victims {
		d.kill()
	}
	return least, func() {
		for _, d := range victims {
			d.restart()
		}
	}
}

func pausing(least time.Duration, d *daemon) (time.Duration, func()) {
	d.signal(syscall.SIGSTOP)
	return least, func() { d.signal(syscall.SIGCONT) }
}

func (s *storm) any(list []*daemon) *daemon { return list[s.IntN(len(list))] }

// faults returns them by what they strike: the broker, the schedulers, the workers.
func (s *storm) faults() [3][]fault {
	const takeover, failover = 3 * chaosAckWait, 7 * time.Second
	return [3][]fault{{
		{"kill a node", func() (time.Duration, func()) { return killing(0, s.any(s.cluster.nodes)) }},
		{"pause a node", func() (time.Duration, func()) { return pausing(failover, s.any(s.cluster.nodes)) }},
		{"kill the whole broker", func() (time.Duration, func()) { return killing(2*chaosAckWait, s.cluster.nodes...) }},
	}, {
		{"kill the leading scheduler", func() (time.Duration, func()) {
			s.schedulers[0], s.schedulers[1] = s.schedulers[1], s.schedulers[0]
			return killing(0, s.schedulers[1])
		}},
		{"pause the leading scheduler", func() (time.Duration, func()) { return pausing(failover, s.schedulers[0]) }},
	}, {
		{"kill a worker", func() (time.Duration, func()) { return killing(0, s.any(s.workers)) }},
		{"pause a worker", func() (time.Duration, func()) { return pausing(takeover, s.any(s.workers)) }},
		{"cut a worker off", func() (time.Duration, func()) {
			s.cable.Lock()
			return takeover, s.cable.Unlock
		}},
	}}
}

// suffer lets some faults strike at once, and then waits until jobs end again.
func (s *storm) suffer(faults ...fault) {
	var longest time.Duration
	var heals []func()
	for _, f := range faults {
		s.Logf("%s %s", time.Now().Format(time.TimeOnly), f.name)
		least, heal := f.strike()
		longest, heals = max(longest, least), append(heals, heal)
	}
	time.Sleep(longest + time.Duration(s.IntN(2000))*time.Millisecond)
	for _, heal := range heals {
		heal()
	}
	goal := -1
	s.until("jobs end again", func() bool {
		got := s.laptop.sbx("status", "chaos", "--json")
		if got.code != 0 { // the cluster may still be choosing its leaders
			return false
		}
		status := decodeLines[jobs.Batch](s.world, got.stdout)[0]
		if goal < 0 {
			goal = status.Done() + 10
		}
		return status.Done() >= goal || status.Finished()
	})
}

func TestChaos(t *testing.T) {
	for seed := *chaosFirst; seed < *chaosFirst+*chaosSeeds; seed++ {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			s := &storm{world: sandboxed(t), Rand: rand.New(rand.NewPCG(seed, 0))}
			s.build()
			s.run()
		})
	}
}

func (s *storm) build() {
	s.cluster = s.world.cluster()
	for _, machine := range []*world{s.world, s.elsewhere()} {
		s.schedulers = append(s.schedulers, s.cluster.scheduler(machine, "--ack-wait", chaosAckWait.String()))
	}
	var relayed []string
	for _, address := range s.cluster.addresses {
		relayed = append(relayed, relayThrough(s.world, &s.cable, address).address)
	}
	for _, addresses := range [][]string{s.cluster.addresses, s.cluster.addresses, relayed} {
		s.workers = append(s.workers, s.cluster.worker(addresses, "--slots", "3"))
	}
	s.laptop = s.elsewhere("SBX_TOKEN=" + s.token("user", "ada"))
}

var refusal = regexp.MustCompile(`the store refused an attempt.* job_id=(\S+) .* attempt=(\d+)`)

func (s *storm) run() {
	// Jobs are slow while the storm lasts, so that it cannot outlast them. One in
	// ten fails, and one in twenty has a result too large for its record.
	slow := s.write(s.tools+"/storm", "")
	list := make([]job, chaosJobs)
	for i := range list {
		shell := fmt.Sprintf("[ ! -e %s ] || sleep %.2f; echo %d $SBX_ATTEMPT; ", slow, float64(s.IntN(3))*2*s.Float64(), i)
		if i%20 == 1 {
			shell += "seq 9000 >&2; "
		}
		list[i] = job{"shell": fmt.Sprintf("%s [ %d != 0 ]", shell, i%10), "timeout": 600}
	}
	submit := s.laptop.begin("submit", s.batch("chaos", list...), "--results", "-")
	s.laptop.reach("chaos", 10, 0)

	kinds := s.faults()
	all := slices.Concat(kinds[:]...)
	s.Shuffle(len(all), func(i, j int) { all[i], all[j] = all[j], all[i] })
	for _, f := range all {
		s.suffer(f)
	}
	for range 6 {
		if pair := s.Perm(len(kinds))[:2]; *chaosMixed {
			slices.Sort(pair) // the broker is healed first, since the others wait for it when they start
			s.suffer(kinds[pair[0]][s.IntN(len(kinds[pair[0]]))], kinds[pair[1]][s.IntN(len(kinds[pair[1]]))])
		}
	}
	// Longer each time, until one of its jobs has been taken over meanwhile.
	paused := s.workers[0]
	for tries, before := 1, len(paused.log()); !refusal.MatchString(paused.log()[before:]); tries++ {
		if tries == 5 {
			s.Fatal("a paused worker had no result refused")
		}
		s.suffer(fault{"pause the first worker", func() (time.Duration, func()) { return pausing(time.Duration(2+tries)*chaosAckWait, paused) }})
	}
	if status := s.laptop.status("chaos"); status.Finished() {
		s.Fatal("the batch ended before the storm")
	}
	must(s.T, os.Remove(slow))

	results := decodeLines[jobs.Result](s.world, s.expect(submit.wait(), 1).stdout)
	s.check(results)
}

func (s *storm) check(results []jobs.Result) {
	w := s.world
	equal(w, "results", len(results), chaosJobs)
	equal(w, "counts", fmt.Sprint(s.laptop.status("chaos").Counts), "map[completed:1800 failed:200]")
	attempts, again := map[string]int{}, 0
	for i, r := range results {
		equal(w, "a result", fmt.Sprint(r.Status == jobs.Failed, " ", r.Stdout), fmt.Sprintln(i%10 == 0, i, r.Attempts))
		equal(w, "its stderr ends", strings.HasSuffix(r.Stderr, "\n9000\n"), i%20 == 1)
		attempts[r.JobID], again = r.Attempts, again+r.Attempts-1
	}
	for _, server := range s.schedulers {
		stored := s.laptop.ok("results", "chaos", "--json", "--server", server.name)
		equal(w, "the results from "+server.name, each(decodeLines[jobs.Result](w, stored), func(r jobs.Result) string { return r.Stdout }), each(results, func(r jobs.Result) string { return r.Stdout }))
	}
	refused := 0
	for _, worker := range s.workers {
		for _, match := range refusal.FindAllStringSubmatch(worker.log(), -1) {
			if refused++; attempts[match[1]] <= atoi(w, match[2]) {
				s.Errorf("attempt %s of %s was refused, yet its result is from attempt %d", match[2], match[1], attempts[match[1]])
			}
		}
	}
	s.Logf("%d attempts were repeated, and %d were refused", again, refused)
	s.checkStore()
}

// checkStore reads the broker itself: each job has one end and nothing after it, and no offer is left.
func (s *storm) checkStore() {
	js, err := jetstream.New(s.cluster.connect("scheduler"))
	must(s.T, err)
	state, err := js.Stream(s.Context(), "SBX_STATE")
	must(s.T, err)
	equal(s.world, "replicas", state.CachedInfo().Config.Replicas, 3)
	ended := map[string]bool{}
	for seq := uint64(1); seq <= state.CachedInfo().State.LastSeq; seq++ {
		msg, err := state.GetMsg(s.Context(), seq)
		if errors.Is(err, jetstream.ErrMsgNotFound) { // the number of a write that was refused
			continue
		}
		must(s.T, err)
		var record queue.Record
		must(s.T, json.Unmarshal(msg.Data, &record))
		if ended[msg.Subject] {
			s.Errorf("%s has a record after its end: %s", msg.Subject, msg.Data)
		}
		ended[msg.Subject] = record.Phase == queue.Ended
	}
	maps.DeleteFunc(ended, func(_ string, yes bool) bool { return !yes })
	equal(s.world, "jobs with an end", len(ended), chaosJobs)
	s.until("the queue is empty", func() bool {
		work := offers(s.world, js.Conn())
		return work.Msgs == 0 && work.Consumers == 0
	})
}
