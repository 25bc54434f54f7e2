package capability

import (
	"encoding/json"
	"fmt"
	"math"
	"reflect"
	"strings"
	"testing"
	"time"
)

// oneRule returns a capability with a rule r, whose condition is "OPERATOR VALUE".
func oneRule(t *testing.T, field, condition, action string) *Capability {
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
		if got := oneRule(t, "f", c.condition, "allow").Decide(object{"f": c.fact}); outcome(got) != c.want {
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
		if got := c.Decide(decoded); got != want {
			t.Errorf("%s: got %+v", facts, got)
		}
	}
	if c.Rules[0].Name != "low" || !c.HasRules() || !parse(t, "default_action: audit").HasRules() || Default().HasRules() || !Default().Decide(nil).Allowed {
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
	if got := c.Decide(map[string]any{"f": text}); outcome(got) != fails || !strings.Contains(got.Reason, "took more than") || strings.Contains(got.Reason, text) {
		t.Errorf("a slow pattern: got %+v", got)
	}
	if got := c.decideBy(time.Now(), map[string]any{"f": "a"}); outcome(got) != fails {
		t.Errorf("past the deadline: got %+v", got)
	}
}

func TestPatternsMeanWhatTheyDoInPython(t *testing.T) {
	for _, c := range [][3]string{ // a pattern, a text in which it is found, and one in which it is not
		{`https?://(?!api\.)`, "http://evil", "http://api.x"}, {`(?<=a)b(?<!cb)`, "ab", "cb"}, {`(?i)\bdrop\b`, "a DROP", "dropped"},
		{`(?P<q>['"])(x)(?P=q)\2\1`, `'x'x'`, `'x"x'`}, {`^(?P<a><)?b(?(a)>|!)`, "<b>", "<b!"}, {`a\Z`, "a", "a\n"}, {`a$`, "a\n", "a\nb"},
		{`^a{,2}$`, "aa", "aaa"}, {`^a{x}{$`, "a{x}{", "a"}, {`^(ab)*+ab|c`, "c", "abab"}, {`^[a-c-[b]]`, "b]", "a"}, {`[[:alpha:]]`, ":]", "b"},
		{`^[]^]+$`, "]^", "a"}, {`\<a\>\_\'`, "<a>_'", "a"}, {`\U0001F600\x41\101\0`, "😀AA\x00", "A"}, {`^\d\w$`, "٣é", "a1"},
		{"(?xu) (a) \\ b # (c\n (d) \\2 [ ]", "a bdd ", "abdd "}, {`(?s)a.b(?#c)`, "a\nb", "ab"}, {`(?i:a)b`, "Ab", "AB"},
	} {
		for text, want := range map[string]bool{c[1]: true, c[2]: false} {
			if got, err := search(c[0], text); got != want || err != nil {
				t.Errorf("%s in %q: got %v, %v", c[0], text, got, err)
			}
		}
	}
	for _, pattern := range []string{`[a`, `a)`, `*`, `a\`, `\p{L}`, `(?<n>a)`, `(?P=n)`, `\2`, `(?a)\w`, `\N{DASH}`, strings.Repeat("a", mostPatternBytes+1)} {
		if _, err := search(pattern, "a"); err == nil {
			t.Errorf("%.20s compiles", pattern)
		}
	}
}

func TestRepeatsMayMultiplyToAMillion(t *testing.T) {
	for pattern, want := range map[string]bool{
		`a{1000000}`: true, `a{1000001}`: false, `a{,2000000}`: true, `a{99999999999999999999,}`: false,
		`(a{998}){1000}`: true, `(a{999}){1000}`: false, `b{500000}(a){1000}`: true, `b{500000}a{500001}`: false,
	} {
		if _, err := fromPython(pattern); (err == nil) != want {
			t.Errorf("%s: got %v", pattern, err)
		}
	}
}

func TestACacheCompilesOnceAndIsBounded(t *testing.T) {
	compiled := 0
	c := cache[string]{most: 3, compile: func(text string) (string, error) { compiled++; return text, nil }}
	for _, text := range strings.Fields("a b a b c d d") {
		if got, _ := c.get(text); got != text || len(c.known) > c.most {
			t.Errorf("%s: got %s, with %d kept", text, got, len(c.known))
		}
	}
	if compiled != 4 {
		t.Errorf("compiled %d times", compiled)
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
			if got := oneRule(t, field, `matches '\bdrop\s'`, "deny").Decide(facts); outcome(got) != want {
				t.Errorf("%s of %s: got %+v, want that it %s", field, args, got, want)
			}
		}
		if got := oneRule(t, "tool_name", "eq t", "allow").Decide(facts); outcome(got) != yes {
			t.Errorf("%s: a rule on another field gives %+v", args, got)
		}
	}
}
