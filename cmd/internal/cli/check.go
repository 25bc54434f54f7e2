package cli

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"sbx/capability"
	"sbx/capability/check"
	"sbx/internal/input"
)

// questions are the flags of check, of which it takes one.
var questions = []struct{ flag, usage string }{
	{"url", "may a job connect to this `URL`?"},
	{"read", "may it read this `path`?"},
	{"write", "may it write this `path`?"},
	{"command", "may it run this command `line`?"},
	{"env", "does it inherit the variable `NAME`, or may it set NAME=value?"},
	{"tool", "may it call the tool of this `name`?"},
}

// A question is one of those flags, with its value.
type question struct{ kind, target string }

type checkFlags struct {
	config, args string
	context      []string
	json         bool
}

func (a *app) checkCommand() *cobra.Command {
	var f checkFlags
	var asked []question
	command := &cobra.Command{
		Use:   "check [--config FILE] (--url | --read | --write | --command | --env | --tool) VALUE",
		Short: "Say whether a job would be allowed something, and why",
		Long: `Say whether a job would be allowed something, and why. Nothing is run, opened or contacted.
Paths are those inside the sandbox of a submitted job.

The exit code is 0 if it is allowed, 1 if it is denied, and 2 for bad input.`,
		Example: `  sbx check --config capability.yaml --url https://api.example.com/v1
  sbx check --config policy.yaml --command 'pip install requests' --context environment=production`,
		DisableFlagsInUseLine: true,
		Args: func(command *cobra.Command, args []string) error {
			changed := command.Flags().Changed
			switch {
			case len(asked) != 1:
				return errors.New("give exactly one of --url, --read, --write, --command, --env and --tool")
			case asked[0].target == "":
				return fmt.Errorf("--%s is empty", asked[0].kind)
			case changed("context") && !changed("command") && !changed("tool"):
				return errors.New("--context is only for --command and --tool, to which rules apply")
			case changed("args") && (!changed("tool") || !json.Valid([]byte(f.args))):
				return errors.New(`--args takes JSON, such as '{"query": "cats"}', and is only for --tool`)
			case len(args) > 0 && changed("command"):
				return input.WithHint(fmt.Errorf("unexpected argument %q", args[0]), "put the whole command line in quotes")
			}
			return arguments(0, 0)(command, args)
		},
		RunE: func(*cobra.Command, []string) error { return exitWith(exitBadInput, a.check(f, asked[0])) },
	}
	flags := command.Flags()
	flags.SortFlags = false
	flags.StringVar(&f.config, "config", "", "capability or policy `file` (default: the defaults)")
	for _, q := range questions {
		flags.Func(q.flag, q.usage, func(target string) error {
			asked = append(asked, question{q.flag, target})
			return nil
		})
	}
	flags.StringVar(&f.args, "args", "", "the tool's arguments, as `JSON`")
	flags.StringArrayVar(&f.context, "context", nil, contextUsage)
	flags.BoolVar(&f.json, "json", false, "print the answer as JSON")
	return command
}

func (a *app) check(f checkFlags, q question) error {
	c := capability.Default()
	context, err := contextOf(f.context)
	if err == nil && f.config != "" {
		c, err = capability.Load(f.config)
	}
	if err != nil {
		return err
	}
	answer, err := q.putTo(c, []byte(f.args), context)
	if err != nil {
		return flagError("--"+q.kind, err)
	}
	for _, warning := range c.Warnings() {
		a.warn(warning)
	}
	word, code := "ALLOWED", 0
	if !answer.Allowed {
		word, code = "DENIED", exitFailure
	}
	if f.json {
		err = jsonLines(os.Stdout).Encode(answer)
	} else {
		_, err = fmt.Printf("%s: %s\n", paint(os.Stdout, answer.Allowed, word), plain(answer.Reason))
	}
	return cmp.Or(err, exitQuietly(code))
}

func (q question) putTo(c *capability.Capability, args []byte, context map[string]any) (check.Answer, error) {
	switch q.kind {
	case "url":
		return check.URL(c, q.target), nil
	case "read":
		return check.Read(c, q.target), nil
	case "write":
		return check.Write(c, q.target), nil
	case "command":
		return check.Command(c, q.target, context)
	case "tool":
		return check.Tool(c, q.target, args, context), nil
	default:
		return check.Env(c, q.target)
	}
}
