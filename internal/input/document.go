package input

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"strings"
)

// Format returns a file's extension in lower case, ignoring a final ".gz".
func Format(name string) string {
	return filepath.Ext(strings.TrimSuffix(strings.ToLower(name), ".gz"))
}

// ReadText returns all of r as UTF-8 with "\n" line ends, however it was saved.
// Errors call the file what, such as "batch file".
func ReadText(what, name string, r io.Reader) ([]byte, error) {
	text, err := io.ReadAll(io.LimitReader(decode(name, r), maxBytes+1))
	if err == nil && len(text) > maxBytes {
		err = tooLarge(name, fmt.Sprintf("%d MiB", maxBytes>>20))
	}
	if err != nil {
		return nil, WithPrefix("cannot read "+what, err)
	}
	return text, nil
}

// Parse reads one YAML or JSON document. An empty file gives a Null. Errors call
// the file what, such as "batch file".
func Parse(what, name string, r io.Reader) (*Value, error) {
	text, err := ReadText(what, name, r)
	if err != nil {
		return nil, err
	}
	// JSON is nearly YAML, but YAML parsers refuse some of its escapes and tabs.
	if start := bytes.TrimSpace(text); len(start) > 0 {
		if named := Format(name) == ".json"; named || start[0] == '{' {
			v, err := parseJSON(name, bufio.NewReader(bytes.NewReader(text)))
			if err == nil || named && strings.ContainsRune("{[/", rune(start[0])) {
				return v, WithPrefix("JSON parse error", err)
			}
		}
	}
	v, err := parseYAML(name, text)
	return v, WithPrefix("YAML parse error", err)
}

// ReadList returns the list under key in a file of settings that has no other key.
func ReadList(what, path, key string) (*Value, error) {
	f, err := Open(what, path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = f.Close() }()
	root, err := Parse(what, path, f)
	if err != nil {
		return nil, err
	}
	if root.Kind == Null {
		return nil, &Error{File: path, Msg: "the " + what + " is empty", Hint: "list its entries under `" + key + ":`"}
	}
	if _, err := root.Fields(key); err != nil {
		return nil, err
	}
	if err := cmp.Or(root.CheckSettingsSize(), root.Require(key)); err != nil {
		return nil, err
	}
	_, err = root.Get(key).Elements()
	return root.Get(key), err
}

// WithPrefix sets the Prefix of an *Error that has none. Nil stays nil.
func WithPrefix(prefix string, err error) error {
	var e *Error
	if errors.As(err, &e) && e.Prefix == "" {
		e.Prefix = prefix
	}
	return err
}

func tooLarge(name, limit string) error {
	return &Error{File: name, Msg: "is larger than the limit of " + limit, Hint: "put many jobs in a .jsonl file or a data set, and large files in `upload`"}
}
