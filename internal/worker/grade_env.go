package worker

import (
	"fmt"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
)

// keptFolders are those that a grader gets as the job left them.
type keptFolders []string

// hold reports whether a path in the grader's sandbox lies in one. A relative path does.
func (k keptFolders) hold(p string) bool {
	return !filepath.IsAbs(p) && !path.IsAbs(p) || slices.ContainsFunc(k, func(folder string) bool {
		return strings.HasPrefix(path.Clean(p)+"/", folder+"/")
	})
}

// areNamedIn reports whether a text, such as "--require /app/hook.js", has an absolute path in one.
func (k keptFolders) areNamedIn(text string) bool {
	words := strings.FieldsFunc(text, func(r rune) bool { return strings.ContainsRune(" \t,=\"'", r) })
	return slices.ContainsFunc(words, func(word string) bool {
		return path.IsAbs(word) && !strings.HasPrefix(word, "//") && k.hold(word) // the second is the rest of a URL
	})
}

// strip takes out of some variables all that leads to where a job could have put a
// program or a library, and says what. It spares those that are given.
func (k keptFolders) strip(env, given map[string]string) (warnings []string) {
	for _, name := range slices.Sorted(maps.Keys(env)) {
		if _, spared := given[name]; spared {
			continue
		}
		searched := strings.HasSuffix(name, "PATH") || strings.HasSuffix(name, "LIB")
		parts := filepath.SplitList(env[name])
		rest := slices.DeleteFunc(slices.Clone(parts), func(part string) bool {
			unsafe := k.areNamedIn(part) || searched && k.hold(part)
			if unsafe && part != "" {
				warnings = append(warnings, fmt.Sprintf("its %s lacks %.200s, where the job could write; to trust that, set the variable in its env", name, part))
			}
			return unsafe
		})
		switch {
		case len(rest) == len(parts):
		case len(rest) > 0:
			env[name] = strings.Join(rest, string(os.PathListSeparator))
		case name == "PATH": // with none, some programs search the working folder
			env[name] = "/usr/local/bin:/usr/bin:/bin"
		default:
			delete(env, name)
		}
	}
	return warnings
}
