package cli

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"sbx/capability"
	"sbx/internal/decide"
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

// An answer is what check prints.
type answer struct {
	Allowed bool   `json:"allowed"`
	Kind    string `json:"kind"`
	Target  string `json:"target"`
	Reason  string `json:"reason"`
	Action  string `json:"action,omitempty"` // if the rules were asked
	Rule    string `json:"rule,omitempty"`
}

type checkFlags struct {
	config, args string
	context      []string
	json         bool
}

func (a *app) checkCommand() *cobra.Command {
	var f checkFlags
	var asked []answer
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
			case asked[0].Target == "":
				return fmt.Errorf("--%s is empty", asked[0].Kind)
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
			asked = append(asked, answer{Kind: q.flag, Target: target})
			return nil
		})
	}
	flags.StringVar(&f.args, "args", "", "the tool's arguments, as `JSON`")
	flags.StringArrayVar(&f.context, "context", nil, contextUsage)
	flags.BoolVar(&f.json, "json", false, "print the answer as JSON")
	return command
}

func (a *app) check(f checkFlags, q answer) error {
	c := capability.Default()
	context, err := contextOf(f.context)
	if err == nil && f.config != "" {
		c, err = capability.Load(f.config)
	}
	if err == nil {
		err = q.decide(c, []byte(f.args), context)
	}
	if err != nil {
		return err
	}
	for _, warning := range c.Warnings() {
		a.warn(warning)
	}
	word, code := "ALLOWED", 0
	if !q.Allowed {
		word, code = "DENIED", exitFailure
	}
	if f.json {
		err = jsonLines(os.Stdout).Encode(q)
	} else {
		_, err = fmt.Printf("%s: %s\n", paint(os.Stdout, q.Allowed, word), plain(q.Reason))
	}
	return cmp.Or(err, exitQuietly(code))
}

// decide completes an answer that has its kind and its target.
func (q *answer) decide(c *capability.Capability, args []byte, context map[string]any) (err error) {
	var verdict decide.Verdict
	var facts map[string]any // nil if rules do not apply
	switch q.Kind {
	case "url":
		verdict = decide.Reach(c, q.Target)
	case "read", "write":
		verdict = decide.Access(c, q.Target, q.Kind == "write")
	case "command":
		verdict, facts, err = decide.CommandLine(c, q.Target, context)
	case "tool":
		verdict, facts = decide.Tool(c, q.Target), decide.ToolFacts("", q.Target, args, context)
	case "env":
		name, _, sets := strings.Cut(q.Target, "=")
		if q.Target, verdict = name, decide.Inherits(c, name); sets { // the value may be a secret, so it is not printed
			verdict = decide.Settable(c, name)
		}
		if !decide.ValidEnvName(name) {
			err = input.WithHint(fmt.Errorf("%q is not a variable's name", name), "write --env NAME or --env NAME=value")
		}
	}
	q.Allowed, q.Reason = verdict.Allowed, verdict.Reason
	if refusal := decide.Refusal(c); refusal != nil {
		q.Allowed, q.Reason = false, "no job runs with this file: "+refusal.Error()
	}
	if q.Allowed && facts != nil && decide.HasRules(c) {
		q.follow(decide.Rules(c, facts))
	}
	return flagError("--"+q.Kind, err)
}

func (q *answer) follow(ruling decide.Ruling) {
	reason := ruling.Reason
	if !ruling.Failed && ruling.Rule != "" {
		reason += fmt.Sprintf(" (rule %s: %s)", ruling.Rule, ruling.Action)
	}
	if ruling.Allowed {
		reason = q.Reason + "; " + reason
	}
	q.Allowed, q.Reason, q.Action, q.Rule = ruling.Allowed, reason, ruling.Action, ruling.Rule
}
