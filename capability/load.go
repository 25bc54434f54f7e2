package capability

import (
	"bytes"
	"io"
	"maps"
	"strings"

	"sbx/internal/input"
)

const (
	fileKind      = "capability file"
	invalidPrefix = "capability validation error"
)

// Load reads and checks a capability file or a policy document, in YAML or JSON.
func Load(path string) (*Capability, error) { return Default().MergeFile(path) }

// Parse is Load for a file's content. Errors call the file name.
func Parse(name string, data []byte) (*Capability, error) {
	return Default().mergeText(name, bytes.NewReader(data))
}

// MergeFile returns a checked copy of c with the keys of a capability file over it.
// Sections merge key by key, and a list replaces the one below it. The file may be
// a policy document, which stands for the keys that it maps to.
func (c *Capability) MergeFile(path string) (*Capability, error) {
	f, err := input.Open(fileKind, path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = f.Close() }()
	return c.mergeText(path, f)
}

func (c *Capability) mergeText(name string, r io.Reader) (*Capability, error) {
	v, err := input.Parse(fileKind, name, r)
	switch {
	case err != nil:
		return nil, err
	case v.Kind == input.Null:
		return c.clone(), nil
	case v.Kind != input.Map:
		return nil, &input.Error{
			Prefix: "capability file must be a YAML mapping, got " + typeName(v), File: name, Line: v.Line,
			Hint: "write one `key: value` a line, such as `sandbox_tier: seccomp`",
		}
	}
	return c.Merge(v)
}

// typeName names a value's type as Python does, which scripts that read the
// messages of aumai-sandbox expect.
func typeName(v *input.Value) string {
	switch v.Kind {
	case input.List:
		return "list"
	case input.Bool:
		return "bool"
	case input.Number:
		if strings.ContainsAny(v.Text, ".eE") {
			return "float"
		}
		return "int"
	default:
		return "str"
	}
}

// Merge is MergeFile for a mapping within another file. Only sbx's own readers have one.
func (c *Capability) Merge(v *input.Value) (*Capability, error) {
	if err := v.CheckSettingsSize(); err != nil {
		return nil, input.WithPrefix(invalidPrefix, err)
	}
	merged, read := c.clone(), (*Capability).read
	if isPolicy(v) {
		read = (*Capability).readPolicy
	}
	if err := read(merged, v); err != nil {
		return nil, input.WithPrefix(invalidPrefix, err)
	}
	if err := merged.Validate(); err != nil {
		return nil, err
	}
	return merged, nil
}

// WithTier returns a copy of c on the tier that the --tier flag states.
func (c *Capability) WithTier(tier Tier) *Capability {
	out := c.clone()
	out.Tier, out.stated["sandbox_tier"] = tier, place{file: "--tier"}
	return out
}

// WithTimeout returns a copy of c with the timeout that a value in another file states.
// Only sbx's own readers have one.
func (c *Capability) WithTimeout(v *input.Value) (*Capability, error) {
	seconds, err := v.Seconds()
	if err != nil {
		return nil, err
	}
	out := c.clone()
	out.Limits.TimeoutSeconds, out.stated["resource_limits.timeout_seconds"] = seconds, place{v.File, v.Line}
	return out, nil
}

// clone returns a copy whose fields may be replaced. It shares c's lists.
func (c *Capability) clone() *Capability {
	out := *c
	out.stated = make(map[string]place, len(c.stated))
	maps.Copy(out.stated, c.stated)
	return &out
}

type place struct {
	file string
	line int
}

// Stated reports whether a file or a flag gave a value for the dotted key, such
// as "resource_limits.max_output_bytes". That does not survive JSON.
func (c *Capability) Stated(dottedKey string) bool {
	_, ok := c.stated[dottedKey]
	return ok
}

// Locate returns err with the file and line that stated the dotted key, keeping
// its hint. It returns err itself if that is nil or the key was not stated.
func (c *Capability) Locate(dottedKey string, err error) error {
	at, ok := c.stated[dottedKey]
	if !ok || err == nil {
		return err
	}
	return &input.Error{File: at.file, Line: at.line, Err: err}
}
