package capability

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"sbx/internal/input"
)

// decideTime is how long Decide goes on to further rules. The last may take matchTime more.
const decideTime = 3 * time.Second

// A Ruling is the answer of a capability's rules.
type Ruling struct {
	Allowed bool
	Action  string // allow, audit, deny or block
	Rule    string // the one that matched or failed; empty if none did
	Reason  string
	Failed  bool // a rule could not be evaluated, which denies
}

func permits(action string) bool { return action == "allow" || action == "audit" }

// HasRules reports whether Decide can answer anything but a plain allow.
func (c *Capability) HasRules() bool {
	return len(c.Rules) > 0 || cmp.Or(c.DefaultAction, "allow") != "allow"
}

// Decide returns the action of the first rule that matches, by falling priority
// and then in the file's order, or else the default action. Facts are JSON-like
// values; a whole number beyond 2^53 is exact as a json.Number or an int. It
// returns within about four seconds, and is safe for concurrent use.
func (c *Capability) Decide(facts map[string]any) Ruling {
	return c.decideBy(time.Now().Add(decideTime), facts)
}

func (c *Capability) decideBy(deadline time.Time, facts map[string]any) Ruling {
	rules := slices.Clone(c.Rules)
	slices.SortStableFunc(rules, func(a, b Rule) int { return cmp.Compare(b.Priority, a.Priority) })
	for _, rule := range rules {
		matched, err := false, errors.New("the rules took too long")
		if time.Now().Before(deadline) {
			matched, err = rule.matches(facts)
		}
		if err != nil {
			reason := fmt.Sprintf("Policy evaluation error — access denied (fail closed): rule '%s': %v", rule.Name, err)
			return Ruling{Action: "deny", Rule: rule.Name, Reason: reason, Failed: true}
		} else if matched {
			reason := cmp.Or(rule.Message, "Matched rule '"+rule.Name+"'")
			return Ruling{Allowed: permits(rule.Action), Action: rule.Action, Rule: rule.Name, Reason: reason}
		}
	}
	action := cmp.Or(c.DefaultAction, "allow")
	return Ruling{Allowed: permits(action), Action: action, Reason: "No rules matched; default action applied"}
}

// matches never quotes a fact in its error, which may be shown and stored.
func (r Rule) matches(facts map[string]any) (bool, error) {
	name, operator := r.Condition.Field, r.Condition.Operator
	if facts[unreadableArgs] != nil && strings.HasPrefix(name+".", "args.") {
		return false, errors.New("the arguments are not JSON, or repeat a key")
	}
	if facts[name] == nil {
		return false, nil
	}
	operand, err := r.Condition.operand()
	if err != nil {
		return false, err
	}
	fact, err := valueOf(facts[name])
	if err != nil {
		return false, err
	}
	matched, err := holds(fact, operator, operand)
	// Even canonical JSON escapes quotes and line ends, which must not hide text from a ban.
	text, _ := fact.(string)
	searches := operator == "contains" || operator == "matches"
	if err == nil && !matched && name == "args" && searches && !permits(r.Action) && strings.Contains(text, `\`) {
		return holds(unescaped(text), operator, operand)
	}
	return matched, err
}

// operand returns the condition's value, or an error with a hint if no fact could be compared with it.
func (c Condition) operand() (any, error) {
	value, err := decode(c.Value)
	if err == nil {
		value, err = valueOf(value)
	}
	if err != nil {
		return nil, input.WithHint(err, "write another value")
	}
	var needs []string
	switch c.Operator {
	case "gt", "lt", "gte", "lte":
		needs = []string{aNumber, aText}
	case "in", "not_in":
		needs = []string{aList, aText, aMapping}
	case "matches":
		if pattern, ok := value.(string); ok {
			_, err := patterns.get(pattern)
			return value, input.WithHint(err, "write it as for Python's re, in single quotes")
		}
		needs = []string{aText}
	}
	if needs != nil && !slices.Contains(needs, kindOf(value)) {
		return nil, &input.Error{Msg: fmt.Sprintf("%s cannot work with %s", c.Operator, kindOf(value)), Hint: "give it " + strings.Join(needs, " or ")}
	}
	return value, nil
}

func (c *Capability) ruleWarnings() (warnings []string) {
	for i, rule := range c.Rules {
		if _, err := rule.Condition.operand(); err != nil {
			key := fmt.Sprintf("rules.%d.condition.value", i)
			err = fmt.Errorf("%s: %w, so the rule %s denies whatever has the field %s", key, err, input.Quote(rule.Name), rule.Condition.Field)
			warnings = append(warnings, fmt.Sprintf("%v; %s", c.Locate(key, err), input.HintOf(err)))
		}
	}
	return warnings
}

// Tool decides on calling a tool, by tool_allowlist alone. The rules apply too.
func (c *Capability) Tool(name string) Verdict {
	if slices.Contains(c.ToolAllowlist, name) {
		return Verdict{Allowed: true, Reason: "tool_allowlist has " + name}
	}
	return Verdict{Reason: "tool_allowlist does not name " + name}
}
