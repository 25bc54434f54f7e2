// Package decide answers what a capability lets a job do: with hosts, paths, variables,
// commands and tools, and on which tiers. Its decisions are pure; others enforce them.
package decide

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"sbx/capability"
	"sbx/internal/predicate"
)

// decideTime is how long Rules goes on to further rules. The last may take a second more.
const decideTime = 3 * time.Second

// A Ruling is the answer of a capability's rules.
type Ruling struct {
	Allowed bool
	Action  string // allow, audit, deny or block
	Rule    string // the one that matched or failed; empty if none did
	Reason  string
	Failed  bool // a rule could not be evaluated, which denies
}

// HasRules reports whether Rules can answer anything but a plain allow.
func HasRules(c *capability.Capability) bool {
	return len(c.Rules) > 0 || cmp.Or(c.DefaultAction, "allow") != "allow"
}

// Rules returns the action of the first rule that matches, by falling priority
// and then in the file's order, or else the default action. Facts are JSON-like
// values; a whole number beyond 2^53 is exact as a json.Number or an int. It
// returns within about four seconds, and is safe for concurrent use.
func Rules(c *capability.Capability, facts map[string]any) Ruling {
	return decideBy(c, time.Now().Add(decideTime), facts)
}

func decideBy(c *capability.Capability, deadline time.Time, facts map[string]any) Ruling {
	rules := slices.Clone(c.Rules)
	slices.SortStableFunc(rules, func(a, b capability.Rule) int { return cmp.Compare(b.Priority, a.Priority) })
	for _, rule := range rules {
		matched, err := false, errors.New("the rules took too long")
		if time.Now().Before(deadline) {
			matched, err = matches(rule, facts)
		}
		if err != nil {
			reason := fmt.Sprintf("Policy evaluation error — access denied (fail closed): rule '%s': %v", rule.Name, err)
			return Ruling{Action: "deny", Rule: rule.Name, Reason: reason, Failed: true}
		} else if matched {
			reason := cmp.Or(rule.Message, "Matched rule '"+rule.Name+"'")
			return Ruling{Allowed: predicate.Permits(rule.Action), Action: rule.Action, Rule: rule.Name, Reason: reason}
		}
	}
	action := cmp.Or(c.DefaultAction, "allow")
	return Ruling{Allowed: predicate.Permits(action), Action: action, Reason: "No rules matched; default action applied"}
}

// matches never quotes a fact in its error, which may be shown and stored.
func matches(r capability.Rule, facts map[string]any) (bool, error) {
	name, operator := r.Condition.Field, r.Condition.Operator
	if facts[unreadableArgs] != nil && strings.HasPrefix(name+".", "args.") {
		return false, errors.New("the arguments are not JSON, or repeat a key")
	}
	if facts[name] == nil {
		return false, nil
	}
	condition, err := predicate.New(operator, r.Condition.Value)
	if err != nil {
		return false, err
	}
	matched, err := condition.Holds(facts[name])
	// Even canonical JSON escapes quotes and line ends, which must not hide text from a ban.
	text, _ := facts[name].(string)
	searches := operator == "contains" || operator == "matches"
	if err == nil && !matched && name == "args" && searches && !predicate.Permits(r.Action) && strings.Contains(text, `\`) {
		return condition.Holds(unescaped(text))
	}
	return matched, err
}

// Tool decides on calling a tool, by tool_allowlist alone. The rules apply too.
func Tool(c *capability.Capability, name string) Verdict {
	if slices.Contains(c.ToolAllowlist, name) {
		return Verdict{Allowed: true, Reason: "tool_allowlist has " + name}
	}
	return Verdict{Reason: "tool_allowlist does not name " + name}
}
