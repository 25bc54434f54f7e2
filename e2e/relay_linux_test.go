package e2e

import (
	"io"
	"net"
	"sync"
)

// A relay passes connections on to an address, and can be cut like a cable.
type relay struct {
	address string
	cable   *sync.RWMutex
}

func newRelay(w *world, target string) relay { return relayThrough(w, new(sync.RWMutex), target) }

// relayThrough returns a relay that passes nothing, and closes nothing, while cable is locked.
func relayThrough(w *world, cable *sync.RWMutex, target string) relay {
	w.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(w.T, err)
	w.Cleanup(func() { _ = listener.Close() })
	r := relay{listener.Addr().String(), cable}
	go func() {
		for {
			near, err := listener.Accept()
			if err != nil {
				return
			}
			far, err := net.Dial("tcp", target)
			if err != nil {
				_ = near.Close()
				continue
			}
			go r.pass(near, far)
			go r.pass(far, near)
		}
	}()
	return r
}

func (r relay) pass(to, from net.Conn) {
	_, _ = io.Copy(to, held{from, r.cable})
	_, _ = to.Close(), from.Close()
}

type held struct {
	io.Reader
	cable *sync.RWMutex
}

func (h held) Read(p []byte) (int, error) {
	n, err := h.Reader.Read(p)
	h.cable.RLock()
	defer h.cable.RUnlock()
	return n, err
}
