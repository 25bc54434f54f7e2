package client

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"sync"
)

// Forward carries each connection that a listener accepts to a port of the sandbox's
// loopback, until ctx ends or the sandbox does. It then closes the listener. The sandbox
// needs the permission listen. report, unless nil, is told of each connection that fails.
func (s *Sandbox) Forward(ctx context.Context, listener net.Listener, port uint16, report func(error)) error {
	var carrying sync.WaitGroup
	defer carrying.Wait()
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	context.AfterFunc(ctx, func() { _ = listener.Close() })
	if err := s.CanForward(ctx); err != nil {
		return err
	}
	for {
		conn, err := listener.Accept()
		if ctx.Err() != nil {
			return context.Cause(ctx)
		} else if err != nil {
			return err
		}
		carrying.Go(func() {
			switch err := s.carry(ctx, conn, port); {
			case isFinal(err):
				stop(err)
			case err != nil && report != nil && ctx.Err() == nil:
				report(err)
			}
		})
	}
}

// CanForward returns the error that Forward would start with, if any.
func (s *Sandbox) CanForward(ctx context.Context) error {
	return s.put(ctx, request{method: http.MethodPost, path: s.path() + "/ports/0"}, nil)
}

func (s *Sandbox) carry(ctx context.Context, conn net.Conn, port uint16) (err error) {
	defer func() {
		if tcp, ok := conn.(*net.TCPConn); ok && err != nil { // so that it does not pass for an end
			_ = tcp.SetLinger(0)
		}
		_ = conn.Close()
	}()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	r := request{method: http.MethodPost, path: fmt.Sprint(s.path(), "/ports/", port), contentType: "application/octet-stream"}
	reply, err := s.once(ctx, r, func(w io.Writer) error {
		_, err := io.Copy(w, conn)
		return err
	})
	if err != nil {
		return err
	}
	defer reply.Close()
	_, err = io.Copy(conn, reply)
	return err
}
