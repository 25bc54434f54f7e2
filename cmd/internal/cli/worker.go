package cli

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"sbx/capability"
	"sbx/cmd/internal/machine"
	"sbx/internal/access"
	"sbx/internal/input"
	"sbx/internal/queue"
	"sbx/internal/worker"
)

// brokerFlags name an operator's own broker.
type brokerFlags struct{ urls, creds, ca string }

func (f *brokerFlags) register(command *cobra.Command) {
	flags := command.Flags()
	flags.StringVar(&f.urls, "nats", "", "`URL` of the broker, or several with commas between them (SBX_NATS)")
	flags.StringVar(&f.creds, "nats-creds", "", "`file` with a NATS credential: a JWT and seed, an nkey seed, or USER:PASSWORD")
	flags.StringVar(&f.ca, "nats-ca", "", "PEM `file` with the authority of the broker's certificate (default: the system's)")
}

func (f *brokerFlags) remote() (queue.Remote, error) {
	remote := queue.Remote{CredsFile: f.creds, URLs: strings.Fields(strings.ReplaceAll(cmp.Or(f.urls, os.Getenv("SBX_NATS")), ",", " "))}
	if f.ca == "" {
		return remote, nil
	}
	remote.TLS = &tls.Config{MinVersion: tls.VersionTLS12, RootCAs: x509.NewCertPool()}
	pem, err := os.ReadFile(f.ca)
	if err == nil && !remote.TLS.RootCAs.AppendCertsFromPEM(pem) {
		err = fmt.Errorf("%s holds no certificate", f.ca)
	}
	if err != nil {
		return remote, input.WithHint(fmt.Errorf("--nats-ca: %w", err), "give a PEM file with the certificate of the broker's authority")
	}
	return remote, nil
}

// joining returns the broker of a join token. --nats replaces its addresses.
func (f *brokerFlags) joining(text string) (queue.Remote, error) {
	remote, err := f.remote()
	if err != nil || text == "" && len(remote.URLs) > 0 {
		return remote, err
	} else if text == "" {
		return remote, input.WithHint(errors.New("no server is named"), "give --join with the output of sbx token worker, or --nats URL for a broker of your own")
	}
	token, err := access.ParseToken(text)
	switch {
	case err != nil:
		return remote, fmt.Errorf("--join: %w", err)
	case token.Role != access.Worker || len(token.URLs) == 0:
		return remote, input.WithHint(fmt.Errorf("--join needs a worker token, and this is a %s token", token.Role), "get one with sbx token worker on the server")
	case f.creds != "" || f.ca != "":
		return remote, input.WithHint(errors.New("a join token has its own credential and certificate pin"), "leave out --nats-creds and --nats-ca")
	}
	secure := strings.HasPrefix(token.URLs[0], "tls:")
	if len(remote.URLs) == 0 {
		remote.URLs = token.URLs
	}
	if remote.Secret = token.Secret; secure || !remote.OnLoopback() {
		token.URLs = remote.URLs
		remote.TLS = token.TLS()
	}
	return remote, nil
}

func (a *app) workerCommand() *cobra.Command {
	var operator operatorFlags
	var broker brokerFlags
	var join string
	command := &cobra.Command{
		Use:   "worker (--join TOKEN | --nats URL)",
		Short: "Run jobs for a server",
		Long: `Run jobs for a server, in the tiers that work on this machine.

SIGTERM or Ctrl-C lets the running jobs finish. A second one hands them back.`,
		Example: `  sbx worker --join "$TOKEN" --label gpu=a100 --allow-path /data`,
		Args:    arguments(0, 0), Annotations: daemon,
		RunE: func(command *cobra.Command, _ []string) error {
			remote, badBroker := broker.joining(cmp.Or(join, os.Getenv("SBX_JOIN")))
			o, badFlags := operator.outfit()
			if flags := command.Flags(); flags.Changed("token") || flags.Changed("server") {
				badBroker = input.WithHint(errors.New("--token and --server are for users of the API"), "a worker takes its token in --join, and another address in --nats")
			}
			if err := cmp.Or(badBroker, badFlags); err != nil {
				return exitWith(exitBadInput, err)
			}
			return a.withWorker(command.Context(), o, func(ctx context.Context, config worker.Config) (err error) {
				if config.Queue, err = queue.Dial(command.Context(), queue.AsWorker, remote, a.log); err != nil {
					return err
				}
				defer config.Queue.Close()
				return worker.Run(ctx, config)
			})
		},
	}
	command.Flags().StringVar(&join, "join", "", "`token` from sbx token worker (SBX_JOIN, which other users of this machine cannot see)")
	broker.register(command)
	operator.register(command)
	return command
}

// withWorker readies a fleet's worker for the length of a call. The worker
// drains when ctx ends, and the call's own context ends at the next signal.
func (a *app) withWorker(ctx context.Context, o *outfit, use func(context.Context, worker.Config) error) error {
	force := onSecondSignal(func() { a.log.Info("draining: running jobs may finish; signal again to hand them back") })
	return stoppedCleanly(ctx, a.withMachine(o.machineFlags, func(m *machine.Machine) (err error) {
		if o.ownJobs && !m.Probe(ctx, capability.TierSeccomp).Usable && m.Probe(ctx, capability.TierLandlock).Usable { // what a local command falls back to
			o.askedTiers = append(o.askedTiers, capability.TierLandlock)
		}
		if o.late, err = m.OpenFor(ctx, o.askedTiers); err != nil {
			return err
		}
		if _, why := m.Limiter(); why != nil {
			a.log.Warn("limits are polled and may overshoot, because cgroups cannot be used; see sbx doctor", "reason", why)
		}
		config := a.workerConfig(o, m)
		config.Drain = ctx.Done()
		return use(force, config)
	}))
}
