package cli

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"sbx/cmd/internal/background"
	"sbx/cmd/internal/embedded"
	"sbx/internal/worker"
	"sbx/jobs"
)

// usualLinger is how long a worker in the background stays once it has nothing to do.
const usualLinger = 30 * time.Second

func linger() (time.Duration, error) { return spanOfEnv("SBX_LINGER", usualLinger) }

// workInBackground is the worker that findLocal starts.
func (a *app) workInBackground(ctx context.Context, f *operatorFlags, home string) error {
	o, badFlags := f.outfit()
	dir, badDir := a.dataDirectory()
	stay, badLinger := linger()
	if err := cmp.Or(badFlags, badDir, badLinger, os.Chdir(filepath.VolumeName(dir)+string(filepath.Separator))); err != nil {
		return err
	}
	life, err := background.Worker{DataDir: dir, Name: home}.Begin(ctx)
	if life == nil {
		return err
	}
	defer life.End()
	o.ownJobs = true
	ctx, drain := context.WithCancel(ctx)
	defer drain()
	return a.withWorker(ctx, o, func(ctx context.Context, config worker.Config) error {
		member, ctx, err := embedded.Keep(ctx, dir, embeddedSync, a.log)
		if err != nil {
			return unusableDataDir(err)
		}
		if config.Queue, err = member.Connect(); err == nil {
			var rest idleSpan
			config.Home, config.Idle = home, rest.report
			ctx, stop := context.WithCancel(ctx)
			go func() {
				defer stop()
				for ticker := time.NewTicker(time.Second / 4); ctx.Err() == nil && !life.Removed(); <-ticker.C {
					if rest.length() > stay && !othersNeed(ctx, member, home) && life.Unneeded(stay) {
						return
					}
				}
			}()
			if err = life.Ready(); err == nil {
				err = worker.Run(ctx, config)
			}
			config.Queue.Close()
		}
		return cmp.Or(member.Close(), err)
	})
}

// An idleSpan is how long a worker has said that it is idle. Silence, as under load, adds nothing.
type idleSpan struct {
	mu          sync.Mutex
	first, last time.Time
}

func (s *idleSpan) report(idle bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.last = time.Now(); !idle {
		s.first, s.last = time.Time{}, time.Time{}
	} else if s.first.IsZero() {
		s.first = s.last
	}
}

func (s *idleSpan) length() time.Duration {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.last.Sub(s.first)
}

// othersNeed reports whether another worker in the background would lose its host.
func othersNeed(ctx context.Context, member *embedded.Member, home string) bool {
	workers, _ := member.Client.Workers(ctx)
	return member.Keeps() && slices.ContainsFunc(workers, func(w jobs.Worker) bool { return w.Home != "" && w.Home != home })
}
