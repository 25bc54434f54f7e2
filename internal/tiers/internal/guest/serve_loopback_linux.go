package guest

import (
	"io"
	"net"
	"sync"

	"github.com/libp2p/go-yamux/v5"

	"sbx/internal/tiers"
)

const largestPacket = 1 << 16

func (s *server) listen(stream *yamux.Stream, loopback tiers.Loopback, r request) error {
	listener, err := loopback.Listen(r.Address)
	if err != nil {
		return err
	}
	defer listener.Close()
	id, release := s.hold(listener)
	defer release()
	err = send(stream, reply{ID: id, Address: listener.Addr().(*net.TCPAddr).AddrPort()})
	for err == nil {
		if _, err = io.ReadFull(stream, make([]byte, 1)); err == nil {
			listener.Finish()
		}
	}
	return nil
}

func accept(stream *yamux.Stream, held any) error {
	listener, ok := held.(tiers.Listener)
	if !ok {
		return net.ErrClosed
	}
	conn, err := listener.Accept()
	if err != nil {
		return err
	}
	return carry(stream, conn)
}

// carry replies, and then makes the stream a connection's.
func carry(stream *yamux.Stream, conn net.Conn) error {
	defer conn.Close() //nolint:errcheck // the job is told by the kernel
	if err := send(stream, reply{}); err != nil {
		return err
	}
	relay(conn.(*net.TCPConn), stream)
	return nil
}

// relay carries a connection until both ways have ended, and passes on how they did.
func relay(conn *net.TCPConn, stream *yamux.Stream) {
	var inward sync.WaitGroup
	defer inward.Wait()
	inward.Go(func() {
		out := &destination{Writer: conn}
		if _, err := io.Copy(out, stream); err == nil {
			_ = conn.CloseWrite()
			return
		} else if out.failed { // what the job sent before it hung up is still due
			return
		}
		_, _ = conn.SetLinger(0), conn.Close()
	})
	_, err := io.Copy(stream, struct{ io.Reader }{conn})
	if _ = stream.CloseWrite(); err != nil {
		_ = stream.Reset()
	}
}

func relayPackets(stream *yamux.Stream, loopback tiers.PrivateLoopback, r request) error {
	conn, err := loopback.ListenPacket(r.Address)
	if err != nil {
		return err
	}
	if err := send(stream, reply{}); err != nil {
		return conn.Close()
	}
	go func() {
		defer conn.Close() //nolint:errcheck // which ends the loop below
		for {
			var packet reply
			if receive(stream, largestReply, &packet) != nil {
				return
			}
			_, _ = conn.WriteTo(packet.Data, net.UDPAddrFromAddrPort(packet.Address)) // packets may get lost
		}
	}()
	for buffer := make([]byte, largestPacket); ; {
		n, from, err := conn.ReadFrom(buffer)
		if err != nil || send(stream, reply{Data: buffer[:n], Address: from.(*net.UDPAddr).AddrPort()}) != nil {
			return nil
		}
	}
}
