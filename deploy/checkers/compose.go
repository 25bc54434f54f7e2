package main

import (
	"context"

	"github.com/compose-spec/compose-go/v2/cli"
)

// checkCompose does what `docker compose config` does: schema, variables and references.
func checkCompose(path string) error {
	options, err := cli.NewProjectOptions([]string{path})
	if err != nil {
		return err
	}
	_, err = options.LoadProject(context.Background())
	return err
}
