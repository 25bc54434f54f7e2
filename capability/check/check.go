// Package check says whether a capability would allow a job something, and why, as
// sbx check does. Nothing is run, opened or contacted.
package check

import (
	"fmt"
	"strings"

	"sbx/capability"
	"sbx/internal/decide"
	"sbx/internal/input"
)

// An Answer is what sbx check --json prints.
type Answer struct {
	Allowed bool   `json:"allowed"`
	Kind    string `json:"kind"` // url, read, write, command, env or tool
	Target  string `json:"target"`
	Reason  string `json:"reason"`
	Action  string `json:"action,omitempty"` // if the rules were asked
	Rule    string `json:"rule,omitempty"`
}

// URL answers for a connection to the host and port of one. It looks up no name.
func URL(c *capability.Capability, url string) Answer {
	return answer(c, "url", url, decide.Reach(c, url), nil)
}

// Read answers for a path in the sandbox of a submitted job. A relative one starts in
// the working folder, and ~ is HOME. It follows no link.
func Read(c *capability.Capability, path string) Answer {
	return answer(c, "read", path, decide.Access(c, path, false), nil)
}

// Write is Read for writing.
func Write(c *capability.Capability, path string) Answer {
	return answer(c, "write", path, decide.Access(c, path, true), nil)
}

// Command answers for a line as a shell would split it, by process_config and the rules.
// The context, which may be nil, has more facts for those. A line that is empty or has an open quote is an error.
func Command(c *capability.Capability, line string, context map[string]any) (Answer, error) {
	verdict, facts, err := decide.CommandLine(c, line, context)
	if err != nil {
		return Answer{}, err
	}
	return answer(c, "command", line, verdict, facts), nil
}

// Tool answers for a call with arguments in JSON, by tool_allowlist and the rules.
func Tool(c *capability.Capability, name string, arguments []byte, context map[string]any) Answer {
	return answer(c, "tool", name, decide.Tool(c, name), decide.ToolFacts("", name, arguments, context))
}

// Env answers whether a job inherits the variable NAME, or may set NAME=value. The
// value may be a secret, so the answer leaves it out.
func Env(c *capability.Capability, variable string) (Answer, error) {
	switch name, _, sets := strings.Cut(variable, "="); {
	case !decide.ValidEnvName(name):
		return Answer{}, input.WithHint(fmt.Errorf("%q is not a variable's name", name), "write NAME or NAME=value")
	case sets:
		return answer(c, "env", name, decide.Settable(c, name), nil), nil
	default:
		return answer(c, "env", name, decide.Inherits(c, name), nil), nil
	}
}

// answer puts a verdict to the tier, and then to the rules unless facts is nil.
func answer(c *capability.Capability, kind, target string, verdict decide.Verdict, facts map[string]any) Answer {
	a := Answer{Allowed: verdict.Allowed, Kind: kind, Target: target, Reason: verdict.Reason}
	if refusal := decide.Refusal(c); refusal != nil {
		a.Allowed, a.Reason = false, "no job runs with this file: "+refusal.Error()
	}
	if !a.Allowed || facts == nil || !decide.HasRules(c) {
		return a
	}
	ruling := decide.Rules(c, facts)
	a.Allowed, a.Reason, a.Action, a.Rule = ruling.Allowed, ruling.Reason, ruling.Action, ruling.Rule
	if !ruling.Failed && ruling.Rule != "" {
		a.Reason += fmt.Sprintf(" (rule %s: %s)", ruling.Rule, ruling.Action)
	}
	if ruling.Allowed {
		a.Reason = verdict.Reason + "; " + a.Reason
	}
	return a
}
