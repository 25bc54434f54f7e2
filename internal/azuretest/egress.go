package azuretest

import (
	"fmt"
	"maps"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"time"

	"golang.org/x/net/dns/dnsmessage"

	"sbx/internal/tiers"
)

// Policy is the egress policy of a sandbox. With none, it can reach every host.
type Policy struct {
	DefaultAction     string `json:"defaultAction"`
	TrafficInspection string `json:"trafficInspection,omitempty"`
	HostRules         []struct {
		Pattern string `json:"pattern"`
		Action  string `json:"action"`
	} `json:"hostRules,omitempty"`
}

func (p *Policy) validate() error {
	if p == nil {
		return nil
	}
	actions := []string{p.DefaultAction}
	for _, rule := range p.HostRules {
		if actions = append(actions, rule.Action); rule.Pattern != "*" && strings.ContainsAny(strings.TrimPrefix(rule.Pattern, "*."), "*?[/: ") {
			return fmt.Errorf("%q is no host pattern", rule.Pattern)
		}
	}
	if slices.ContainsFunc(actions, func(action string) bool { return action != "Allow" && action != "Deny" }) ||
		!slices.Contains([]string{"", "Legacy", "Full", "Partial", "None"}, p.TrafficInspection) {
		return fmt.Errorf("the policy %+v has an unknown word", *p)
	}
	return nil
}

// allows goes by the first rule that matches. "*.x" does not match "x".
func (p *Policy) allows(host string) bool {
	if p == nil || p.TrafficInspection == "None" {
		return true
	}
	for _, rule := range p.HostRules {
		if end, wild := strings.CutPrefix(rule.Pattern, "*"); host == rule.Pattern || wild && strings.HasSuffix(host, end) {
			return rule.Action == "Allow"
		}
	}
	return p.DefaultAction == "Allow"
}

// Host puts a site on the fake's internet, at port 80, for the sandboxes whose policies allow it.
func (s *Server) Host(name string, site http.Handler) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.hosts[name] = site
}

type decision struct {
	Timestamp time.Time `json:"timestamp"`
	Host      string    `json:"host"`
	Method    string    `json:"method"`
	Path      string    `json:"path"`
	Scheme    string    `json:"scheme"`
}

// serveNetwork gives every name the address of the egress proxy.
func (m *machine) serveNetwork() error {
	proxy := netip.MustParseAddrPort("127.80.0.1:80")
	loopback := m.box.Loopback().(tiers.PrivateLoopback)
	questions, err := loopback.ListenPacket(netip.MustParseAddrPort("127.0.0.1:53"))
	if err != nil {
		return err
	}
	m.network = append(m.network, questions)
	go resolve(questions, proxy.Addr())
	listener, err := loopback.Listen(proxy)
	if err != nil {
		return err
	}
	web := &http.Server{Handler: http.HandlerFunc(m.proxy)}
	m.log, m.network = map[string][]decision{}, append(m.network, web, listener)
	go web.Serve(listener) //nolint:errcheck // it ends with the machine
	return nil
}

func resolve(questions net.PacketConn, address netip.Addr) {
	for packet := make([]byte, 1500); ; {
		n, from, err := questions.ReadFrom(packet)
		if err != nil {
			return
		}
		var message dnsmessage.Message
		if message.Unpack(packet[:n]) != nil || len(message.Questions) != 1 {
			continue
		}
		message.Response, message.RecursionAvailable, message.Additionals = true, true, nil
		if q := message.Questions[0]; q.Type == dnsmessage.TypeA {
			message.Answers = []dnsmessage.Resource{{Header: dnsmessage.ResourceHeader{Name: q.Name, Class: q.Class}, Body: &dnsmessage.AResource{A: address.As4()}}}
		}
		if answer, err := message.Pack(); err == nil {
			_, _ = questions.WriteTo(answer, from)
		}
	}
}

func (m *machine) proxy(w http.ResponseWriter, r *http.Request) {
	host, verdict := strings.ToLower(strings.TrimSuffix(r.Host, ":80")), "denied"
	if m.EgressPolicy.allows(host) {
		verdict = "allowed"
	}
	m.server.mu.Lock()
	m.log[verdict] = append(m.log[verdict], decision{time.Now().UTC(), host, r.Method, r.URL.Path, "http"})
	site := m.server.hosts[host]
	m.server.mu.Unlock()
	switch {
	case verdict == "denied":
		http.Error(w, "denied by the egress policy", http.StatusForbidden)
	case site == nil:
		http.Error(w, "no such host", http.StatusBadGateway)
	default:
		site.ServeHTTP(w, r)
	}
}

func (m *machine) decisions(*http.Request) reply {
	m.server.mu.Lock()
	defer m.server.mu.Unlock()
	return reply{http.StatusOK, map[string]any{"networkEgress": maps.Clone(m.log), "lastUpdated": time.Now().UTC()}}
}
