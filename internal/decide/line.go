package decide

import (
	"slices"
	"strings"

	"sbx/capability"
	"sbx/internal/input"
	"sbx/internal/lazy"
)

// CommandLine decides on a command line by process_config, and returns the facts
// for the rules. A line with |, ;, & or a line end outside quotes stands for a
// job's shell text, which needs sh and the first word of each part. It does not
// look for programs that those would start.
func CommandLine(c *capability.Capability, line string, context map[string]any) (_ Verdict, facts map[string]any, _ error) {
	if c.Tier == capability.TierHyperlight {
		verdict := Verdict{Allowed: true, Reason: "the hyperlight tier runs no command, so it is taken as a snippet's text"}
		return verdict, ExecFacts("", line, "", "", context), nil
	}
	commands, err := splitLine(strings.TrimSpace(line))
	if err != nil {
		return Verdict{}, nil, err
	}
	if len(commands) == 1 {
		return Command(c, commands[0][0]), ExecFacts("", strings.Join(commands[0], " "), commands[0][0], "", context), nil
	}
	verdict := Command(c, "sh")
	if !verdict.Allowed {
		verdict.Reason = "the line needs a shell: " + verdict.Reason
	}
	for _, words := range commands {
		if i := slices.IndexFunc(words, func(word string) bool { return !assignment().MatchString(word) }); i >= 0 && verdict.Allowed {
			verdict = Command(c, words[i])
		}
	}
	return verdict, ExecFacts("", line, "sh", "", context), nil
}

var assignment = lazy.Regexp(`^\w+=`)

// splitLine returns the words of each part of a line, less their quotes. The first part has one.
func splitLine(line string) ([][]string, error) {
	commands := [][]string{nil}
	var word []byte // nil between words
	var quote byte
	endWord := func() {
		if last := len(commands) - 1; word != nil {
			commands[last], word = append(commands[last], string(word)), nil
		}
	}
	for i := 0; i < len(line); i++ {
		switch b := line[i]; {
		case b == '\\' && i+1 < len(line) && (quote == 0 || quote == '"' && strings.IndexByte("\"\\$`", line[i+1]) >= 0):
			i++
			word = append(word, line[i])
		case quote != 0 && b == quote:
			quote = 0
		case quote != 0, b == '&' && i > 0 && line[i-1] == '>':
			word = append(word, b)
		case b == '"', b == '\'':
			if quote = b; word == nil {
				word = []byte{}
			}
		case b == ' ', b == '\t':
			endWord()
		case strings.IndexByte("|;&\n", b) >= 0:
			endWord()
			commands = append(commands, nil)
		default:
			word = append(word, b)
		}
	}
	endWord()
	switch {
	case quote != 0:
		return nil, &input.Error{Msg: "a quote is never closed in " + input.Quote(line), Hint: "write the line as you would in a shell"}
	case len(commands[0]) == 0 || commands[0][0] == "":
		return nil, &input.Error{Msg: "command must not be empty", Hint: "start the line with a program, as in 'python3 main.py'"}
	}
	return commands, nil
}
