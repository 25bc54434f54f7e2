package cli

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"sbx/cmd/internal/datadir"
	"sbx/cmd/internal/server"
	"sbx/cmd/internal/store"
	"sbx/internal/access"
	"sbx/internal/dashboard"
	"sbx/internal/input"
	"sbx/internal/scheduler"
	"sbx/internal/worker"
)

const defaultListen = "127.0.0.1:7420"

var daemon = map[string]string{logLevel: "info"}

// serverFlags are those of serve and scheduler.
type serverFlags struct {
	listen, certFile, keyFile string
	advertise                 []string
	ackWait, retention        spanFlag
	auditMB                   int64
	noLink                    bool
}

func (f *serverFlags) register(command *cobra.Command) {
	flags := command.Flags()
	flags.StringVar(&f.listen, "listen", defaultListen, "`address` of the API; :PORT opens it to other machines, with TLS")
	flags.StringArrayVar(&f.advertise, "advertise", nil, "the `host` by which others reach this machine, for tokens; may be repeated (default: its own addresses)")
	flags.StringVar(&f.certFile, "tls-cert", "", "PEM `file` with your own certificate chain (default: a generated one)")
	flags.StringVar(&f.keyFile, "tls-key", "", "PEM `file` with its key")
	f.ackWait = spanFlag(scheduler.DefaultAckWait)
	flags.Var(&f.ackWait, "ack-wait", "offer a silent worker's jobs to others after this `time`")
	flags.Int64Var(&f.auditMB, "audit-size", scheduler.DefaultAuditMB, "trim the audit log to so many `MB`, oldest first")
	flags.BoolVar(&f.noLink, "no-link", false, "print no link that signs in to the dashboard; use this where others can read the log")
	flags.Var(&f.retention, "retention", "delete batches this `time` after they finish, such as 30d (default: keep them)")
}

// serverConfig checks the flags and opens the data directory, which the caller closes.
func (a *app) serverConfig(f *serverFlags) (config server.Config, err error) {
	config = server.Config{Advertise: f.advertise, AckWait: time.Duration(f.ackWait), Retention: time.Duration(f.retention), AuditMB: f.auditMB, Log: a.log, Metrics: a.exporters.Metrics}
	if config.Listen, err = server.ParseAddress(f.listen); err != nil {
		return config, exitWith(exitBadInput, fmt.Errorf("--listen: %w", err))
	}
	for _, host := range f.advertise {
		if err := server.CheckHost(host); err != nil {
			return config, exitWith(exitBadInput, fmt.Errorf("--advertise: %w", err))
		}
	}
	if f.auditMB < 1 || f.auditMB > 1<<30 {
		return config, exitWith(exitBadInput, input.WithHint(fmt.Errorf("--audit-size is %d", f.auditMB), "give it in MB, such as 4096"))
	}
	if f.ackWait == 0 {
		return config, exitWith(exitBadInput, input.WithHint(errors.New("--ack-wait is 0"), "give a second or more"))
	}
	if f.certFile != "" || f.keyFile != "" {
		certificate, err := tls.LoadX509KeyPair(f.certFile, f.keyFile)
		if err != nil {
			return config, exitWith(exitBadInput, input.WithHint(fmt.Errorf("read the certificate: %w", err), "give both --tls-cert and --tls-key, as PEM files that belong together"))
		}
		config.Certificate = &certificate
	}
	path, err := a.dataDirectory()
	if err != nil {
		return config, err
	}
	if config.Dir, err = datadir.Open(path); err != nil {
		return config, unusableDataDir(err)
	}
	if !f.noLink {
		config.Pass = access.NewPass("dashboard")
	}
	config.Ready = func(fleet scheduler.Fleet) {
		about := []any{"api", strings.Join(fleet.API.URLs, ",")}
		if fleet.Broker != nil {
			about = append(about, "broker", strings.Join(fleet.Broker.URLs, ","))
		}
		a.log.Info("serving", append(about, "data_dir", path, "version", version)...)
		if fleet.Pass.Valid() { // whatever the log's level
			say("dashboard: %s", dashboard.Link(fleet.API.URLs[0], fleet.Pass.Token().Encode()))
		}
	}
	return config, nil
}

// A service is one use of sbx serve.
type service struct {
	*app
	serverFlags
	operator   operatorFlags
	sync       syncFlag
	natsListen string
}

func (a *app) serveCommand() *cobra.Command {
	s := &service{app: a}
	command := &cobra.Command{
		Use:   "serve",
		Short: "Run a broker, a scheduler and a worker in one process",
		Long: `Run a broker, a scheduler and a worker in one process; --slots 0 leaves the worker out.
Commands on the same data directory use it at once. Other machines need a token from
sbx token, and an address that they can reach. It prints a link to its dashboard.

SIGTERM or Ctrl-C lets its own running jobs finish. A second one hands them back.`,
		Example: `  sbx serve --listen :7420
  sbx token worker    # then, on each other machine: sbx worker --join TOKEN`,
		Args: arguments(0, 0), Annotations: daemon,
		RunE: func(command *cobra.Command, _ []string) error { return s.serve(command.Context()) },
	}
	s.register(command)
	s.operator.register(command)
	s.sync.register(command.Flags(), store.SyncAlways)
	command.Flags().StringVar(&s.natsListen, "nats-listen", "", "`address` of the broker, for workers (default: the API's, on the next port)")
	return command
}

func (s *service) serve(ctx context.Context) (err error) {
	embedded := &server.Embedded{Sync: s.sync.Sync}
	if s.natsListen != "" {
		address, err := server.ParseAddress(s.natsListen)
		if err != nil {
			return exitWith(exitBadInput, fmt.Errorf("--nats-listen: %w", err))
		}
		embedded.BrokerListen = &address
	}
	var o *outfit
	if s.operator.slots != 0 {
		if o, err = s.operator.outfit(); err != nil {
			return exitWith(exitBadInput, err)
		}
	}
	if embedded.Config, err = s.serverConfig(&s.serverFlags); err != nil {
		return err
	}
	defer func() { _ = embedded.Dir.Close() }()
	if o == nil {
		return stoppedCleanly(ctx, embedded.Run(ctx))
	}
	return s.withWorker(ctx, o, func(ctx context.Context, config worker.Config) error { return serveAndWork(ctx, embedded, config) })
}

// serveAndWork keeps the server up until its own worker has recorded what it has.
func serveAndWork(ctx context.Context, embedded *server.Embedded, config worker.Config) (err error) {
	serving, stop := context.WithCancel(context.WithoutCancel(ctx))
	defer stop()
	group, ctx := errgroup.WithContext(ctx)
	ready, announce := make(chan struct{}), embedded.Ready
	once := sync.OnceFunc(func() { close(ready) })
	embedded.Ready = func(fleet scheduler.Fleet) {
		announce(fleet)
		once()
	}
	group.Go(func() error { return embedded.Run(serving) })
	group.Go(func() (err error) {
		defer stop()
		select {
		case <-ready:
		case <-config.Drain:
			return nil
		case <-ctx.Done():
			return nil
		}
		if config.Queue, err = embedded.Connect(); err != nil {
			return err
		}
		defer config.Queue.Close()
		return worker.Run(ctx, config)
	})
	return group.Wait()
}

func (a *app) schedulerCommand() *cobra.Command {
	var flags serverFlags
	var broker brokerFlags
	var replicas int
	command := &cobra.Command{
		Use:     "scheduler --nats URL",
		Short:   "Run a scheduler and the API on a NATS cluster of your own",
		Example: `  sbx scheduler --nats tls://nats.example.com:4222 --nats-creds scheduler.creds --listen :7420`,
		Long: `Run a scheduler and the API on a NATS server or cluster of your own. Any number may run, and
each serves the whole API. Commands on the same data directory use it at once.`,
		Args: arguments(0, 0), Annotations: daemon,
		RunE: func(command *cobra.Command, _ []string) (err error) {
			external := &server.External{Replicas: replicas}
			if external.Broker, err = broker.remote(); err == nil && len(external.Broker.URLs) == 0 {
				err = input.WithHint(errors.New("no broker is named"), "give --nats URL; sbx serve needs none")
			} else if err == nil && (replicas < 0 || replicas > 5) {
				err = input.WithHint(fmt.Errorf("--replicas is %d", replicas), "give 1, 3 or 5")
			}
			if err != nil {
				return exitWith(exitBadInput, err)
			}
			if external.Config, err = a.serverConfig(&flags); err != nil {
				return err
			}
			defer func() { _ = external.Dir.Close() }()
			return stoppedCleanly(command.Context(), external.Run(command.Context()))
		},
	}
	flags.register(command)
	broker.register(command)
	command.Flags().IntVar(&replicas, "replicas", 0, "keep `N` copies of a new store (default: 3 on a cluster, else 1)")
	return command
}

// stoppedCleanly drops the error of a daemon that was asked to stop while it waited for something.
func stoppedCleanly(ctx context.Context, err error) error {
	if ctx.Err() != nil && (errors.Is(err, context.Canceled) || errors.Is(err, context.Cause(ctx))) {
		return nil
	}
	return err
}
