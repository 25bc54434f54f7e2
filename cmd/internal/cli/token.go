package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"sbx/client"
	"sbx/cmd/internal/server"
	"sbx/internal/access"
	"sbx/internal/dashboard"
	"sbx/internal/input"
)

func (a *app) tokenCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "token (worker | user | usage | list | revoke)",
		Short: "Issue, list and revoke the tokens of a server",
		Example: `  sbx token worker gpu-1
  sbx token user ada
  sbx token revoke ada`,
		Long: `Issue, list and revoke the tokens of a server. Run it on the server's machine, as its user
and with its data directory. A token is shown once. Several may have the same name, and
are revoked together.`,
		Args: func(command *cobra.Command, _ []string) error {
			return input.WithHint(errors.New("say which kind of token, or list or revoke"), "usage: "+command.UseLine())
		},
		Run: func(*cobra.Command, []string) {}, // so that Args is asked
	}
	command.AddCommand(
		a.issueCommand(access.Worker, "worker [NAME]", "Print a token for sbx worker --join", "gpu-1", 0),
		a.issueCommand(access.User, "user NAME", "Print a token for --token and the HTTP API", "ada", 1),
		a.issueCommand(access.Usage, "usage [NAME]", "Print a NATS URL with a credential that can only publish and listen on usage.*", "billing", 0),
		a.listTokensCommand(),
		&cobra.Command{
			Use: "revoke NAME", Short: "Revoke every token that has a name, and cut off its workers", Args: arguments(1, 1),
			Example: `  sbx token revoke ada`,
			RunE: a.asClient(func(ctx context.Context, c *client.Client, args []string) error {
				n, err := c.RevokeTokens(ctx, args[0])
				if err == nil {
					say("revoked %s named %s", plural(n, "token"), args[0])
				}
				return err
			}),
		})
	return command
}

func (a *app) issueCommand(role access.Role, use, short, example string, leastArguments int) *cobra.Command {
	var link bool
	command := &cobra.Command{
		Use: use, Short: short, Example: "  sbx token " + string(role) + " " + example, Args: arguments(leastArguments, 1),
		RunE: a.asClient(func(ctx context.Context, c *client.Client, args []string) error {
			name := cmp.Or(append(args, string(role))...)
			token, addresses, err := c.IssueToken(ctx, string(role), name)
			if err != nil {
				return err
			}
			if link {
				token = dashboard.Link(addresses[0], token)
			}
			if _, err := fmt.Println(token); err != nil {
				return err
			}
			say("a %s token named %s, for %s", role, name, commas(addresses))
			first, err := url.Parse(addresses[0])
			if err != nil {
				return err
			}
			if access.Loopback(first.Hostname()) {
				say("it works only on this machine; for others, start the server with --listen :PORT")
			}
			if dir, err := a.dataDirectory(); err == nil && role == access.Usage && first.Scheme == "tls" {
				say("unless the server has a certificate of your own, its clients must trust %s", filepath.Join(dir, server.AuthorityFile))
			}
			return nil
		}),
	}
	if role == access.User {
		command.Flags().BoolVar(&link, "link", false, "print it as a link that signs in to the dashboard")
	}
	return command
}

func (a *app) listTokensCommand() *cobra.Command {
	var asJSON bool
	command := &cobra.Command{
		Use: "list", Short: "List the names of the valid tokens", Args: arguments(0, 0),
		Example: `  sbx token list --json`,
		RunE: a.asClient(func(ctx context.Context, c *client.Client, _ []string) error {
			tokens, err := c.Tokens(ctx)
			if err != nil || asJSON {
				return cmp.Or(err, printLines(tokens))
			}
			t := newTable(os.Stdout)
			t.row("NAME", "ROLE", "ISSUED")
			for _, token := range tokens {
				t.row(token.Name, token.Role, clock(token.CreatedAt))
			}
			return t.flush()
		}),
	}
	command.Flags().BoolVar(&asJSON, "json", false, "print one JSON line per token")
	return command
}
