package cli

import (
	"cmp"
	"context"
	"errors"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"sbx/capability"
	"sbx/client"
	"sbx/internal/input"
	"sbx/internal/jobspec"
	"sbx/jobs"
)

// terminalTimeout is the wall-clock limit, in seconds, of a command with a terminal and no --timeout.
const terminalTimeout = 24 * 60 * 60

type execFlags struct {
	snippetFlags
	timeout, dir, user     string
	env, context           []string
	interactive, tty, json bool
	command                []string
}

func (a *app) execCommand() *cobra.Command {
	var f execFlags
	command := &cobra.Command{
		Use:   "exec ID [flags] -- COMMAND [ARG...]",
		Short: "Run a command in a persistent sandbox",
		Long: `Run a command in a persistent sandbox. Its output streams through, and so does stdin unless
that is a terminal. What it leaves running goes on. The exit codes are those of sbx run; a
sandbox that was lost gives 125.` + sandboxHelp,
		Example: `  sbx exec "$id" -- python3 main.py
  sbx exec -it "$id" -- bash
  sbx exec "$id" --language python --code 'print(6 * 7)'`,
		DisableFlagsInUseLine: true,
		Args: func(command *cobra.Command, args []string) error {
			if command.ArgsLenAtDash() == 0 {
				return input.WithHint(errors.New("the sandbox's id is missing"), "usage: "+command.UseLine())
			}
			if err := arguments(1, 1)(command, args[:min(len(args), 1)]); err != nil {
				return err
			}
			if err := command.Flags().Parse(args[1:]); err != nil { // flags may follow the id too
				return err
			}
			f.command = command.Flags().Args()
			return f.checkArgs(f.command, `for example: sbx exec "$id" -- echo hello`)
		},
		RunE: func(command *cobra.Command, args []string) error {
			e, err := f.exec()
			if err == nil {
				err = a.withClient(command.Context(), func(ctx context.Context, c *client.Client) error { return f.run(ctx, c.Sandbox(args[0]), e) })
			}
			return exitWith(exitCannotRun, err)
		},
	}
	flags := command.Flags()
	flags.SetInterspersed(false)
	f.register(command)
	flags.StringVar(&f.timeout, "timeout", "", "wall-clock limit, in `seconds` or as 5m (default: the capability's, or a day with -t)")
	flags.StringVarP(&f.dir, "cwd", "w", "", "start in this `folder` (default: the working folder)")
	flags.StringVar(&f.dir, "workdir", "", "the same as --cwd")
	flags.StringVarP(&f.user, "user", "u", "", "run as this `user`, which needs the permission exec_as_root")
	flags.StringArrayVarP(&f.env, "env", "e", nil, "set `NAME=value`, or pass on NAME; may be repeated")
	flags.StringArrayVar(&f.context, "context", nil, contextUsage)
	flags.BoolVarP(&f.interactive, "interactive", "i", false, "pass stdin on even if it is a terminal")
	flags.BoolVarP(&f.tty, "tty", "t", false, "give the command a terminal")
	flags.BoolVar(&f.json, "json", false, "print the result as JSON in place of the command's output")
	_ = flags.MarkHidden("workdir")
	return command
}

func (f *execFlags) exec() (e jobs.Exec, err error) {
	e = jobs.Exec{Command: f.command, Code: f.code, Language: f.language, Dir: f.dir, User: f.user}
	var badEnv, badContext error
	e.Env, badEnv = pairs("--env", f.env, environment())
	e.Context, badContext = contextOf(f.context)
	if f.timeout != "" {
		e.TimeoutSeconds, err = input.ParseSeconds(f.timeout)
	}
	if err = cmp.Or(badEnv, badContext, flagError("--timeout", err)); err != nil {
		return e, err
	}
	if f.tty {
		e.Terminal, e.TimeoutSeconds = new(windowSize()), cmp.Or(e.TimeoutSeconds, terminalTimeout)
		e.Env["TERM"] = cmp.Or(e.Env["TERM"], os.Getenv("TERM"), "xterm")
	}
	_, err = jobspec.ExecJob(&e, capability.Default())
	return e, err
}

func windowSize() jobs.Window {
	for _, f := range []*os.File{os.Stdout, os.Stdin} {
		if columns, rows, err := term.GetSize(int(f.Fd())); err == nil && rows > 0 {
			return jobs.Window{Rows: uint16(rows), Columns: uint16(columns)}
		}
	}
	return jobs.Window{Rows: 24, Columns: 80}
}

// input returns what the command reads, or nil.
func (f *execFlags) input() io.Reader {
	own, err := os.Stdin.Stat()
	if null, _ := os.Stat(os.DevNull); err != nil || os.SameFile(own, null) && !f.interactive || term.IsTerminal(int(os.Stdin.Fd())) && !f.interactive {
		return nil
	}
	return os.Stdin
}

func (f *execFlags) run(ctx context.Context, sandbox *client.Sandbox, e jobs.Exec) error {
	streams, stderr := client.Streams{Stdin: f.input()}, &tally{w: os.Stderr}
	if !f.json {
		streams.Stdout, streams.Stderr = os.Stdout, stderr
	}
	restore := func() {}
	if fd := int(os.Stdin.Fd()); f.tty && f.interactive && term.IsTerminal(fd) {
		state, err := term.MakeRaw(fd)
		if err != nil {
			return err
		}
		restore = func() { _ = term.Restore(fd, state) }
	}
	if f.tty {
		streams.Resized = onResize(ctx)
	}
	result, err := sandbox.Exec(ctx, e, streams)
	if restore(); err != nil {
		return err
	}
	if f.json {
		if err := jsonLines(os.Stdout).Encode(result); err != nil {
			return err
		}
	}
	if stderr.midLine && result.Status != jobs.Completed && result.Status != jobs.Failed {
		say("")
	}
	if explain(result); result.Status == jobs.Failed && strings.HasPrefix(result.Message, "cannot run") {
		report("[sandbox] error: ", result.Message, result.Hint)
	}
	if result.ExitCode == nil {
		return exitQuietly(exitCannotRun)
	}
	return exitQuietly(*result.ExitCode)
}
