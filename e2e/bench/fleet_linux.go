package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"

	"github.com/nats-io/nats-server/v2/server"
	"golang.org/x/sync/errgroup"

	"sbx/capability"
	"sbx/client"
	"sbx/internal/queue"
	"sbx/internal/tiers"
	"sbx/internal/worker"
	"sbx/jobs"
)

// playBroker runs a broker on a folder, which syncs each write if told "always", and leaves its URL there.
func playBroker(args []string) error {
	s, err := server.NewServer(&server.Options{Host: "127.0.0.1", Port: server.RANDOM_PORT, JetStream: true, StoreDir: args[0], SyncAlways: args[1] == "always"})
	if err != nil {
		return err
	}
	s.Start()
	defer s.WaitForShutdown() // on a signal
	return os.WriteFile(filepath.Join(args[0], "url"), []byte(s.ClientURL()), 0o600)
}

func (b *bench) fleet() (rows []row, _ error) {
	for _, mode := range []struct {
		sync, text string
		jobs       int
	}{{"always", "each write synced", 8000}, {"lazily", "none synced", 30_000}} {
		more, err := b.fleetOn(mode.sync, fmt.Sprintf("%d idle workers, %s", b.workers, mode.text), b.size(mode.jobs))
		if rows = append(rows, more...); err != nil {
			return rows, err
		}
	}
	return rows, nil
}

func (b *bench) fleetOn(sync, work string, count int) (_ []row, err error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	broker, err := b.start(self, "broker", b.path(sync), sync)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, broker.stop()) }()
	var url []byte
	if err := b.until(func() (err error) {
		if url, err = os.ReadFile(b.path(sync + "/url")); len(url) == 0 {
			return errors.Join(errors.New("the broker has not started"), err)
		}
		return nil
	}); err != nil {
		return nil, err
	}
	scheduler, c, err := b.serve("scheduler", "--nats", string(url), "--replicas", "1")
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, scheduler.stop()) }()
	defer c.Close()
	batch, err := b.writeTrue(count)
	if err != nil {
		return nil, err
	}
	var brokers, schedulers series
	own := func() (seconds float64, err error) {
		stop, err := b.startWorkers(string(url), c)
		if err == nil {
			brokerBefore, schedulerBefore := broker.cpu(), scheduler.cpu()
			seconds, err = b.whole(b.sbx, "submit", batch)()
			brokers = append(brokers, (broker.cpu()-brokerBefore)/float64(count))
			schedulers = append(schedulers, (scheduler.cpu()-schedulerBefore)/float64(count))
		}
		return seconds, errors.Join(err, stop())
	}
	bare := func() (float64, error) { return bareCycle(b.ctx, string(url), b.workers, count) }
	all, err := b.alternate(min(b.rounds, 3), rested(rate(count, own)), rested(rate(count, bare)))
	if err != nil {
		return nil, err
	}
	return []row{
		ratio(work, perSecond, all[0], "bare cycle", all[1], target{least: 0.5}),
		alone("  the broker's CPU time for a job", milliseconds, brokers, target{}),
		alone("  the scheduler's", milliseconds, schedulers, target{}),
	}, nil
}

// startWorkers runs real workers, each with a connection and one slot, on the idle tier. Call stop even after an error.
func (b *bench) startWorkers(url string, c *client.Client) (stop func() error, _ error) {
	ctx, cancel := context.WithCancel(b.ctx)
	var workers errgroup.Group
	log := slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelWarn}))
	for range b.workers {
		workers.Go(func() (err error) {
			config := worker.Config{Tiers: map[capability.Tier]tiers.Tier{capability.TierSeccomp: idle{}}, Offer: jobs.Offer{Slots: 1, MemoryMB: 4096}, Log: log}
			if config.Network, err = worker.NewNetwork(worker.NetworkConfig{}); err != nil {
				return err
			}
			if config.Queue, err = queue.Dial(ctx, queue.AsWorker, queue.Remote{URLs: []string{url}}, log); err != nil {
				return err
			}
			defer config.Queue.Close()
			return worker.Run(ctx, config)
		})
	}
	stop = func() error {
		cancel()
		return workers.Wait()
	}
	return stop, b.until(func() error {
		joined, err := c.Workers(ctx)
		if err == nil && len(joined) != b.workers {
			err = fmt.Errorf("%d workers have joined", len(joined))
		}
		return err
	})
}
