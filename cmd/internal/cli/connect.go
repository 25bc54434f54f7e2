package cli

import (
	"cmp"
	"context"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"sbx/client"
	"sbx/cmd/internal/datadir"
	"sbx/cmd/internal/embedded"
	"sbx/cmd/internal/store"
	"sbx/jobs"
)

const (
	// shortPatience is how long a command that only asks waits for a server.
	shortPatience = 15 * time.Second
	embeddedSync  = store.Sync(time.Second)
)

// findServer returns a client for the server that is named, or that owns the
// data directory. It returns nil if the command must work embedded.
func (a *app) findServer() (c *client.Client, done func(), err error) {
	if a.server != "" || a.token != "" {
		if c, err = client.Connect(a.server, a.token); err != nil {
			return nil, nil, err
		}
		done = c.Close
	} else {
		path, err := a.dataDirectory()
		if err != nil || !datadir.Held(path, datadir.ServerLock) {
			return nil, nil, err
		}
		dir, err := datadir.Open(path)
		if err != nil {
			return nil, nil, unusableDataDir(err)
		}
		c = client.New(dir.Dialer(datadir.ServerAPI))
		done = func() {
			c.Close()
			_ = dir.Close()
		}
	}
	c.Waiting = func(err error) { report("warning: ", err.Error()+"; still trying", "") }
	return c, done, nil
}

// withMember joins the data directory for the length of a call.
func (a *app) withMember(ctx context.Context, sync store.Sync, use func(context.Context, *embedded.Member) error) error {
	dir, err := a.dataDirectory()
	if err != nil {
		return err
	}
	member, ctx, err := embedded.Join(ctx, dir, sync, a.log)
	if err != nil {
		return unusableDataDir(err)
	}
	err = use(ctx, member)
	return cmp.Or(member.Close(), err) // a host's failure is the cause of any other
}

// withClient lends a client to a call that only uses the API.
func (a *app) withClient(ctx context.Context, use func(context.Context, *client.Client) error) error {
	c, done, err := a.findServer()
	if err != nil {
		return err
	} else if c != nil {
		defer done()
		c.Patience = shortPatience
		return use(ctx, c)
	}
	return a.withMember(ctx, embeddedSync, func(ctx context.Context, m *embedded.Member) error {
		suspendAside(m)
		return use(ctx, m.Client)
	})
}

// asClient makes the body of a command that only calls the API.
func (a *app) asClient(use func(ctx context.Context, c *client.Client, args []string) error) func(*cobra.Command, []string) error {
	return func(command *cobra.Command, args []string) error {
		return a.withClient(command.Context(), func(ctx context.Context, c *client.Client) error { return use(ctx, c, args) })
	}
}

// withBatch makes the body of a command whose arguments are BATCH [JOB]. It
// resolves the batch once, since a name may stand for a newer run a moment later.
func (a *app) withBatch(use func(ctx context.Context, c *client.Client, batch *jobs.Batch, job string) error) func(*cobra.Command, []string) error {
	return a.asClient(func(ctx context.Context, c *client.Client, args []string) error {
		batch, err := c.Batch(ctx, args[0])
		if err != nil {
			return err
		}
		return use(ctx, c, batch, strings.Join(args[1:], ""))
	})
}
