package guest

import (
	"context"
	"io"
	"net"
	"net/netip"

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

// Put implements tiers.Lasting.
func (b *Sandbox) Put(ctx context.Context, to tiers.Place, archive io.Reader, room int64) error {
	return b.client.upload(ctx, request{Op: opPut, Path: text(to.Path), User: text(to.User), Name: text(to.Name), Room: room}, archive)
}

// Dial implements tiers.Lasting.
func (b *Sandbox) Dial(ctx context.Context, port uint16) (net.Conn, error) {
	if !b.ownKernel() {
		return b.config.Runtime.Dial(ctx, port)
	}
	address := netip.AddrPortFrom(netip.AddrFrom4([4]byte{127, 0, 0, 1}), port)
	stream, _, err := b.client.ask(ctx, request{Op: opDial, Address: address})
	if err != nil {
		return nil, err
	}
	return newConn(stream, net.TCPAddrFromAddrPort(address)), nil
}
