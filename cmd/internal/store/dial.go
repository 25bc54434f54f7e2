package store

import (
	"context"
	"errors"
	"io"
	"net"
	"sync/atomic"
	"time"

	"sbx/cmd/internal/datadir"
)

// Dialer connects a worker to the broker of a data directory, wherever and
// whenever that runs.
type Dialer struct {
	// Elsewhere, if set, reaches it while it is not in this process.
	Elsewhere func(context.Context) (net.Conn, error)
	here      atomic.Pointer[broker]
}

// InProcessConn implements nats.InProcessConnProvider.
func (d *Dialer) InProcessConn() (net.Conn, error) {
	if b := d.here.Load(); b != nil {
		return b.InProcessConn()
	} else if d.Elsewhere == nil {
		return nil, errors.New("the broker is not running")
	}
	return d.Elsewhere(context.Background())
}

// relay connects other processes of the store's owner to the broker.
func relay(listener net.Listener, broker *broker) {
	for {
		outer, err := listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		} else if err != nil { // out of descriptors, for now
			time.Sleep(datadir.LockPoll)
			continue
		}
		inner, err := broker.InProcessConn()
		if err != nil {
			_ = outer.Close()
			continue
		}
		pass := func(to, from net.Conn) {
			_, _ = io.Copy(to, from)
			_, _ = to.Close(), from.Close()
		}
		go pass(inner, outer)
		go pass(outer, inner)
	}
}
