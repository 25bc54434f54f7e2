package main

import (
	"errors"
	"fmt"
	"os"

	"github.com/moby/buildkit/frontend/dockerfile/instructions"
	"github.com/moby/buildkit/frontend/dockerfile/linter"
	"github.com/moby/buildkit/frontend/dockerfile/parser"
)

// checkDockerfile parses every instruction as BuildKit does, and takes its warnings for errors.
func checkDockerfile(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	parsed, err := parser.Parse(file)
	if err != nil {
		return err
	}
	var errs []error
	for _, warning := range parsed.Warnings {
		errs = append(errs, errors.New(warning.Short))
	}
	stages, _, err := instructions.Parse(parsed.AST, linter.New(&linter.Config{
		Warn: func(rule, _, _, message string, _ []parser.Range) {
			errs = append(errs, fmt.Errorf("%s: %s", rule, message))
		},
	}))
	for i, stage := range stages {
		for _, command := range stage.Commands {
			// BuildKit would take the name for an image's, and pull it.
			if c, ok := command.(*instructions.CopyCommand); ok && c.From != "" {
				if _, found := instructions.HasStage(stages[:i], c.From); !found {
					errs = append(errs, fmt.Errorf("no earlier stage is named %s", c.From))
				}
			}
		}
	}
	return errors.Join(append(errs, err)...)
}
