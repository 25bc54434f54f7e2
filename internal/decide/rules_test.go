package decide

import (
	"cmp"
	"encoding/json"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"sbx/capability"
	"sbx/internal/input"
	"sbx/internal/testbed"
)

func TestRealPoliciesGetTheToolkitsVerdict(t *testing.T) {
	const dir = "../../../shared/data/policies"
	index, err := os.ReadFile(filepath.Join(dir, "index.tsv"))
	if err != nil {
		testbed.Without(t, "this test reads ../shared/data/policies: %v", err)
	}
	rows := strings.Split(strings.TrimSpace(string(index)), "\n")[1:]
	if files, _ := filepath.Glob(dir + "/*.yaml"); len(rows) != len(files) || len(rows) == 0 {
		t.Fatalf("the index has %d rows for %d files", len(rows), len(files))
	}
	for _, row := range rows {
		cells := strings.Split(row, "\t")
		name, want := cells[0], cells[len(cells)-1]
		c, err := capability.Load(filepath.Join(dir, name))
		if fault, invalid := strings.CutPrefix(want, "invalid; "); invalid {
			if err == nil || !strings.Contains(err.Error(), ": "+strings.Fields(fault)[0]+": ") || !strings.Contains(err.Error(), ", line ") || input.HintOf(err) == "" {
				t.Errorf("%s: got %v, want %s with a line and a hint", name, err, want)
			}
			continue
		} else if err != nil {
			t.Errorf("%s: %v", name, err)
			continue
		}
		got := fmt.Sprintf("valid; rules=%d; default=%s", len(c.Rules), cmp.Or(c.DefaultAction, "allow"))
		if got != want || c.Policy == "" || slices.ContainsFunc(c.Warnings(), func(w string) bool { return strings.Contains(w, "denies whatever") }) || Refusal(c) != nil {
			t.Errorf("%s: got %s with %q and %v, want %s", name, got, c.Warnings(), Refusal(c), want)
		}
	}
}

// oneRule returns a capability with a rule r, whose condition is "OPERATOR VALUE".
func oneRule(t *testing.T, field, condition, action string) *capability.Capability {
	t.Helper()
	operator, value, _ := strings.Cut(condition, " ")
	return parse(t, fmt.Sprintf("rules:\n- {name: r, action: %s, condition: {field: %s, operator: %s, value: %s}}", action, field, operator, value))
}

const yes, no, fails = "matches", "does not match", "fails"

func outcome(r Ruling) string {
	switch {
	case r.Failed && !r.Allowed:
		return fails
	case r.Rule != "":
		return yes
	}
	return no
}

func TestOperators(t *testing.T) {
	type object = map[string]any
	for _, c := range []struct {
		fact            any
		condition, want string
	}{
		{"a", "eq a", yes}, {"A", "eq a", no}, {"1", "eq 1", no}, {1, "eq '1'", no}, {1, "eq 1.0", yes}, {true, "eq 1", yes}, {0.0, "eq false", yes},
		{[]string{"a"}, "eq [a]", yes}, {[]any{1, "b"}, "eq [true, b]", yes}, {object{"a": 1.0}, "eq {a: 1}", yes}, {"a", "eq [a]", no}, {[]any{"a"}, "eq a", no},
		{"a", "ne b", yes}, {"a", "ne a", no}, {"1", "ne 1", yes}, {nil, "ne a", no}, {"", "ne null", yes},
		{2, "gt 1", yes}, {1, "gt 1", no}, {0, "gt 1", no}, {1, "gte 1", yes}, {0.5, "gte 1", no}, {2, "gte 1", yes},
		{0.94, "lt .95", yes}, {json.Number("0.95"), "lt 0.95", no}, {2, "lt 1", no}, {1, "lte 1", yes}, {2, "lte 1", no}, {0, "lte 1", yes},
		{"b", "gt a", yes}, {"10", "lt '9'", yes}, {true, "gt 0", yes}, {10_001, "gt 10_000", yes}, {"2", "gt 1", fails}, {1, "gte a", fails}, {[]any{2}, "gt [1]", fails},
		{json.Number("9007199254740993"), "eq 9007199254740992", no}, {json.Number("9007199254740993"), "gt 9007199254740992.0", yes},
		{json.Number("123456789012345678901234567891"), "gt 123456789012345678901234567890", yes}, {json.Number("1e999999999"), "gt 1", yes},
		{json.Number(strings.Repeat("9", 5000)), "gt 1", fails}, {math.NaN(), "lt 1", fails}, {struct{}{}, "ne a", fails},
		{"a", "in [a, b]", yes}, {"c", "in [a, b]", no}, {1.0, "in [1]", yes}, {"bc", "in abcd", yes}, {1, "in '12'", fails}, {"a", "in 1", fails},
		{"a", "in {a: 1}", yes}, {1, "in {'': 1}", no}, {[]any{}, "in {a: 1}", fails},
		{"c", "not_in [a]", yes}, {"a", "not_in [a]", no}, {nil, "not_in [a]", no}, {1, "not_in a", fails},
		{"a subprocess", "contains subprocess", yes}, {"SUB", "contains sub", no}, {[]string{"ab"}, "contains ab", yes}, {[]string{"ab"}, "contains a", no},
		{"1", "contains 1", fails}, {12, "contains '1'", fails}, {object{"a": nil}, "contains a", yes},
		{"abc", "matches b", yes}, {"abc", "matches ^b", no}, {true, "matches ^True$", yes}, {5.0, "matches ^5$", yes}, {json.Number("-5.0"), `matches '^-5\.0$'`, yes},
		{[]any{"a", nil, object{"k": "it's"}}, `matches '^\[''a'', None, \{''k'': "it''s"}]$'`, yes},
		{"a", "matches '('", fails}, {nil, "matches '('", no}, {"1", "matches 1", fails},
	} {
		// On an allow rule, so that a failure cannot pass for a match.
		if got := Rules(oneRule(t, "f", c.condition, "allow"), object{"f": c.fact}); outcome(got) != c.want {
			t.Errorf("%.40v %s: got %+v, want that it %s", c.fact, c.condition, got, c.want)
		}
	}
}

func TestTheFirstMatchByPriorityDecides(t *testing.T) {
	c := parse(t, `
default_action: block
rules:
- {name: low, action: deny, priority: -1, condition: {field: n, operator: gt, value: 0}}
- {name: first, action: audit, condition: {field: n, operator: gt, value: 1}}
- {name: second, action: deny, condition: {field: n, operator: gt, value: 1}}
- {name: high, action: allow, priority: 5, message: Fine, condition: {field: sql.verb, operator: eq, value: SELECT}}`)
	byDefault := Ruling{Action: "block", Reason: "No rules matched; default action applied"}
	for facts, want := range map[string]Ruling{
		`{"n": 1}`:                         {Action: "deny", Rule: "low", Reason: "Matched rule 'low'"},
		`{"n": 2}`:                         {Allowed: true, Action: "audit", Rule: "first", Reason: "Matched rule 'first'"},
		`{"n": "x", "sql.verb": "SELECT"}`: {Allowed: true, Action: "allow", Rule: "high", Reason: "Fine"},
		`{"sql": {"verb": "SELECT"}}`:      byDefault,
		`null`:                             byDefault,
		`{"n": "x"}`: {
			Action: "deny", Rule: "first", Failed: true,
			Reason: "Policy evaluation error — access denied (fail closed): rule 'first': text cannot be compared with a number",
		},
	} {
		var decoded map[string]any
		if err := json.Unmarshal([]byte(facts), &decoded); err != nil {
			t.Fatal(err)
		}
		if got := Rules(c, decoded); got != want {
			t.Errorf("%s: got %+v", facts, got)
		}
	}
	if c.Rules[0].Name != "low" || !HasRules(c) || !HasRules(parse(t, "default_action: audit")) || HasRules(capability.Default()) || !Rules(capability.Default(), nil).Allowed {
		t.Error("the rules were reordered, or HasRules or the default is wrong")
	}
}

func TestARuleThatCannotWorkWarns(t *testing.T) {
	for condition, want := range map[string]string{
		"matches '(a'": "the pattern does not compile (missing closing ))", "matches [a]": "matches cannot work with a list",
		"gt [1]": "gt cannot work with a list", "not_in 5": "not_in cannot work with a number",
	} {
		got := oneRule(t, "f", condition, "allow").Warnings()
		if len(got) != 1 || !strings.HasPrefix(got[0], "cap.yaml, line 2: rules.0.condition.value: "+want) {
			t.Errorf("%s: got %q", condition, got)
		}
	}
}

func TestRunningOutOfTimeDenies(t *testing.T) {
	c, text := oneRule(t, "f", "matches '^(a+)+$'", "allow"), strings.Repeat("a", 60)+"!"
	if got := Rules(c, map[string]any{"f": text}); outcome(got) != fails || !strings.Contains(got.Reason, "took more than") || strings.Contains(got.Reason, text) {
		t.Errorf("a slow pattern: got %+v", got)
	}
	if got := decideBy(c, time.Now(), map[string]any{"f": "a"}); outcome(got) != fails {
		t.Errorf("past the deadline: got %+v", got)
	}
}

func TestFacts(t *testing.T) {
	type object = map[string]any
	context := object{"agent_id": "own", "action": "x", "code": "x", "command": "x", "language": "x", "tool_name": "x", "args": "x", "args.q": "x"}
	for _, c := range [][2]object{
		{ExecFacts("a", "print(1)", "python3", "python", nil), {"agent_id": "a", "action": "execute", "code": "print(1)", "command": "python3", "language": "python"}},
		{ExecFacts("a", "ls -l", "ls", "", context), {"agent_id": "own", "action": "x", "code": "ls -l", "command": "ls", "tool_name": "x", "args": "x", "args.q": "x"}},
		{ToolFacts("a", "t", nil, nil), {"agent_id": "a", "action": "tool_call", "tool_name": "t", "args": "{}"}},
		{ToolFacts("a", "t", []byte(`{"\u0071": "\u003c\/:", "n": 9007199254740993}`), context), {
			"agent_id": "own", "action": "tool_call", "code": "x", "command": "x", "language": "x", "tool_name": "t",
			"args": `{"n":9007199254740993,"q":"</:"}`, "args.q": "</:", "args.n": json.Number("9007199254740993"),
		}},
	} {
		if !reflect.DeepEqual(c[0], c[1]) {
			t.Errorf("got %v, want %v", c[0], c[1])
		}
	}
	if context["code"] != "x" || len(context) != 8 {
		t.Errorf("the context changed: %v", context)
	}
}

func TestArgumentsCannotHideTextFromARule(t *testing.T) {
	for args, want := range map[string]string{
		`{"q": "select"}`: no, `{"q": "a\\ndrop t"}`: no, `{"q": "\u0064rop t"}`: yes, `{"q": "a;\ndrop\tt"}`: yes,
		`{"q": "drop t", "q": ""}`: fails, `{"q": [{"a": "drop t", "\u0061": ""}]}`: fails, `{"q": "\u0064rop t"`: fails,
	} {
		facts := ToolFacts("a", "t", []byte(args), nil)
		for _, field := range []string{"args", "args.q"} {
			if got := Rules(oneRule(t, field, `matches '\bdrop\s'`, "deny"), facts); outcome(got) != want {
				t.Errorf("%s of %s: got %+v, want that it %s", field, args, got, want)
			}
		}
		if got := Rules(oneRule(t, "tool_name", "eq t", "allow"), facts); outcome(got) != yes {
			t.Errorf("%s: a rule on another field gives %+v", args, got)
		}
	}
}
