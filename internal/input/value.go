package input

import (
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// Bounds on one document or one row.
const (
	maxBytes  = 64 << 20
	maxValues = 2_000_000
	maxDepth  = 200
)

const hardSpaceHint = "there is a non-breaking space here, as web pages leave them; type a plain space instead"

// Kind is the type of a Value.
type Kind uint8

// The kinds of value.
const (
	Null Kind = iota
	Bool
	Number
	String
	List
	Map
)

// Value is a node of a parsed document or row. Aliases are expanded, and the
// keys of a Map are distinct.
type Value struct {
	Kind  Kind
	Key   string   // the key under which a Map holds it, or its index in a List
	Text  string   // a scalar as it was written, without quotes and escapes
	Items []*Value // the elements of a List or the entries of a Map, in order
	File  string
	Line  int // for an entry of a Map, the line of its key

	parent *Value
}

// add appends an element or an entry.
func (v *Value) add(key string, item *Value) {
	if v.Kind == List {
		key = strconv.Itoa(len(v.Items))
	}
	item.Key, item.parent = key, v
	v.Items = append(v.Items, item)
}

// distinct fails if a Map holds a key twice.
func (v *Value) distinct() error {
	lines := make(map[string]int, len(v.Items))
	for _, item := range v.Items {
		if line, ok := lines[item.Key]; ok {
			return item.Errorf("keep one of the two", "duplicate key, first given on line %d", line)
		}
		lines[item.Key] = item.Line
	}
	return nil
}

// Path returns the dotted keys that lead to v, such as "rules.0.name".
func (v *Value) Path() string {
	const longest = 256
	key := v.Key
	if len(key) > longest {
		key = Quote(key)
	}
	switch {
	case v.parent == nil:
		return ""
	case v.parent.parent == nil:
		return key
	}
	return v.parent.Path() + "." + key
}

// Errorf returns an *Error at v's place whose message starts with v's path.
func (v *Value) Errorf(hint, format string, args ...any) error {
	return &Error{File: v.File, Line: v.Line, Msg: v.about(fmt.Sprintf(format, args...)), Hint: hint}
}

// Wrap returns err at v's place and path, keeping its hint. Nil stays nil.
func (v *Value) Wrap(err error) error {
	if err == nil {
		return nil
	}
	return &Error{File: v.File, Line: v.Line, Msg: v.Path(), Err: err}
}

func (v *Value) about(msg string) string {
	if path := v.Path(); path != "" {
		return path + ": " + msg
	}
	return msg
}

// Describe says what v is, for a message that ends in "got ...".
func (v *Value) Describe() string {
	switch v.Kind {
	case Null:
		return "no value"
	case List:
		return "a list"
	case Map:
		return "a mapping"
	case String:
		return Quote(v.Text)
	default:
		return v.Text
	}
}

// Get returns the entry of a Map, or nil if v is no Map or has no such key.
func (v *Value) Get(key string) *Value {
	if v.Kind != Map {
		return nil
	}
	for _, item := range v.Items {
		if item.Key == key {
			return item
		}
	}
	return nil
}

// Entries returns the entries of a Map, whatever their keys.
func (v *Value) Entries() ([]*Value, error) {
	if v.Kind != Map {
		return nil, v.Errorf("write one `key: value` a line, with a space after the colon, indented under its section", "must be a mapping, got %s", v.Describe())
	}
	return v.Items, nil
}

// Fields returns the entries of a Map whose keys are all known. For any other
// key, the error names the nearest known one.
func (v *Value) Fields(known ...string) ([]*Value, error) {
	entries, err := v.Entries()
	for _, entry := range entries {
		if !slices.Contains(known, entry.Key) {
			hint := "the keys here are " + strings.Join(known, ", ")
			if strings.Contains(entry.Key, "\u00a0") {
				hint = hardSpaceHint
			}
			return nil, entry.Errorf(hint, "unknown key; the nearest known key is %s", Nearest(entry.Key, known))
		}
	}
	return entries, err
}

// Require fails unless the Map v has a value for each of the keys.
func (v *Value) Require(keys ...string) error {
	for _, key := range keys {
		if entry := v.Get(key); entry == nil || entry.Kind == Null {
			missing := &Value{Key: key, File: v.File, Line: v.Line, parent: v}
			return missing.Errorf("add `"+key+": ...`", "is required")
		}
	}
	return nil
}

// Elements returns the elements of a List.
func (v *Value) Elements() ([]*Value, error) {
	if v.Kind != List {
		return nil, v.Errorf("write a list as [a, b], and an empty one as []", "must be a list, got %s", v.Describe())
	}
	return v.Items, nil
}

// Each converts every element of a List. The result is not nil on success.
func Each[T any](v *Value, convert func(*Value) (T, error)) ([]T, error) {
	elements, err := v.Elements()
	if err != nil {
		return nil, err
	}
	all := make([]T, len(elements))
	for i, element := range elements {
		if all[i], err = convert(element); err != nil {
			return nil, err
		}
	}
	return all, nil
}

// Data returns v as nil, bool, string, json.Number, []any or map[string]any.
// A number keeps its spelling; one that JSON cannot spell, such as 007, becomes
// a string.
func (v *Value) Data() any {
	switch v.Kind {
	case Null:
		return nil
	case Bool:
		return strings.EqualFold(v.Text, "true")
	case Number:
		if json.Valid([]byte(v.Text)) {
			return json.Number(v.Text)
		}
	case List:
		list := make([]any, len(v.Items))
		for i, item := range v.Items {
			list[i] = item.Data()
		}
		return list
	case Map:
		m := make(map[string]any, len(v.Items))
		for _, item := range v.Items {
			m[item.Key] = item.Data()
		}
		return m
	}
	return v.Text
}
