package input

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"unicode/utf8"

	"gopkg.in/yaml.v3"

	"sbx/internal/lazy"
)

const (
	// maxYAMLMarks bounds the punctuation and lines of a YAML file, and so the
	// nodes that the library builds before any other bound can apply.
	maxYAMLMarks = 1_000_000
	// maxExpandedBytes bounds a document's text once its aliases are expanded.
	maxExpandedBytes = 256 << 20

	templateHint = `put text that starts with {{ in quotes, as in "{{.name}}"`
)

func parseYAML(name string, text []byte) (*Value, error) {
	marks := 0
	for _, mark := range []string{"\n", "\r", ",", "[", "{", "- ", "? ", "\u0085", "\u2028", "\u2029"} {
		marks += bytes.Count(text, []byte(mark))
	}
	if marks > maxYAMLMarks {
		return nil, tooLarge(name, fmt.Sprintf("%d lines and list items", maxYAMLMarks))
	}
	root := &Value{File: name, Line: 1}
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	for {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return root, nil
		} else if err != nil {
			return nil, syntaxError(name, text, err)
		}
		node := document.Content[0]
		if node.ShortTag() == "!!null" {
			continue
		}
		if root.Kind != Null {
			return nil, &Error{File: name, Line: document.Line, Msg: "a second document starts here", Hint: "remove the --- line, or split the file in two"}
		}
		root.Line = node.Line
		if err := new(expander).fill(root, node, 0); err != nil {
			return nil, err
		}
	}
}

// expander turns YAML nodes into Values, and counts what aliases multiply.
type expander struct{ values, bytes int }

// fill sets the kind and the content of v, which already has its place.
func (e *expander) fill(v *Value, n *yaml.Node, depth int) error {
	if n.Kind == yaml.AliasNode {
		n = n.Alias
	}
	e.values++
	e.bytes += len(n.Value) + len(v.Key)
	switch {
	case depth > maxDepth:
		return &Error{File: v.File, Line: v.Line, Msg: fmt.Sprintf("nested more than %d levels deep", maxDepth), Hint: "flatten it, and check that no alias refers to itself"}
	case e.values > maxValues || e.bytes > maxExpandedBytes:
		return &Error{File: v.File, Line: v.Line, Msg: fmt.Sprintf("aliases expand to more than %d values or %d MiB", maxValues, maxExpandedBytes>>20), Hint: "use fewer aliases; `job` with a data set repeats a job without them"}
	}
	kind, known := yamlKinds[n.ShortTag()]
	switch {
	case !known:
		return v.Errorf("put text that starts with ! in quotes", "the tag %s is not supported", n.Tag)
	case n.Kind == yaml.MappingNode:
		v.Kind = Map
		return e.fillMap(v, n, depth)
	case n.Kind == yaml.SequenceNode:
		v.Kind = List
		for _, element := range n.Content {
			item := &Value{File: v.File, Line: element.Line}
			v.add("", item)
			if err := e.fill(item, element, depth+1); err != nil {
				return err
			}
		}
	case n.Style == 0 && inCurlyQuotes(n.Value):
		return v.Errorf(`type straight quotes (") in their place, or around them if they are part of the text`, "%s is in curly quotes, which YAML keeps as text", Quote(n.Value))
	default:
		v.Kind, v.Text = kind, n.Value
	}
	return nil
}

// inCurlyQuotes reports whether text was quoted in a word processor. As a rule's
// value or a denied name, it would silently match nothing.
func inCurlyQuotes(text string) bool {
	first, size := utf8.DecodeRuneInString(text)
	last, _ := utf8.DecodeLastRuneInString(text[size:])
	return strings.ContainsRune("“„‘", first) && strings.ContainsRune("”“’", last)
}

// yamlKinds gives the kind of a scalar for each tag that is supported.
var yamlKinds = map[string]Kind{
	"!!null": Null, "!!bool": Bool, "!!int": Number, "!!float": Number,
	"!!str": String, "!!timestamp": String, "!!merge": String, "!!seq": String, "!!map": String,
}

func (e *expander) fillMap(v *Value, n *yaml.Node, depth int) error {
	var merged []*Value
	for i := 0; i < len(n.Content); i += 2 {
		key := n.Content[i]
		item := &Value{File: v.File, Line: key.Line}
		if key.Kind == yaml.AliasNode {
			key = key.Alias
		}
		if key.Kind != yaml.ScalarNode {
			return v.Errorf(templateHint, "a key must be text, not a list or a mapping")
		}
		item.Key, item.parent = key.Value, v
		if err := e.fill(item, n.Content[i+1], depth+1); err != nil {
			return err
		}
		switch {
		case key.ShortTag() != "!!merge":
			v.add(key.Value, item)
		case item.Kind == List:
			merged = append(merged, item.Items...)
		default:
			merged = append(merged, item)
		}
	}
	if err := v.distinct(); err != nil {
		return err
	}
	return inherit(v, merged)
}

// inherit applies the merge key "<<": v's own entries win, then earlier sources.
func inherit(v *Value, sources []*Value) error {
	if len(sources) == 0 {
		return nil
	}
	has := map[string]bool{}
	for _, item := range v.Items {
		has[item.Key] = true
	}
	for _, source := range sources {
		entries, err := source.Entries()
		if err != nil {
			return err
		}
		for _, entry := range entries {
			if !has[entry.Key] {
				has[entry.Key] = true
				v.add(entry.Key, entry)
			}
		}
	}
	return nil
}

var (
	yamlMessage       = lazy.Regexp(`(?s)^(?:yaml: )?(?:line (\d+): )?(.*)$`)
	unknownAnchor     = lazy.Regexp(`^unknown anchor '(.*)' referenced`)
	controlChar       = lazy.Regexp(`[\x01-\x08\x0b\x0c\x0e-\x1f\x7f-\x84\x86-\x9f\x{fffe}\x{ffff}]`)
	tabIndent         = lazy.Regexp(`(?m)^ *\t`)
	hardSpaceAsLayout = lazy.Regexp(`(?m)^ *(-|(- +)?\w+:)?\x{a0}`)
	bareTemplate      = lazy.Regexp(`[:,\[-] *\{\{`)
	// The library counts from 0 in these messages, and from 1 in the others.
	countsFromZero = lazy.Regexp(`^did not find expected (key|node content|'-' indicator|',' or|<document start>)`)
)

// syntaxError gives the library's message a line, which it sometimes lacks or
// has wrong, and a hint for the usual causes.
func syntaxError(name string, text []byte, err error) error {
	parts := yamlMessage().FindStringSubmatch(err.Error())
	line, _ := strconv.Atoi(parts[1])
	e := &Error{File: name, Line: max(line, 1), Msg: parts[2], Hint: "check the indentation, brackets and quotes from this line on; text with \": \" or \" #\" in it needs quotes"}
	if countsFromZero().MatchString(e.Msg) {
		e.Line = line + 1
	}
	lineAt := func(offset int) int { return 1 + bytes.Count(text[:max(offset, 0)], []byte("\n")) }
	e.Line = min(e.Line, lineAt(len(bytes.TrimRight(text, "\n"))))

	head := text[:min(len(text), 1<<20)] // searching all of a large file would take seconds
	anchor, control, tab := unknownAnchor().FindStringSubmatch(e.Msg), controlChar().FindIndex(head), tabIndent().FindIndex(head)
	hardSpace := hardSpaceAsLayout().FindIndex(head)
	switch {
	case anchor != nil:
		e.Line, e.Hint = lineAt(bytes.Index(text, []byte("*"+anchor[1]))), "put text that starts with * in quotes"
	case strings.HasPrefix(e.Msg, "control characters") && control != nil:
		e.Line, e.Hint = lineAt(control[0]), `remove the character, or write it as an escape such as "\e" in double quotes`
	case tab != nil && (strings.Contains(e.Msg, "tab character") || lineAt(tab[0]) == e.Line):
		e.Msg, e.Hint = "a tab is used to indent", "indent with spaces; YAML does not allow tabs there"
		if at := lineAt(tab[0]); at > e.Line {
			e.Line = at
		}
	case strings.Contains(e.Msg, "escape"), strings.Contains(e.Msg, "hexdecimal"): // the library's spelling
		e.Hint = `in double quotes a backslash starts an escape; write \\, or use single quotes`
	case strings.Contains(e.Msg, "alphabetic or numeric"):
		e.Hint = `put text that starts with * or & in quotes, as in "*.example.com"`
	case hardSpace != nil:
		e.Line, e.Hint = lineAt(hardSpace[0]), hardSpaceHint
	case bareTemplate().Match(head):
		e.Hint = templateHint
	}
	return e
}
