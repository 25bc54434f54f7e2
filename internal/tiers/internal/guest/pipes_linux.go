package guest

import (
	"errors"
	"net"
	"os"
	"time"
)

// Pipes makes a connection of two pipes, which is what every OCI runtime can pass on.
type Pipes struct{ In, Out *os.File }

func (p Pipes) Read(b []byte) (int, error)  { return p.In.Read(b) }
func (p Pipes) Write(b []byte) (int, error) { return p.Out.Write(b) }

// Close closes both.
func (p Pipes) Close() error { return errors.Join(p.In.Close(), p.Out.Close()) }

// LocalAddr implements net.Conn.
func (Pipes) LocalAddr() net.Addr { return &net.UnixAddr{} }

// RemoteAddr implements net.Conn.
func (Pipes) RemoteAddr() net.Addr { return &net.UnixAddr{} }

// SetDeadline does nothing: streams have deadlines of their own.
func (Pipes) SetDeadline(time.Time) error { return nil }

// SetReadDeadline does nothing.
func (Pipes) SetReadDeadline(time.Time) error { return nil }

// SetWriteDeadline does nothing.
func (Pipes) SetWriteDeadline(time.Time) error { return nil }
