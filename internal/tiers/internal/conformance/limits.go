package conformance

import (
	"strings"
	"testing"
	"time"

	"sbx/internal/tiers"
)

// limits holds for every tier. What the worker does at a limit is tested end to end.
var limits = cases{
	"the highest CPU limit ends nothing": func(t *testing.T, s *Suite) {
		s.Create(t, "resource_limits: {max_cpu_seconds: 1000000000}", nil).Want("done", `i=0; while [ $i -lt 20000 ]; do i=$((i+1)); done; echo done`)
	},
	"CPU time covers children": func(t *testing.T, s *Suite) {
		b := s.Create(t, "", nil)
		b.begin(b.Shell(`(while :; do :; done) & wait`))
		b.until("CPU time", func(u tiers.Usage) bool { return u.CPU > 200*time.Millisecond })
	},
	"CPU time covers short-lived children": func(t *testing.T, s *Suite) {
		b := s.Create(t, "", nil)
		b.Want("", `for i in $(seq 30); do sh -c 'i=0; while [ $i -lt 8000 ]; do i=$((i+1)); done'; done`)
		must(t, b.Kill())
		if usage, err := b.Usage(); err != nil || usage.CPU < 30*time.Millisecond {
			t.Errorf("got %+v, %v", usage, err)
		}
	},
	"memory covers children": func(t *testing.T, s *Suite) {
		b := s.Create(t, "", nil)
		b.begin(b.Shell(`for i in 1 2; do dd if=/dev/zero bs=20M count=1 | sleep 600 & done; wait`))
		b.until("memory", func(u tiers.Usage) bool { return u.PeakMemory > 38<<20 })
	},
	"a job can use most of its memory, and no more unseen": func(t *testing.T, s *Suite) {
		b := s.Create(t, "resource_limits: {max_memory_mb: 64}", nil)
		b.Want("", `dd if=/dev/zero of=/dev/null bs=40M count=1 status=none`)
		if usage, err := b.Usage(); err != nil || usage.OutOfMemory || usage.PeakMemory >= 64<<20 {
			t.Errorf("got %+v, %v", usage, err)
		}
		b.begin(b.Shell(`dd if=/dev/zero bs=200M count=1 | sleep 600`))
		b.until("the limit", func(u tiers.Usage) bool { return u.OutOfMemory || u.PeakMemory > 64<<20 })
	},
	"a small job that writes files shows little memory": func(t *testing.T, s *Suite) {
		b := s.Create(t, "resource_limits: {max_memory_mb: 32}", nil)
		b.Want("", `dd if=/dev/zero of=big bs=1M count=80 status=none`)
		must(t, b.Kill())
		if usage, err := b.Usage(); err != nil || usage.OutOfMemory || usage.PeakMemory > 24<<20 {
			t.Errorf("got %+v, %v", usage, err)
		}
	},
	"disk covers locked folders and empty files": func(t *testing.T, s *Suite) {
		b := s.Create(t, "", nil)
		b.Want("", `mkdir "$HOME/d" && head -c 3000000 /dev/zero > "$HOME/d/f" && chmod 0 "$HOME/d" &&
			cd "$TMPDIR" && for i in $(seq 500); do : > $i; done`)
		must(t, b.Kill())
		if usage, err := b.Usage(); err != nil || usage.Disk < 3000000+500*4096 || usage.Disk > 6<<20 {
			t.Errorf("got %+v, %v", usage, err)
		}
	},
	"disk covers a deleted file that is still open": func(t *testing.T, s *Suite) {
		b := s.Create(t, "", nil)
		b.begin(b.Shell(`exec 3> f; rm f; head -c 8000000 /dev/zero >&3; sleep 600`))
		b.until("disk use", func(u tiers.Usage) bool { return u.Disk > 8000000 })
	},
	"disk covers a locked folder while the job runs": func(t *testing.T, s *Suite) {
		b := s.Create(t, "", nil)
		b.begin(b.Shell(`mkdir -m 300 d; head -c 8000000 /dev/zero > d/f; sleep 600`))
		b.until("disk use", func(u tiers.Usage) bool { return u.Disk > 8000000 })
	},
	"no file grows far past the disk limit": func(t *testing.T, s *Suite) {
		b := s.Create(t, "resource_limits: {max_disk_mb: 4}", nil)
		b.Refuses(`head -c 50000000 /dev/zero > f`)
		must(t, b.Kill())
		if usage, err := b.Usage(); err != nil || usage.Disk <= 4<<20 || usage.Disk > 8<<20 {
			t.Errorf("got %+v, %v", usage, err)
		}
	},
	"processes are capped or counted": func(t *testing.T, s *Suite) { checkTaskCap(t, s, "") },
}

// cappedRate fits the smallest sandbox of the azure tier.
const cappedRate = "resource_limits: {max_cpus: 0.25, max_memory_mb: 256}"

func checkRateCap(t *testing.T, s *Suite) {
	b := s.Create(t, cappedRate, nil)
	start := time.Now()
	b.begin(b.Shell(`(while :; do :; done) & while :; do :; done`))
	usage := b.until("CPU time", func(u tiers.Usage) bool { return u.CPU > 800*time.Millisecond })
	// A slow machine only lowers the rate.
	if rate := usage.CPU.Seconds() / time.Since(start).Seconds(); rate > 0.6 {
		t.Errorf("used %.2f cores", rate)
	}
}

func checkTaskCap(t *testing.T, s *Suite, file string) {
	b := s.Create(t, file+"\nresource_limits: {max_pids: 10}", nil)
	if got := b.Sh(`for i in $(seq 30); do sleep 600 & echo; done`); strings.Count(got.Stdout, "\n") != 9 {
		b.until("too many tasks", func(u tiers.Usage) bool { return u.Tasks > 10 })
	}
}
