package batchfile

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"math/big"
	"strconv"
	"strings"
	"text/template"
	"time"

	"sbx/internal/input"
	"sbx/internal/wire"
)

// The functions that instrument adds to a template.
const (
	textFunc = "_text"
	stepFunc = "_step"
)

// Bounds on what the templates of one job may do, besides wire.MaxJobBytes.
const (
	maxSteps      = 1_000_000
	maxBuiltBytes = 2 * wire.MaxJobBytes
	// maxLoopTime stops loops whose rounds are few but costly, as when each sorts a large mapping.
	maxLoopTime = 20 * time.Second
	// maxDigits bounds a whole number, which takes quadratic time to read.
	maxDigits = 4300
)

// expansion is the state of one job's templates as they run: the writer of their
// output, and the functions that they may call. It replaces the library's own
// functions where those would print a list, or could grow a text without bound.
type expansion struct {
	out      strings.Builder
	written  int // bytes of output
	built    int // bytes that functions returned
	steps    int
	deadline time.Time
}

func (e *expansion) funcs() template.FuncMap {
	return template.FuncMap{
		textFunc: text, stepFunc: e.step,
		"join": e.join, "json": e.json, "index": index, "printf": e.printf,
		"print": e.printer(fmt.Sprint, 1), "println": e.printer(fmt.Sprintln, 1),
		"html": e.printer(template.HTMLEscaper, 5), "js": e.printer(template.JSEscaper, 6), "urlquery": e.printer(template.URLQueryEscaper, 3),
	}
}

func (e *expansion) Write(p []byte) (int, error) {
	if e.written += len(p); e.written > wire.MaxJobBytes {
		return 0, errJobTooLarge()
	}
	return e.out.Write(p)
}

// build accounts for n bytes that a function is about to return.
func (e *expansion) build(n int) error {
	if e.built += n; e.built > maxBuiltBytes {
		return errJobTooLarge()
	}
	return nil
}

const loopHint = "do that work in the job itself"

func (e *expansion) step() (string, error) {
	if e.steps++; e.steps > maxSteps {
		return "", &input.Error{Msg: fmt.Sprintf("the template loops more than %d times", maxSteps), Hint: loopHint}
	}
	if time.Until(e.deadline) < 0 {
		return "", &input.Error{Msg: fmt.Sprintf("the template loops for more than %v", maxLoopTime), Hint: loopHint}
	}
	return "", nil
}

// text returns a scalar as it was written. Errors call the value what.
func text(what string, value any) (string, error) {
	kind, hint := "", "print it as {{json .name}}"
	switch v := value.(type) {
	case string:
		return v, nil
	case nil:
		kind, hint = "null", `fill it in, or give a fallback, as in {{or .name ""}}`
	case []any:
		kind, hint = "a list", hint+`, or as {{join .name " "}}`
	case fields:
		kind, hint = "a mapping", hint+", or name one of its fields, as in {{.name.field}}"
	default:
		return fmt.Sprint(v), nil
	}
	return "", &input.Error{Msg: what + " is " + kind + ", not text", Hint: hint}
}

// join takes its list and its separator in either order, so that it also works
// at the end of a pipeline.
func (e *expansion) join(list, separator any) (string, error) {
	if _, swapped := separator.([]any); swapped {
		list, separator = separator, list
	}
	elements, isList := list.([]any)
	between, isText := separator.(string)
	if !isList || !isText {
		return "", &input.Error{Msg: "join needs a list and a separator", Hint: `write {{join .name ", "}}; a cell of a table is text, never a list`}
	}
	texts := make([]string, len(elements))
	for i, element := range elements {
		var err error
		if texts[i], err = text("an element given to join", element); err != nil {
			return "", err
		}
		if err := e.build(len(texts[i]) + len(between) + 1); err != nil {
			return "", err
		}
	}
	return strings.Join(texts, between), nil
}

func (e *expansion) json(value any) (string, error) {
	least := leastJSON(value)
	if err := e.build(least); err != nil {
		return "", err
	}
	var b bytes.Buffer
	encoder := json.NewEncoder(&b)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		return "", err
	}
	return strings.TrimSuffix(b.String(), "\n"), e.build(b.Len() - least)
}

// leastJSON returns a lower bound on the size of a value as JSON. Through aliases,
// that can be far more than the value takes in memory.
func leastJSON(value any) (size int) {
	switch v := value.(type) {
	case string:
		return input.TextSize(v)
	case json.Number:
		return len(v)
	case []any:
		for _, element := range v {
			size += leastJSON(element)
		}
	case fields:
		for name, member := range v {
			size += input.TextSize(name) + leastJSON(member)
		}
	}
	return size
}

// index is the library's, except that a missing field is an error.
func index(value any, keys ...any) (any, error) {
	for _, key := range keys {
		name := fmt.Sprint(key)
		switch v := value.(type) {
		case fields:
			var ok bool
			if value, ok = v[name]; !ok {
				return nil, noField(name, v)
			}
		case []any:
			i, err := strconv.Atoi(name)
			if err != nil || i < 0 || i >= len(v) {
				return nil, &input.Error{Msg: fmt.Sprintf("a list of %d has no element %s", len(v), input.Quote(name)), Hint: "elements are numbered from 0"}
			}
			value = v[i]
		default:
			return nil, &input.Error{Msg: "index needs a list or a mapping", Hint: `write {{index . "the-name"}} or {{index .list 0}}`}
		}
	}
	return value, nil
}

// printer restricts one of the library's printing functions to scalars. The
// function makes at most growth bytes of each one.
func (e *expansion) printer(format func(...any) string, growth int) func(...any) (string, error) {
	return func(args ...any) (string, error) {
		for _, arg := range args {
			s, err := text("a value to print", arg)
			if err = cmp.Or(err, e.build(growth*len(s))); err != nil {
				return "", err
			}
		}
		return format(args...), nil
	}
}

func (e *expansion) printf(format string, args ...any) (string, error) {
	var failure error
	operands := make([]any, len(args))
	for i, arg := range args {
		s, err := text("a value to print", arg)
		if err != nil {
			return "", err
		}
		operands[i] = operand{text: s, run: e, failure: &failure}
	}
	out := fmt.Sprintf(format, operands...)
	return out, cmp.Or(failure, e.build(len(format)))
}

// operand lets printf's verbs for numbers read a number from its text.
type operand struct {
	text    string
	run     *expansion
	failure *error
}

func (o operand) Format(w fmt.State, verb rune) {
	if *o.failure != nil {
		return
	}
	var value any
	var ok bool
	switch verb {
	case 's', 'q', 'v':
		value, ok = o.text, true
	case 'd', 'x', 'X', 'o', 'b':
		if len(o.text) <= maxDigits {
			value, ok = new(big.Int).SetString(o.text, 10)
		}
	case 'f', 'e', 'g':
		value, ok = input.ParseFloat(o.text)
	}
	if !ok {
		*o.failure = &input.Error{Msg: fmt.Sprintf("printf cannot print %s with %%%c", input.Quote(o.text), verb), Hint: "use %s for text, %d for whole numbers and %f for others"}
		return
	}
	n, err := fmt.Fprintf(w, fmt.FormatString(w, verb), value)
	*o.failure = cmp.Or(err, o.run.build(n))
}
