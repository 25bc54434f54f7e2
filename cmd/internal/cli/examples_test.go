package cli

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/syntax"
)

// invocations returns the arguments of each sbx in a script. What the shell would fill in is 1.
func invocations(t *testing.T, script string) (all [][]string) {
	t.Helper()
	file, err := syntax.NewParser().Parse(strings.NewReader(script), "")
	if err != nil {
		t.Fatalf("%v in:\n%s", err, script)
	}
	syntax.Walk(file, func(node syntax.Node) bool {
		if call, ok := node.(*syntax.CallExpr); ok && len(call.Args) > 0 && filepath.Base(call.Args[0].Lit()) == "sbx" {
			args := []string{}
			for _, word := range call.Args[1:] {
				text, err := expand.Literal(&expand.Config{Env: expand.FuncEnviron(func(string) string { return "1" })}, word)
				if err != nil {
					text = "1"
				}
				args = append(args, text)
			}
			all = append(all, args)
		}
		return true
	})
	return all
}

// parse returns the command that takes such arguments.
func parse(args []string) (string, error) {
	command, rest, err := (&app{}).rootCommand().Find(args)
	if err == nil {
		command.InitDefaultHelpFlag()
		command.InitDefaultVersionFlag()
		err = command.ParseFlags(rest)
	}
	if err == nil {
		err = command.ValidateArgs(command.Flags().Args())
	}
	if err != nil {
		return "", fmt.Errorf("sbx %q: %w", args, err)
	}
	return command.CommandPath(), nil
}

func TestEachCommandHasAnExampleOfItself(t *testing.T) {
	var visit func(*cobra.Command)
	visit = func(command *cobra.Command) {
		shown := false
		for _, args := range invocations(t, command.Example) {
			path, err := parse(args)
			if shown = shown || strings.HasPrefix(path+" ", command.CommandPath()+" "); err != nil {
				t.Error(err)
			}
		}
		if !shown {
			t.Errorf("%s has none", command.CommandPath())
		}
		for _, below := range command.Commands() {
			visit(below)
		}
	}
	visit((&app{}).rootCommand())
}

func TestTheManualUsesOnlyCommandsAndFlagsThatThereAre(t *testing.T) {
	if _, err := parse([]string{"submit", "--no-such-flag", "a"}); err == nil {
		t.Fatal("an unknown flag passes")
	}
	pages, _ := filepath.Glob("../../../docs/*.md")
	found := 0
	for _, page := range append(pages, "../../../README.md", "../../../deploy/README.md") {
		text, err := os.ReadFile(page)
		if err != nil {
			t.Fatal(err)
		}
		for _, block := range regexp.MustCompile("(?s)```sh\n(.*?)```").FindAllSubmatch(text, -1) {
			for _, args := range invocations(t, string(block[1])) {
				found++
				if _, err := parse(args); err != nil {
					t.Errorf("%s: %v", page, err)
				}
			}
		}
	}
	if found < len(pages) {
		t.Errorf("found only %d commands", found)
	}
}
