package server

import (
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"strconv"
	"strings"

	"sbx/internal/access"
	"sbx/internal/input"
	"sbx/internal/lazy"
)

// Address is where a server listens.
type Address struct {
	Host string // empty for all of the machine's
	Port int    // zero for any that is free
}

// ParseAddress reads HOST:PORT or :PORT.
func ParseAddress(text string) (Address, error) {
	host, port, err := net.SplitHostPort(text)
	number, bad := strconv.ParseUint(port, 10, 16)
	if err != nil || bad != nil {
		return Address{}, input.WithHint(fmt.Errorf("%q is not an address", text), "write HOST:PORT, or :PORT for every address of this machine")
	}
	if ip := net.ParseIP(host); ip.IsUnspecified() {
		host = ""
	}
	return Address{host, int(number)}, nil
}

func (a Address) String() string { return net.JoinHostPort(a.Host, strconv.Itoa(a.Port)) }

var hostName = lazy.Regexp(`^[A-Za-z0-9_]([A-Za-z0-9_.-]*[A-Za-z0-9])?$`)

// CheckHost returns the fault in a name or address to put in tokens, if it has one.
func CheckHost(host string) error {
	if ip := net.ParseIP(host); ip.IsUnspecified() || ip == nil && (len(host) > 253 || !hostName().MatchString(host)) {
		return input.WithHint(fmt.Errorf("%q is not a host's name or address", host), "give it without a scheme or a port, as in sbx.example.com")
	}
	return nil
}

// A front is a listener as the world sees it.
type front struct {
	hosts  []string // by which it is reached, best first
	secure bool
}

func (c *Config) frontOf(a Address) (front, error) {
	f := front{hosts: c.Advertise}
	switch {
	case len(f.hosts) > 0:
	case a.Host != "":
		f.hosts = []string{a.Host}
	default:
		f.hosts = ownHosts()
	}
	remote := func(host string) bool { return !access.Loopback(host) }
	f.secure = c.Certificate != nil || remote(a.Host) || slices.ContainsFunc(f.hosts, remote)
	if c.Certificate == nil {
		return f, nil
	}
	// Clients check the name in the operator's certificate, so tokens must use one of its own.
	leaf := c.Certificate.Leaf
	if len(c.Advertise) == 0 && remote(a.Host) {
		f.hosts = slices.Concat(slices.DeleteFunc(slices.Clone(leaf.DNSNames), func(name string) bool { return strings.HasPrefix(name, "*") }), f.hosts)
	}
	if f.hosts = slices.DeleteFunc(slices.Clone(f.hosts), func(host string) bool { return leaf.VerifyHostname(host) != nil }); len(f.hosts) == 0 {
		return f, input.WithHint(errors.New("the certificate is for no name or address of this server"), "name one that it is for with --advertise")
	}
	return f, nil
}

// endpoint returns what goes into tokens. plain and secure are the two schemes.
func (f front) endpoint(plain, secure string, port int, pin string) access.Endpoint {
	var e access.Endpoint
	scheme := plain
	if f.secure {
		scheme, e.Pin = secure, pin
	}
	for _, host := range f.hosts {
		if url := scheme + "://" + (Address{host, port}).String(); !slices.Contains(e.URLs, url) {
			e.URLs = append(e.URLs, url)
		}
	}
	return e
}

// localBridge matches the bridges of containers and virtual machines, which other
// machines cannot reach.
var localBridge = lazy.Regexp(`^(docker|br-|virbr|cni|podman|lxc|lxd|flannel)`)

// ownHosts guesses how other machines reach this one.
func ownHosts() []string {
	const most = 3
	var v4, v6 []string
	interfaces, _ := net.Interfaces()
	for _, i := range interfaces {
		addresses, _ := i.Addrs()
		for _, address := range addresses {
			network, ok := address.(*net.IPNet)
			switch {
			case !ok || i.Flags&net.FlagUp == 0 || !network.IP.IsGlobalUnicast() || localBridge().MatchString(i.Name):
			case network.IP.To4() != nil:
				v4 = append(v4, network.IP.String())
			default:
				v6 = append(v6, network.IP.String())
			}
		}
	}
	hosts := slices.Concat(v4, v6)
	if len(hosts) == 0 {
		return []string{"127.0.0.1"}
	}
	hosts = hosts[:min(len(hosts), most)]
	if name, err := os.Hostname(); err == nil && CheckHost(name) == nil && !access.Loopback(name) { // for when the address changes
		hosts = append(hosts, name)
	}
	return hosts
}
