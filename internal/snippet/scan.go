package snippet

import (
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"sbx/capability"
)

const maxFindings = 100

// Finding is a place where code asks for what the capability does not grant.
type Finding struct {
	Line    int    `json:"line"`   // from 1
	Column  int    `json:"column"` // from 1, in characters
	Pattern string `json:"pattern"`
	Reason  string `json:"reason"`
	Grant   string `json:"grant"` // what in the capability file lifts it
}

// group is a set of patterns that one grant lifts. Zero is no group.
type group int

const (
	processes group = iota + 1
	network
	files
)

var wording = [...]struct{ reason, grant string }{
	processes: {"Process spawn not allowed", "add spawn_subprocess to permissions"},
	network:   {"Network access not allowed", "add a rule to network_egress_rules"},
	files:     {"File access not allowed", "set filesystem_config.mode to read_only or read_write"},
}

// Scan returns the first 100 findings, in source order. It is a courtesy and no
// boundary: where the meaning of code is in doubt it finds nothing. Any text is
// read in linear time, and none is refused for its syntax.
func Scan(l Language, code string, c *capability.Capability) []Finding {
	d, ok := l.details()
	if !ok {
		return nil
	}
	code = strings.TrimPrefix(code, "\ufeff")
	s := &scanner{src: code, counts: map[string]int{}, own: map[string]bool{}}
	s.denied[processes] = !c.Permits(capability.PermSpawn)
	// Models and tools are reached by HTTP, and listening takes a socket.
	s.denied[network] = len(c.Egress)+len(c.ModelProviders)+len(c.ToolAllowlist) == 0 && !c.Permits(capability.PermListen)
	s.denied[files] = c.Filesystem.Mode == capability.NoFiles
	if !slices.Contains(s.denied[:], true) {
		return nil
	}
	d.scan(s)

	hits := slices.DeleteFunc(s.hits, func(h hit) bool { return s.own[h.unless] })
	slices.SortStableFunc(hits, func(a, b hit) int { return a.pos - b.pos })
	var findings []Finding
	line, column, pos := 1, 1, 0
	for _, h := range hits[:min(len(hits), maxFindings)] {
		passed := code[pos:h.pos]
		if last := strings.LastIndexByte(passed, '\n'); last >= 0 {
			line, column, passed = line+strings.Count(passed, "\n"), 1, passed[last+1:]
		}
		column, pos = column+utf8.RuneCountInString(passed), h.pos
		findings = append(findings, Finding{line, column, h.pattern, wording[h.group].reason, wording[h.group].grant})
	}
	return findings
}

// Describe words findings on one line, naming three at most. None gives "".
func Describe(findings []Finding) string {
	const most = 3
	if len(findings) == 0 {
		return ""
	}
	var parts []string
	for _, f := range findings[:min(len(findings), most)] {
		parts = append(parts, fmt.Sprintf("line %d:%d %s (%s)", f.Line, f.Column, f.Pattern, f.Reason))
	}
	if len(findings) > most {
		parts = append(parts, fmt.Sprintf("+%d more", len(findings)-most))
	}
	return "Code contains denied patterns: " + strings.Join(parts, "; ")
}

// hit is a finding that may yet be withdrawn, because a definition can follow
// its use.
type hit struct {
	pos     int
	pattern string
	group   group
	unless  string // the name that voids the hit if the snippet defines it; may be empty
}

// report notes a hit if its group is denied.
func (s *scanner) report(h hit) {
	if s.denied[h.group] && s.counts[h.unless] < maxFindings {
		s.counts[h.unless]++
		s.hits = append(s.hits, h)
	}
}
