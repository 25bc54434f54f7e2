package guest

import (
	"context"
	"io"
	"net"
	"net/netip"
	"time"

	"sbx/internal/tiers"
)

// Exec implements tiers.Lasting.
func (b *Sandbox) Exec(ctx context.Context, e tiers.Exec) (tiers.Tree, error) {
	return b.start(ctx, e.Command, request{Apart: true, Path: text(e.Dir), User: text(e.User), UsersHome: e.UsersHome, Window: e.Terminal})
}

func (p *process) Measure() (tiers.TreeUsage, error) {
	answer, err := p.sandbox.client.call(context.Background(), request{Op: opMeasure, ID: p.tree})
	return answer.Measure, err
}

func (p *process) Resize(size tiers.Window) {
	_, _ = p.sandbox.client.call(context.Background(), request{Op: opResize, ID: p.tree, Window: &size}) // Wait tells of a lost agent
}

func (p *process) End() error {
	ctx, cancel := context.WithTimeoutCause(context.Background(), 3*killGrace, errSilent)
	defer cancel()
	_, err := p.sandbox.client.call(ctx, request{Op: opEnd, ID: p.tree})
	if err != nil { // its processes must not run on
		p.sandbox.force()
	}
	return err
}

// Get implements tiers.Lasting.
func (b *Sandbox) Get(ctx context.Context, from tiers.Place, archive io.Writer) error {
	return b.client.download(ctx, request{Op: opGet, Path: text(from.Path), User: text(from.User)}, archive)
}

// download is call for a request that is answered with data.
func (c *client) download(ctx context.Context, r request, to io.Writer) error {
	stream, answer, err := c.ask(ctx, r)
	if err != nil {
		return err
	}
	defer hangUp(stream)
	for ; err == nil && answer.Follows > 0; answer, err = await(ctx, stream) {
		out := &lenient{Writer: to}
		err = during(ctx, stream, func() error {
			_, err := io.CopyN(out, impatient{stream}, answer.Follows)
			return err
		})
		if out.failed {
			return err
		} else if err != nil {
			return lost(ctx, err)
		}
	}
	return err
}

// Put implements tiers.Lasting.
func (b *Sandbox) Put(ctx context.Context, to tiers.Place, archive io.Reader, room int64) error {
	return b.client.upload(ctx, request{Op: opPut, Path: text(to.Path), User: text(to.User), Name: text(to.Name), Room: room}, archive)
}

// Disk implements tiers.Lasting.
func (b *Sandbox) Disk() (int64, error) {
	if b.config.Describe == nil {
		return b.config.Disk()
	}
	start := time.Now()
	answer, err := b.client.call(context.Background(), request{Op: opDisk})
	b.mu.Lock()
	defer b.mu.Unlock()
	if err == nil && !start.Before(b.freshest) {
		b.inside.Disk, b.freshest = answer.Usage.Disk, start
	}
	return answer.Usage.Disk, err
}

// Dial implements tiers.Lasting.
func (b *Sandbox) Dial(ctx context.Context, port uint16) (net.Conn, error) {
	if b.config.Combine == nil {
		return b.config.Dial(ctx, port)
	}
	address := netip.AddrPortFrom(netip.AddrFrom4([4]byte{127, 0, 0, 1}), port)
	stream, _, err := b.client.ask(ctx, request{Op: opDial, Address: address})
	if err != nil {
		return nil, err
	}
	return newConn(stream, net.TCPAddrFromAddrPort(address)), nil
}
