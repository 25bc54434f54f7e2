package conformance

import (
	"errors"
	"io"
	"net"
	"net/netip"
	"strings"
	"testing"

	"sbx/internal/tiers"
)

const networked = "network_egress_rules: [{domain: example.test}]"

// loopback holds for tiers whose jobs can reach their worker.
var loopback = cases{
	"what a job sent on its loopback is read after its end": func(t *testing.T, s *Suite) {
		b := s.Create(t, "", nil)
		listener := b.listen("127.0.0.1:0")
		b.Want("", `perl -MIO::Socket::INET -e 'IO::Socket::INET->new($ARGV[0])->send($_) for 1..3' "$1"`, listener.Addr().String())
		must(t, b.Kill())
		listener.Finish()
		var got []byte
		for conn, err := listener.Accept(); !errors.Is(err, net.ErrClosed); conn, err = listener.Accept() {
			must(t, err)
			text, err := io.ReadAll(conn)
			must(t, errors.Join(err, conn.Close()))
			got = append(got, text...)
		}
		if string(got) != "123" {
			t.Errorf("got %q", got)
		}
	},
	"a connection carries much both ways, and each way ends alone": func(t *testing.T, s *Suite) {
		b := s.Create(t, "", nil)
		listener := b.listen("127.0.0.1:0")
		wait := b.begin(b.Shell(`perl -MIO::Socket::INET -e '$s = IO::Socket::INET->new($ARGV[0]);
			print $s "x" x 2e6; shutdown $s, 1; undef $/; print length <$s>' "$1"`, listener.Addr().String()))
		conn, err := listener.Accept()
		must(t, err)
		text, err := io.ReadAll(conn)
		must(t, err)
		_, err = io.WriteString(conn, strings.Repeat(string(text), 2))
		must(t, errors.Join(err, conn.Close()))
		if got := wait(); got.Stdout != "4000000" {
			t.Errorf("got %+v", got)
		}
	},
}

// privateNetwork is what the worker builds egress on.
var privateNetwork = cases{
	"the worker can serve any loopback address and port": func(t *testing.T, s *Suite) {
		b := s.Create(t, networked, nil)
		listener := b.listen("127.77.0.9:443")
		b.Want("", `perl -MIO::Socket::INET -e 'IO::Socket::INET->new("127.77.0.9:443") or exit 1'`)
		conn, err := listener.Accept()
		must(t, err)
		must(t, conn.Close())
	},
	"the worker can serve the resolver": func(t *testing.T, s *Suite) {
		b := s.Create(t, networked, nil)
		packets, err := b.Loopback().(tiers.PrivateLoopback).ListenPacket(netip.MustParseAddrPort("127.0.0.1:53"))
		must(t, err)
		defer packets.Close() //nolint:errcheck // nothing is lost
		wait := b.begin(b.Shell(`grep nameserver /etc/resolv.conf; perl -MIO::Socket::INET -e '
			$s = IO::Socket::INET->new(PeerAddr => "127.0.0.1:53", Proto => "udp"); $s->send("ask"); $s->recv($a, 99); print $a'`))
		question := make([]byte, 99)
		n, from, err := packets.ReadFrom(question)
		must(t, err)
		_, err = packets.WriteTo(append(question[:n], "ed"...), from)
		must(t, err)
		if got := wait(); got.Stdout != "nameserver 127.0.0.1\nasked" {
			t.Errorf("got %+v", got)
		}
	},
	"there is no network but a loopback of its own": func(t *testing.T, s *Suite) {
		host, err := net.Listen("tcp", "127.0.0.1:0")
		must(t, err)
		defer host.Close()
		b, neighbour := s.Create(t, networked, nil), s.Create(t, "", nil)
		for _, address := range []net.Addr{host.Addr(), neighbour.listen("127.0.0.1:0").Addr()} {
			b.Refuses(`perl -MIO::Socket::INET -e 'IO::Socket::INET->new($ARGV[0]) or exit 1' "$1"`, address.String())
		}
		// A kernel gives each namespace its tunnels' stubs, which are down.
		b.Want("lo", `grep : /proc/net/dev | cut -d: -f1 | tr -d ' ' | grep -vE '^(tunl|sit|ip6tnl|ip6?_vti|ip6gre|gre|gretap|erspan)0$'`)
	},
}

func (b Box) listen(address string) tiers.Listener {
	b.t.Helper()
	listener, err := b.Loopback().Listen(netip.MustParseAddrPort(address))
	must(b.t, err)
	b.t.Cleanup(func() { _ = listener.Close() })
	return listener
}
