package decide

import (
	"bytes"
	"encoding/json"
	"maps"
	"strconv"
	"strings"

	"sbx/internal/predicate"
)

// ExecFacts returns what the rules know of a job or an exec. The context may
// replace agent_id and action, but says nothing of what runs. The language is
// empty unless the code is a snippet.
func ExecFacts(agent, code, command, language string, context map[string]any) map[string]any {
	facts := map[string]any{"agent_id": agent, "action": "execute"}
	maps.Copy(facts, context)
	facts["code"], facts["command"], facts["language"] = code, command, language
	if language == "" {
		delete(facts, "language")
	}
	return facts
}

// unreadableArgs is the fact that makes each rule on a tool's arguments fail.
const unreadableArgs = "args_unreadable"

// ToolFacts returns what the rules know of a tool call. The fact args is compact
// JSON with sorted keys and no needless escape; no arguments give {}. If they are
// not JSON or repeat a key, the tool may read them otherwise than sbx does, so
// Rules fails at any rule on them.
func ToolFacts(agent, tool string, args []byte, context map[string]any) map[string]any {
	facts := map[string]any{}
	maps.Copy(facts, context)
	if facts["agent_id"] == nil {
		facts["agent_id"] = agent
	}
	if len(bytes.TrimSpace(args)) == 0 {
		args = []byte("{}")
	}
	var canonical bytes.Buffer
	value, err := predicate.Decode(args)
	if err == nil {
		encoder := json.NewEncoder(&canonical)
		encoder.SetEscapeHTML(false)
		err = encoder.Encode(value)
	}
	facts["action"], facts["tool_name"], facts["args"] = "tool_call", tool, strings.TrimSuffix(canonical.String(), "\n")
	if err != nil {
		facts["args"], facts[unreadableArgs] = string(args), true
	} else if members(args) != members(canonical.Bytes()) {
		facts[unreadableArgs] = true
	}
	object, _ := value.(map[string]any)
	for name, argument := range object {
		facts["args."+name] = argument
	}
	return facts
}

// members counts those of all objects in valid JSON, by the colons outside its strings.
func members(text []byte) (n int) {
	inString := false
	for i := 0; i < len(text); i++ {
		switch {
		case text[i] == '\\':
			i++
		case text[i] == '"':
			inString = !inString
		case text[i] == ':' && !inString:
			n++
		}
	}
	return n
}

// unescaped returns JSON text with each escape replaced by the sign that it stands for.
func unescaped(text string) string {
	var b strings.Builder
	for text != "" {
		r, _, rest, err := strconv.UnquoteChar(text, '"')
		if err != nil { // a quote, or a backslash that starts no escape
			r, rest = rune(text[0]), text[1:]
		}
		b.WriteRune(r)
		text = rest
	}
	return b.String()
}
