package tiers

import (
	"net"
	"net/netip"
)

// A Loopback lets the worker serve a sandbox's processes. Close what it returns
// before the sandbox.
type Loopback interface {
	// Listen accepts their TCP connections to a loopback address. Port zero picks one.
	Listen(netip.AddrPort) (Listener, error)
}

// A PrivateLoopback is all the network that a sandbox has, and nobody else can
// reach it. Every port is free, and the resolver asks port 53 of 127.0.0.1.
type PrivateLoopback interface {
	Loopback
	// ListenPacket is Listen for UDP.
	ListenPacket(netip.AddrPort) (net.PacketConn, error)
}

// A Listener can be wound up without losing what a job sent just before its end.
type Listener interface {
	net.Listener
	// Finish makes Accept return the connections that were made until now, and
	// then net.ErrClosed.
	Finish()
}
