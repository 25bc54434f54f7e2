// Package predicate evaluates the conditions of Agent Governance Toolkit rules, on
// JSON-like values that compare and print as Python's do.
package predicate

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"sbx/internal/input"
	"sbx/internal/match"
)

// A Predicate is an operator with the value that it compares facts with.
type Predicate struct {
	operator string
	operand  any
}

// New returns a predicate, or an error with a hint if no fact could be compared with the value.
func New(operator string, value json.RawMessage) (Predicate, error) {
	operand, err := Decode(value)
	if err == nil {
		operand, err = valueOf(operand)
	}
	if err != nil {
		return Predicate{}, input.WithHint(err, "write another value")
	}
	var needs []string
	switch operator {
	case "gt", "lt", "gte", "lte":
		needs = []string{aNumber, aText}
	case "in", "not_in":
		needs = []string{aList, aText, aMapping}
	case "matches":
		if pattern, ok := operand.(string); ok {
			return Predicate{operator, operand}, input.WithHint(match.CheckPattern(pattern), "write it as for Python's re, in single quotes")
		}
		needs = []string{aText}
	}
	if needs != nil && !slices.Contains(needs, kindOf(operand)) {
		return Predicate{}, &input.Error{Msg: fmt.Sprintf("%s cannot work with %s", operator, kindOf(operand)), Hint: "give it " + strings.Join(needs, " or ")}
	}
	return Predicate{operator, operand}, nil
}

// Holds applies the predicate to a fact. Where Python would raise an exception, it
// returns an error, which never quotes the fact.
func (p Predicate) Holds(fact any) (bool, error) {
	value, err := valueOf(fact)
	if err != nil {
		return false, err
	}
	return holds(value, p.operator, p.operand)
}

// Permits reports whether a rule with an action lets through what it matches.
func Permits(action string) bool { return action == "allow" || action == "audit" }
