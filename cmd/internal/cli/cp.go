package cli

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"sbx/client"
	"sbx/internal/input"
	"sbx/internal/spool"
)

func (a *app) cpCommand() *cobra.Command {
	var user string
	command := &cobra.Command{
		Use:   "cp (LOCAL ID:PATH | ID:PATH LOCAL)",
		Short: "Copy a file or folder into or out of a persistent sandbox",
		Long: `Copy a file or folder into or out of a persistent sandbox, as cp -R does. A relative PATH starts
at its working folder. Missing parents are made. A source that ends in /. stands for what is in
that folder, and a LOCAL of - for stdin or stdout. Write ./ before a local name that has a colon.` + sandboxHelp,
		Example: `  sbx cp main.py "$id":
  sbx cp "$id":out/. results`,
		Args: func(command *cobra.Command, args []string) error {
			if err := arguments(2, 2)(command, args); err != nil {
				return err
			}
			from, _ := splitPlace(args[0])
			to, target := splitPlace(args[1])
			if (from == "") == (to == "") {
				return input.WithHint(errors.New("exactly one of the two paths must be in a sandbox"), "write that one as ID:PATH")
			} else if strings.HasPrefix(target+"/", "~/") {
				return input.WithHint(errors.New("no shell has expanded the ~ in the target"), "give the whole path, or ./~ for a folder of that name")
			}
			return nil
		},
		RunE: a.asClient(func(ctx context.Context, c *client.Client, args []string) error {
			if id, path := splitPlace(args[0]); id != "" {
				return copyOut(ctx, c.Sandbox(id).As(user), path, args[1])
			}
			id, path := splitPlace(args[1])
			return copyIn(ctx, c.Sandbox(id).As(user), args[0], path)
		}),
	}
	command.Flags().StringVarP(&user, "user", "u", "", "copy as this `user` of the sandbox, which needs the permission exec_as_root")
	command.Flags().BoolP("recursive", "r", true, "")
	_ = command.Flags().MarkHidden("recursive") // folders always are
	return command
}

// splitPlace returns no id for a local path.
func splitPlace(text string) (id, path string) {
	id, path, found := strings.Cut(text, ":")
	if !found || filepath.VolumeName(text) != "" || strings.ContainsAny(id, `/\`) {
		return "", text
	} else if path == "" {
		path = "."
	}
	return id, path
}

func copyOut(ctx context.Context, sandbox *client.Sandbox, remote, local string) error {
	if local != "-" {
		return sandbox.Download(ctx, remote, local)
	}
	file, err := sandbox.OpenFile(ctx, remote)
	if err != nil {
		return err
	}
	defer file.Close()
	_, err = io.Copy(os.Stdout, file)
	return err
}

func copyIn(ctx context.Context, sandbox *client.Sandbox, local, remote string) error {
	if local != "-" {
		return sandbox.Upload(ctx, local, remote)
	}
	whole, err := spool.New() // a file's size goes ahead of it
	if err != nil {
		return err
	}
	defer whole.Close() //nolint:errcheck // it was sent, or else that failed
	if _, err := io.Copy(whole, os.Stdin); err != nil {
		return err
	}
	return sandbox.WriteFrom(ctx, remote, whole.Section(0, whole.Size), whole.Size)
}
