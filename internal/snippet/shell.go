package snippet

import (
	"slices"
	"strings"
)

// Starting programs is what a shell is for, so only these are flagged.
var networkClients = []string{"curl", "wget", "nc", "ncat", "netcat", "socat", "ssh", "scp", "sftp", "ftp", "telnet"}

// position is what the next word of a shell script is.
type position int

const (
	atCommand  position = iota
	atWrapped           // the options of a program such as env, then its command
	atArgument          // up to the end of the command
	atFunction          // the name after the word function
	atSubject           // between case and in
	atPattern           // of a case
	inTest              // between [[ and ]]
	inList              // of an array or a pattern
)

// holdsCommands reports whether the shell's operators have their usual meaning at p.
func (p position) holdsCommands() bool { return p < atSubject }

type shellScan struct{ *scanner }

func scanShell(s *scanner) {
	for s.more() { // a stray parenthesis ends a list
		shellScan{s}.list(atCommand)
	}
}

// list reads commands up to the end, or past a closing parenthesis.
func (s shellScan) list(at position) {
	for s.more() {
		switch start, c := s.i, s.peek(0); {
		case isBlank(c):
			s.i++
		case c == '\\' && s.take("\\\n"):
		case c == '#':
			s.until("\n")
		case oneOf(c, "\n;&|"):
			if s.i++; c == '\n' {
				s.bodies(func() { s.step(true) })
			}
			switch {
			case !at.holdsCommands(), c == '&' && s.peek(0) == '>':
			case c == ';' && oneOf(s.peek(0), ";&"):
				at = atPattern
			default:
				at = atCommand
			}
		case c == '(' && at.holdsCommands() && s.peek(1) == '(':
			s.nest(s.arithmetic)
		case c == '(' || c == ')':
			s.i++
			switch {
			case c == ')' && at == atPattern:
				at = atCommand
			case c == ')':
				return
			case at.holdsCommands():
				s.sublist(atCommand)
				at = atCommand // the body of a function may follow
			case at != atPattern:
				s.sublist(inList)
			}
		case (c == '<' || c == '>') && s.peek(1) == '(':
			s.skip(2)
			s.sublist(atCommand)
		case (c == '<' || c == '>') && at.holdsCommands():
			s.redirection()
		case c == '<' || c == '>':
			s.i++
		default:
			if word := s.word(); !isDigit(c) || !oneOf(s.peek(0), "<>") { // else it is a descriptor
				at = s.after(at, start, word)
			}
		}
	}
}

func (s shellScan) sublist(at position) { s.nest(func() { s.list(at) }) }

// after judges the word that began at start, and returns the next word's position.
func (s shellScan) after(at position, start int, word string) position {
	switch {
	case at == atSubject && word == "in":
		return atPattern
	case at == atPattern && word == "esac", at == inTest && word == "]]":
		return atArgument
	case at == atFunction:
		s.define(word)
		return atCommand
	case at == atWrapped && (word == "-v" || word == "-V"): // command -v only looks
		return atArgument
	case at == atWrapped && word != "" && (word[0] == '-' || isDigit(word[0])):
		return at
	case at != atCommand && at != atWrapped, strings.Contains(word, "="):
		return at
	}
	switch word {
	case "if", "then", "elif", "else", "while", "until", "do", "!", "{":
		return atCommand
	case "command", "exec", "env", "sudo", "time", "timeout", "nohup", "nice", "xargs", "busybox":
		return atWrapped
	case "function":
		return atFunction
	case "case":
		return atSubject
	case "[[":
		return inTest
	}
	program := word[strings.LastIndexByte(word, '/')+1:]
	if s.while(isBlank); s.peek(0) == '(' {
		s.define(word)
	} else if slices.Contains(networkClients, program) {
		h := hit{pos: start, pattern: program, group: network}
		if at == atCommand && word == program { // only then does a function take its place
			h.unless = program
		}
		s.report(h)
	}
	return atArgument
}

func (s shellScan) define(function string) {
	if slices.Contains(networkClients, function) {
		s.own[function] = true
	}
}

// redirection reads an operator that starts with < or >, and its word.
func (s shellScan) redirection() {
	start := s.i
	for _, operator := range [...]string{"<<<", "<<-", "<<", ">>", "<>", ">|", "<&", ">&", "<", ">"} {
		if s.take(operator) {
			break
		}
	}
	operator := s.src[start:s.i]
	s.while(isBlank)
	wordStart := s.i
	switch target := s.word(); {
	case operator == "<<" || operator == "<<-":
		h := heredoc{end: target, raw: s.i-wordStart != len(target)} // quotes make the word longer than its text
		if operator == "<<-" {
			h.indent = "\t"
		}
		s.expect(h)
	case operator == "<<<":
	case strings.HasPrefix(target, "/dev/tcp/"), strings.HasPrefix(target, "/dev/udp/"):
		s.report(hit{pos: wordStart, pattern: target[:len("/dev/tcp")], group: network})
	case target != "" && !strings.HasSuffix(operator, "&") && !strings.HasPrefix(target, "/dev/"):
		s.report(hit{pos: start, pattern: operator, group: files})
	}
}
