package egress

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"
)

const (
	// dialTimeout bounds a look-up and a connection together.
	dialTimeout = 30 * time.Second
	// lastDial bounds one that is under way when its job ends.
	lastDial = 2 * time.Second
	// nextAddress is how long an address may be silent before the next is tried beside it.
	nextAddress = 300 * time.Millisecond
)

// Routes are the operator's say on where names lead.
type Routes struct {
	// AllowNet holds the addresses that may be reached though they are not public.
	AllowNet []netip.Prefix
	// Resolve replaces DNS for some names, which are in lower case.
	Resolve map[string][]netip.Addr
}

// A Target is a host as the job named it, in lower case, and a port.
type Target struct {
	Host string
	Port int
}

func (t Target) String() string { return net.JoinHostPort(t.Host, strconv.Itoa(t.Port)) }

// parseTarget reads HOST or HOST:PORT.
func parseTarget(text string, usualPort int) (Target, error) {
	host, port, err := net.SplitHostPort(text)
	if err != nil {
		host, port = strings.TrimSuffix(strings.TrimPrefix(text, "["), "]"), ""
	}
	number, err := strconv.ParseUint(cmp.Or(port, strconv.Itoa(usualPort)), 10, 16)
	if err != nil || number == 0 {
		return Target{}, fmt.Errorf("%q names no port", text)
	}
	return Target{strings.ToLower(strings.TrimSuffix(host, ".")), int(number)}, nil
}

// TargetOf returns where a URL leads.
func TargetOf(u *url.URL) (Target, error) {
	return parseTarget(u.Host, map[string]int{"http": 80, "https": 443}[u.Scheme])
}

func (r Routes) lookup(ctx context.Context, host string) ([]netip.Addr, error) {
	if addresses, ok := r.Resolve[host]; ok {
		return slices.Clone(addresses), nil
	}
	addresses, err := net.DefaultResolver.LookupNetIP(ctx, "ip", host)
	if failure := (*net.DNSError)(nil); errors.As(err, &failure) { // its own text names the worker's resolver
		err = errors.New("the name cannot be resolved just now")
		if failure.IsNotFound {
			err = errors.New("there is no such host")
		}
	}
	for i, address := range addresses {
		addresses[i] = address.Unmap()
	}
	return addresses, err
}

// DialContext connects to whatever the operator has named. It is not for a job's names.
func (r Routes) DialContext(ctx context.Context, _, address string) (net.Conn, error) {
	return r.dial(ctx, address, func(netip.Addr) bool { return true })
}

// ErrNotPermitted is the error of DialPermitted for a name that leads only where a job may not go.
var ErrNotPermitted = errors.New("it leads to an address that is not public, or is the worker's own")

// DialPermitted is DialContext for a name that a job has given its worker.
func (r Routes) DialPermitted(ctx context.Context, address string) (net.Conn, error) {
	own, err := ownAddresses()
	if err != nil {
		return nil, err
	}
	return r.dial(ctx, address, func(to netip.Addr) bool { return permitted(to, r.AllowNet, own) })
}

func (r Routes) dial(ctx context.Context, address string, may func(netip.Addr) bool) (net.Conn, error) {
	to, err := parseTarget(address, 0)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	addresses, err := r.lookup(ctx, to.Host)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", to.Host, err)
	}
	if addresses = slices.DeleteFunc(addresses, func(a netip.Addr) bool { return !may(a) }); len(addresses) == 0 {
		return nil, ErrNotPermitted
	}
	return dialAny(ctx, addresses, to.Port)
}

// dialAny returns the first connection that is made. The caller then ends ctx, and with it the others.
func dialAny(ctx context.Context, addresses []netip.Addr, port int) (net.Conn, error) {
	type outcome struct {
		conn net.Conn
		err  error
	}
	outcomes, failure := make(chan outcome), error(nil)
	for open := 0; open > 0 || len(addresses) > 0; {
		var next <-chan time.Time
		if len(addresses) > 0 {
			go func(address netip.AddrPort) {
				conn, err := new(net.Dialer).DialContext(ctx, "tcp", address.String())
				select {
				case outcomes <- outcome{conn, err}:
				case <-ctx.Done():
					if err == nil {
						_ = conn.Close()
					}
				}
			}(netip.AddrPortFrom(addresses[0], uint16(port)))
			addresses, open, next = addresses[1:], open+1, time.After(nextAddress)
		}
		select {
		case o := <-outcomes:
			if o.err == nil {
				return o.conn, nil
			}
			open, failure = open-1, cmp.Or(failure, o.err)
		case <-next:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	return nil, cmp.Or(failure, errors.New("the host has no address"))
}

// ownAddresses returns those of this machine, behind which are all its services.
func ownAddresses() (own []netip.Addr, _ error) {
	all, err := net.InterfaceAddrs()
	for _, address := range all {
		if network, err := netip.ParsePrefix(address.String()); err == nil {
			own = append(own, network.Addr())
		}
	}
	return own, err
}
