package egress

import (
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strings"

	"sbx/internal/decide"

	"golang.org/x/net/dns/dnsmessage"
)

const (
	// mostListeners bounds a sandbox's. The names that were asked for least recently give way.
	mostListeners = 512
	// mostPorts bounds a name's. The proxy reaches the others.
	mostPorts = 64
	// answerLife is how many seconds an answer may be cached.
	answerLife = 10
)

// names are those that have an address in the sandbox. Only ServeDNS uses them.
type names struct {
	open      []*name // the one that was asked for last comes last
	listeners int
	issued    uint32
}

type name struct {
	host      string
	address   netip.Addr
	listeners map[int]net.Listener // by port
}

// ServeDNS answers queries until conn is closed. None is ever passed on.
// pace is called before each, and may hold it up.
func (g *Gate) ServeDNS(conn net.PacketConn, pace func()) {
	packet := make([]byte, 512)
	for {
		n, from, err := conn.ReadFrom(packet)
		if err != nil {
			return
		}
		pace()
		var parser dnsmessage.Parser
		header, badHeader := parser.Start(packet[:n])
		question, badQuestion := parser.Question()
		if badHeader != nil || badQuestion != nil || header.Response {
			continue
		}
		reply := dnsmessage.Message{
			Header:    dnsmessage.Header{ID: header.ID, Response: true, Authoritative: true, RecursionDesired: header.RecursionDesired, RecursionAvailable: true},
			Questions: []dnsmessage.Question{question},
		}
		var address netip.Addr
		if address, reply.RCode = g.answer(question); address.IsValid() {
			reply.Answers = []dnsmessage.Resource{{
				Header: dnsmessage.ResourceHeader{Name: question.Name, Class: dnsmessage.ClassINET, TTL: answerLife},
				Body:   &dnsmessage.AResource{A: address.As4()},
			}}
		}
		if wire, err := reply.Pack(); err == nil {
			_, _ = conn.WriteTo(wire, from) // the job asks again
		}
	}
}

func (g *Gate) answer(question dnsmessage.Question) (netip.Addr, dnsmessage.RCode) {
	host := strings.ToLower(strings.TrimSuffix(question.Name.String(), "."))
	ports, verdict := g.ports(host)
	switch {
	case !verdict.Allowed && host != "localhost":
		if question.Type == dnsmessage.TypeA { // resolvers ask for other types beside it
			_ = g.refuseHost(host, host, verdict)
		}
		return netip.Addr{}, dnsmessage.RCodeNameError
	case question.Type != dnsmessage.TypeA:
		return netip.Addr{}, dnsmessage.RCodeSuccess
	case host == "localhost":
		return netip.AddrFrom4([4]byte{127, 0, 0, 1}), dnsmessage.RCodeSuccess
	}
	return g.addressOf(host, ports), dnsmessage.RCodeSuccess
}

// ports returns those on which a name listens. 80 and 443 are always among them,
// so that a job which tries them is told why not.
func (g *Gate) ports(host string) ([]int, decide.Verdict) {
	ports := []int{80, 443}
	_, verdict := decide.Connect(g.Capability, host, decide.AnyPort)
	for to := range g.Local {
		if to.Host == host {
			ports, verdict.Allowed = append(ports, to.Port), true
		}
	}
	for _, port := range decide.DirectPorts(g.Capability, host) {
		if len(ports) < mostPorts {
			ports = append(ports, port)
		}
	}
	slices.Sort(ports)
	return slices.Compact(ports), verdict
}

// addressOf gives a name an address of its own in 127.64.0.0/10, and listens there.
func (g *Gate) addressOf(host string, ports []int) netip.Addr {
	all := &g.names
	n := &name{host: host, listeners: map[int]net.Listener{}}
	if i := slices.IndexFunc(all.open, func(n *name) bool { return n.host == host }); i >= 0 {
		n = all.open[i]
		all.open = slices.Delete(all.open, i, i+1)
	} else {
		all.issued = all.issued%(1<<22-2) + 1
		n.address = netip.AddrFrom4([4]byte{127, 64 + byte(all.issued>>16), byte(all.issued >> 8), byte(all.issued)})
	}
	for ; len(all.open) > 0 && (all.listeners+len(ports)-len(n.listeners) > mostListeners || len(all.open) >= mostListeners); all.open = all.open[1:] {
		for _, listener := range all.open[0].listeners {
			_ = listener.Close()
			all.listeners--
		}
	}
	for _, port := range ports {
		if n.listeners[port] != nil {
			continue
		}
		to := Target{host, port}
		listener, err := g.Listen(netip.AddrPortFrom(n.address, uint16(port)), func(conn net.Conn) { g.carry(conn, to, nil) })
		if err != nil {
			_ = g.refuse(to.String(), http.StatusBadGateway, "the worker cannot listen on that port in the sandbox", "a server of the job's own must listen on 127.0.0.1, not on all addresses")
			continue
		}
		n.listeners[port] = listener
		all.listeners++
	}
	all.open = append(all.open, n)
	return n.address
}
