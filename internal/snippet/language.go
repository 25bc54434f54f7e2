// Package snippet knows the languages that a piece of code may be given in: how
// to run it, and whether it plainly asks for what a capability does not grant.
package snippet

import (
	"cmp"
	"path/filepath"
	"slices"
	"strings"

	"sbx/internal/input"
)

// Language is the canonical name of a snippet's language. Its methods return
// zero values for any name that ParseLanguage does not give.
type Language string

// The languages.
const (
	python     Language = "python"
	javascript Language = "javascript"
	ruby       Language = "ruby"
	bash       Language = "bash"
	sh         Language = "sh"
)

type language struct {
	name       Language
	program    string
	aliases    []string
	extensions []string // the first is the usual one
	scan       func(*scanner)
}

var languages = []language{
	{python, "python3", []string{"python3", "py"}, []string{".py"}, scanPython},
	{javascript, "node", []string{"node", "nodejs", "js"}, []string{".js", ".mjs", ".cjs"}, scanJavaScript},
	{ruby, "ruby", []string{"rb"}, []string{".rb"}, scanRuby},
	{bash, "bash", nil, []string{".bash"}, scanShell},
	{sh, "sh", []string{"shell"}, []string{".sh"}, scanShell},
}

func find(match func(language) bool) (language, bool) {
	if i := slices.IndexFunc(languages, match); i >= 0 {
		return languages[i], true
	}
	return language{}, false
}

func (l Language) details() (language, bool) {
	return find(func(d language) bool { return d.name == l })
}

// ParseLanguage reads a language's name or alias, in any letter case.
func ParseLanguage(name string) (Language, error) {
	lower := strings.ToLower(name)
	if d, ok := find(func(d language) bool { return string(d.name) == lower || slices.Contains(d.aliases, lower) }); ok {
		return d.name, nil
	}
	return "", &input.Error{
		Msg:  "Unsupported language: " + cmp.Or(name, `""`),
		Hint: "use python, javascript, ruby, bash or sh; run anything else as a command",
	}
}

// LanguageOfFile tells a file's language by its extension, in any letter case.
func LanguageOfFile(name string) (Language, bool) {
	extension := strings.ToLower(filepath.Ext(name))
	d, ok := find(func(d language) bool { return slices.Contains(d.extensions, extension) })
	return d.name, ok
}

// Extension returns the ending, with its dot, for a file of code.
func (l Language) Extension() string {
	if d, ok := l.details(); ok {
		return d.extensions[0]
	}
	return ""
}

// Inline returns the command that runs code given as an argument. No code is
// taken for an option.
func (l Language) Inline(code string) []string {
	d, _ := l.details()
	switch l {
	case python:
		return []string{d.program, "-c", code}
	case javascript:
		return []string{d.program, "--eval=" + cmp.Or(code, " ")} // node refuses an empty value
	case ruby:
		return []string{d.program, "-e", code}
	case bash, sh:
		return []string{d.program, "-c", "--", code}
	}
	return nil
}

// FromFile returns the command that runs a file. No path is taken for an option.
func (l Language) FromFile(path string) []string {
	d, ok := l.details()
	if !ok {
		return nil
	}
	if strings.HasPrefix(path, "-") || strings.HasPrefix(path, "+") {
		path = "./" + path
	}
	return []string{d.program, path}
}
