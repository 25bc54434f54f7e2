package cli

import (
	"context"
	"fmt"
	"net"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"sbx/client"
	"sbx/internal/input"
)

func (a *app) forwardCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "forward ID [LOCAL:]PORT...",
		Short: "Lead local ports to servers in a persistent sandbox",
		Long: `Lead ports of this machine's loopback to those of a sandbox, until Ctrl-C. A LOCAL of 0, or an empty
one, picks a free port. Each local address is printed. The sandbox needs the permission listen.` + sandboxHelp,
		Example: `  sbx forward "$id" 8080:80`,
		Args:    arguments(2, 64),
		RunE: a.asClient(func(ctx context.Context, c *client.Client, args []string) error {
			sandbox := c.Sandbox(args[0])
			if err := sandbox.CanForward(ctx); err != nil {
				return err
			}
			group, ctx := errgroup.WithContext(ctx)
			for _, pair := range args[1:] {
				listener, port, err := listenFor(ctx, pair)
				group.Go(func() error {
					if err != nil {
						return err
					}
					return sandbox.Forward(ctx, listener, port, func(err error) { report("warning: ", err.Error(), input.HintOf(err)) })
				})
				if err == nil {
					say("forwarding to port %d of the sandbox from:", port)
					fmt.Println(listener.Addr())
				}
			}
			return group.Wait()
		}),
	}
}

func listenFor(ctx context.Context, pair string) (_ net.Listener, port uint16, _ error) {
	near, far, both := strings.Cut(pair, ":")
	if !both {
		far = near
	} else if near == "" {
		near = "0"
	}
	_, badNear := strconv.ParseUint(near, 10, 16)
	number, badFar := strconv.ParseUint(far, 10, 16)
	if badNear != nil || badFar != nil || number == 0 {
		return nil, 0, exitWith(exitBadInput, input.WithHint(fmt.Errorf("%q is not a port or a pair of ports", pair), "write 8080, or 8080:80 to lead local port 8080 to the sandbox's 80"))
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", net.JoinHostPort("127.0.0.1", near))
	if err != nil {
		return nil, 0, input.WithHint(err, "write :"+far+" for any local port that is free")
	}
	return listener, uint16(number), nil
}
