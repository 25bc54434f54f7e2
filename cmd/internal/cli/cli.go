// Package cli is the command line: flags, printing and wiring. Data goes to
// stdout, and all else to stderr.
package cli

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"sbx/internal/access"
	"sbx/internal/input"
)

const version = "0.1.0"

// Main runs sbx and returns its exit code.
func Main(args []string) int {
	// This is never touched, so it takes no memory. With it, the collector waits for as
	// much garbage, where it would else run many times a second on a small heap.
	defer runtime.KeepAlive(make([]byte, 32<<20))
	ctx := onSignal()
	a := &app{}
	root := a.rootCommand()
	root.SetArgs(args)
	command, err := root.ExecuteContextC(ctx)
	if a.exporters != nil {
		a.exporters.Close()
	}
	if err == nil {
		return 0
	}
	var stop interruption
	e := &exit{code: exitFailure, err: err}
	switch {
	case errors.As(context.Cause(ctx), &stop):
		return exitBySignal + int(stop.signal)
	case errors.Is(err, syscall.EPIPE):
		return exitBySignal + int(syscall.SIGPIPE)
	case !a.parsed:
		e.code = exitBadInput
		if command.Name() == "run" || command.Name() == "exec" { // any lower code could be the command's own
			e.code = exitCannotRun
		}
		if input.HintOf(err) == "" {
			err = input.WithHint(err, "see "+command.CommandPath()+" --help")
		}
	default:
		errors.As(err, &e)
	}
	if e.err != nil {
		report("error: ", access.Redact(err.Error()), input.HintOf(err))
	}
	return e.code
}

func (a *app) rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "sbx",
		Short: "Run batches of untrusted jobs in sandboxes, with one honest result each",
		Example: `  sbx run -- python3 -c 'print("hello")'
  sbx submit batch.yaml
  sbx report batch`,
		Version: version,
		// Main reports errors, and knows by this whether the command line was at fault.
		SilenceErrors: true, SilenceUsage: true,
		PersistentPreRunE: func(command *cobra.Command, _ []string) error { return a.prepare(command) },
	}
	root.PersistentFlags().StringVar(&a.dataDir, "data-dir", "",
		"`folder` for batches, results and scratch space (SBX_DATA_DIR; default: the user's state directory)")
	root.PersistentFlags().StringVar(&a.server, "server", "", "the server's `address`, in place of the token's own (SBX_SERVER)")
	root.PersistentFlags().StringVar(&a.token, "token", "", "user `token` for a server, from sbx token user (SBX_TOKEN)")
	for _, group := range []struct {
		title    string
		commands []*cobra.Command
	}{
		{"Run jobs:", []*cobra.Command{a.runCommand(), a.submitCommand(), a.retryCommand(), a.validateCommand(), a.checkCommand(), a.doctorCommand(), a.prepareCommand()}},
		{"Use persistent sandboxes:", []*cobra.Command{a.createCommand(), a.execCommand(), a.cpCommand(), a.forwardCommand(), a.checkpointCommand(), a.inspectCommand(), a.listCommand(), a.destroyCommand(), a.localCommand()}},
		{"Read and steer batches:", []*cobra.Command{a.statusCommand(), a.resultsCommand(), a.reportCommand(), a.logsCommand(), a.artifactsCommand(), a.usageCommand(), a.auditCommand(), a.cancelCommand(), a.rmCommand()}},
		{"Run a fleet:", []*cobra.Command{a.serveCommand(), a.schedulerCommand(), a.workerCommand(), a.workersCommand(), a.tokenCommand()}},
	} {
		root.AddGroup(&cobra.Group{ID: group.title, Title: group.title})
		for _, command := range group.commands {
			command.GroupID, command.Version = group.title, version
			root.AddCommand(command)
		}
	}
	root.SetVersionTemplate("sbx {{.Version}}\n")
	root.InitDefaultCompletionCmd()
	if completion, _, err := root.Find([]string{"completion"}); err == nil {
		completion.Example = "  source <(sbx completion bash)"
		for _, shell := range completion.Commands() {
			shell.Example = "  sbx completion " + shell.Name() + " > sbx." + strings.Replace(shell.Name(), "powershell", "ps1", 1)
		}
	}
	return root
}

// arguments checks that a command has between least and most of them.
func arguments(least, most int) cobra.PositionalArgs {
	return func(command *cobra.Command, args []string) error {
		var err error
		switch {
		case len(args) < least:
			err = errors.New("an argument is missing")
		case len(args) > most:
			err = fmt.Errorf("unexpected argument %q", args[most])
		case slices.Contains(args, ""): // an unset shell variable must not mean "all"
			err = errors.New("an argument is empty")
		default:
			return nil
		}
		return input.WithHint(err, "usage: "+command.UseLine())
	}
}
