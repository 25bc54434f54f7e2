package predicate

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"sbx/internal/match"
)

// holds applies an operator to two results of valueOf, as Python does. Where that
// would raise an exception, it returns an error.
func holds(fact any, operator string, operand any) (bool, error) {
	switch operator {
	case "eq", "ne":
		return equal(fact, operand) == (operator == "eq"), nil
	case "gt", "lt", "gte", "lte":
		sign, err := order(fact, operand)
		if sign == 0 {
			return strings.HasSuffix(operator, "e"), err
		}
		return (sign > 0) == strings.HasPrefix(operator, "g"), err
	case "in", "not_in":
		found, err := has(operand, fact)
		return found == (operator == "in"), err
	case "contains":
		return has(fact, operand)
	case "matches":
		return match.Search(textOf(operand), textOf(fact))
	}
	return false, fmt.Errorf("there is no operator %q", operator)
}

func equal(a, b any) bool {
	switch a := a.(type) {
	case number:
		b, ok := b.(number)
		return ok && a.exact.Cmp(b.exact) == 0
	case []any:
		b, ok := b.([]any)
		return ok && slices.EqualFunc(a, b, equal)
	case map[string]any:
		b, ok := b.(map[string]any)
		return ok && maps.EqualFunc(a, b, equal)
	}
	return a == b
}

func order(a, b any) (int, error) {
	switch x := a.(type) {
	case number:
		if y, ok := b.(number); ok {
			return x.exact.Cmp(y.exact), nil
		}
	case string:
		if y, ok := b.(string); ok {
			return strings.Compare(x, y), nil
		}
	}
	return 0, fmt.Errorf("%s cannot be compared with %s", kindOf(a), kindOf(b))
}

// has looks for an element in a list, a part in a text, or a key in a mapping.
func has(whole, part any) (bool, error) {
	text, isText := part.(string)
	switch whole := whole.(type) {
	case []any:
		return slices.ContainsFunc(whole, func(element any) bool { return equal(element, part) }), nil
	case string:
		if isText {
			return strings.Contains(whole, text), nil
		}
	case map[string]any:
		if kind := kindOf(part); kind != aList && kind != aMapping {
			_, found := whole[text]
			return found && isText, nil
		}
	}
	return false, fmt.Errorf("%s cannot be looked for in %s", kindOf(part), kindOf(whole))
}
