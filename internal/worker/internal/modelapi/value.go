package modelapi

import (
	"fmt"
	"strconv"
	"strings"
	"unicode"

	"github.com/tidwall/gjson"
)

// These keep the work of reading a request in proportion to its size. They hold
// only where a request is looked into, so not in schemas or a tool's arguments.
const (
	maxKeys    = 128
	maxDepth   = 16
	maxObjects = 250_000
)

// A value is a part of a request. Null reads as absent, and a value of the wrong
// type is an error: servers differ in what they make of "5" or "true".
type value struct {
	gjson.Result
	p     *parser
	path  string // keys and indices, with dots between
	depth int
}

func (v value) given() bool { return v.Type != gjson.Null && v.p.err == nil }

func (v value) fail(format string, args ...any) {
	if v.p.err == nil {
		where := v.path
		if where == "" {
			where = "the request"
		}
		v.p.err = fmt.Errorf("%s %s", where, fmt.Sprintf(format, args...))
	}
}

// unbounded reports v, if it is given, as something that the size does not bound.
func (v value) unbounded() {
	if v.given() && v.p.Unbounded == "" {
		v.p.Unbounded = v.path
	}
}

// unboundedAs is unbounded with a word on what v is.
func (v value) unboundedAs(what string) {
	if v.given() && v.p.Unbounded == "" {
		v.p.Unbounded = fmt.Sprintf("%s (%s)", v.path, printable(what))
	}
}

// printable makes a job's text short, and safe in a message or a log.
func printable(s string) string {
	quoted := fmt.Sprintf("%+.64q", s)
	return quoted[1 : len(quoted)-1]
}

func (v value) text() string {
	if v.given() && v.Type != gjson.String {
		v.fail("must be a string")
	}
	return v.Str
}

func (v value) flag() bool {
	if v.given() && !v.IsBool() {
		v.fail("must be true or false")
	}
	return v.Type == gjson.True
}

// count returns zero if v is absent. A zero that is given is refused, since to
// some servers it means no limit.
func (v value) count(most int64) int64 {
	if !v.given() {
		return 0
	}
	n, err := strconv.ParseInt(v.Raw, 10, 64)
	if err != nil || n < 1 || n > most {
		v.fail("must be a whole number from 1 to %d", most)
		return 0
	}
	return n
}

func (v value) child(key string, r gjson.Result) value {
	if v.path != "" {
		key = v.path + "." + key
	}
	return value{r, v.p, key, v.depth + 1}
}

// each visits the items of a list. Anything else stands for a list of one, as it
// does to Gemini.
func (v value) each(visit func(value)) {
	if !v.given() {
		return
	}
	if !v.IsArray() {
		visit(v)
		return
	}
	i := 0
	v.ForEach(func(_, item gjson.Result) bool {
		visit(v.child(strconv.Itoa(i), item))
		i++
		return v.p.err == nil
	})
}

func (v value) objects(visit func(object)) {
	v.each(func(item value) { visit(item.object()) })
}

// content visits the parts of what is plain text or a list of parts.
func (v value) content(visit func(object)) {
	v.each(func(item value) {
		if item.Type != gjson.String {
			visit(item.object())
		}
	})
}

// An object has no two keys that any server could take for the same.
type object struct {
	value
	members []member
}

type member struct {
	key, value gjson.Result
	folded     string
	read       bool
}

// object returns one with no members if v is absent.
func (v value) object() object {
	o := object{value: v}
	switch {
	case !v.given():
	case !v.IsObject():
		v.fail("must be an object")
	case v.depth > maxDepth:
		v.fail("is nested too deeply")
	case v.p.objects == maxObjects:
		v.fail("is one part too many for a request")
	default:
		v.p.objects++
		v.ForEach(func(key, item gjson.Result) bool {
			folded := fold(key.Str)
			if o.find(folded) != nil {
				v.fail("has the key %.64q twice, in one spelling or another", key.Str)
			} else if len(o.members) == maxKeys {
				v.fail("has too many keys")
			}
			o.members = append(o.members, member{key: key, value: item, folded: folded})
			return v.p.err == nil
		})
	}
	return o
}

func (o object) find(folded string) *member {
	for i := range o.members {
		if o.members[i].folded == folded {
			return &o.members[i]
		}
	}
	return nil
}

// get returns a member. Another spelling of name is an error, but for the snake
// case that Gemini takes as well.
func (o object) get(name string) value {
	m := o.find(fold(name))
	if m == nil {
		return o.child(name, gjson.Result{})
	}
	m.read = true
	spelling := m.key.Raw[1 : len(m.key.Raw)-1]
	if spelling != name && (o.p.api != Gemini || spelling != snake(name)) {
		o.fail("has the key %.64q: write it as %q", spelling, name)
		return o.child(name, gjson.Result{})
	}
	return o.child(spelling, m.value)
}

// rest reports as unbounded each member that was not read and is not among the
// words of harmless. Providers keep adding fields that cost money.
func (o object) rest(harmless string) {
	for _, m := range o.members {
		if !m.read && !oneOf(m.key.Str, harmless) && (o.p.api != Gemini || !oneOf(m.key.Str, snake(harmless))) {
			o.child(printable(m.key.Str), m.value).unbounded()
		}
	}
}

// fold drops case and punctuation. Servers in Go match keys in any case, and take
// the long s and the Kelvin sign for s and k.
func fold(key string) string {
	return strings.Map(func(c rune) rune {
		if !unicode.IsLetter(c) && !unicode.IsDigit(c) {
			return -1
		}
		return unicode.ToLower(unicode.ToUpper(c))
	}, key)
}

func snake(camel string) string {
	var b strings.Builder
	for _, c := range camel {
		if unicode.IsUpper(c) {
			b.WriteByte('_')
		}
		b.WriteRune(unicode.ToLower(c))
	}
	return b.String()
}
