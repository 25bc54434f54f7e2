package main

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// addManual keeps the layout of the repository, so that the links between pages hold.
func (r release) addManual() error {
	tracked, err := run(nil, "git", "ls-files", "-z", "README.md", "docs", "examples", "deploy", ":!*.go", ":!deploy/checkers", ":!deploy/dist")
	for name := range strings.SplitSeq(strings.TrimSuffix(tracked, "\x00"), "\x00") {
		if err == nil {
			err = copyFile(name, filepath.Join(r.work, name), 0o644)
		}
	}
	return err
}

func (r release) addCompletions(own string) error {
	for _, shell := range []string{"bash", "zsh", "fish", "powershell"} {
		script, err := run(nil, own, "completion", shell)
		if err == nil {
			err = write(filepath.Join(r.work, "completions", shell), []byte(script), 0o644)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// addNotices gathers the licences of all that is in the program.
func (r release) addNotices() error {
	listed, err := run(r.env(), "go", "list", "-deps", "-f", "{{with .Module}}{{if not .Main}}{{.Path}} {{.Version}}\t{{.Dir}}{{end}}{{end}}", "./cmd/sbx")
	if err != nil {
		return err
	}
	root, err := run(nil, "go", "env", "GOROOT")
	if err != nil {
		return err
	}
	parts := strings.Split(strings.TrimSpace(listed), "\n")
	parts = append(parts, "Go\t"+strings.TrimSpace(root), "The price table\tinternal/price")
	slices.Sort(parts)
	var text strings.Builder
	text.WriteString("sbx contains the work of others, under these terms.\n")
	for _, part := range slices.Compact(parts) {
		if name, dir, ok := strings.Cut(part, "\t"); ok {
			terms, err := termsIn(dir)
			if err != nil {
				return fmt.Errorf("%s: %w", name, err)
			}
			fmt.Fprintf(&text, "\n==== %s\n\n%s", name, terms)
		}
	}
	return write(filepath.Join(r.work, "NOTICES"), []byte(text.String()), 0o644)
}

func termsIn(dir string) (terms []byte, _ error) {
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		name := strings.ToUpper(entry.Name())
		if err == nil && !entry.IsDir() && (strings.Contains(name, "LICEN") || strings.HasPrefix(name, "NOTICE") || name == "COPYING") {
			var content []byte
			content, err = os.ReadFile(filepath.Join(dir, entry.Name()))
			terms = append(terms, content...)
		}
	}
	if err == nil && len(terms) == 0 {
		err = fmt.Errorf("%s has no licence", dir)
	}
	return terms, err
}
