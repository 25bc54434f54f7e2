package gateway

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"maps"
	"net"
	"net/netip"
	"path"
	"slices"
	"strings"
	"time"

	"sbx/internal/provider"
	"sbx/internal/tiers"
	"sbx/internal/worker/internal/egress"
	"sbx/internal/worker/internal/meter"
	"sbx/internal/worker/internal/modelapi"
)

// The ports on a private loopback. No job's own server needs them.
const (
	dnsPort  = 53
	httpPort = 742
	natsPort = 743
)

// placeholder is the key that a job sees.
const placeholder = "sk-sbx-placeholder"

func local(port uint16) netip.AddrPort {
	return netip.AddrPortFrom(netip.AddrFrom4([4]byte{127, 0, 0, 1}), port)
}

// Attach starts to serve a sandbox, and returns the variables that lead there.
// The spans of model calls are children of the one in ctx.
func (g *Gateway) Attach(ctx context.Context, sandbox tiers.Sandbox) (map[string]string, error) {
	env := map[string]string{"SBX_USAGE_SUBJECT": g.desk.Subject}
	loopback := sandbox.Loopback()
	if loopback == nil {
		return env, nil
	}
	g.server = newServer(ctx, loopback)
	gate := egress.New(g.server.lasting, egress.Config{
		Capability: g.job.Capability, Routes: g.shared.routes, Trail: g.Trail, Local: map[egress.Target]egress.Service{},
		Job: g.server.brief, Listen: g.server.listen, HTTP: &g.server.http,
	})
	if len(g.upstreams) > 0 {
		g.startMeter(ctx, gate)
	}

	// Anyone on the machine can reach a loopback that is not the sandbox's own.
	private, isPrivate := loopback.(tiers.PrivateLoopback)
	d := &door{Gateway: g, gate: gate}
	web, bus, secret := local(httpPort), local(natsPort), ""
	if !isPrivate {
		web, bus, secret = local(0), local(0), rand.Text()
		d.gate, d.root = nil, "/"+secret
	}
	webListener, err := g.server.listen(web, func(conn net.Conn) { g.server.http.Serve(g.server.brief, conn, d) })
	if err != nil {
		return nil, err
	}
	paceNATS := g.server.pacer()
	busListener, err := g.server.listen(bus, func(conn net.Conn) { g.desk.ServeNATS(conn, secret, paceNATS) })
	if err != nil {
		return nil, err
	}
	origin := "http://" + webListener.Addr().String()
	env["SBX_USAGE_URL"], env["SBX_TOOLS_URL"] = origin+d.root+usagePath, origin+d.root+toolsPath
	env["SBX_NATS_URL"] = "nats://" + strings.TrimPrefix(secret+"@", "@") + busListener.Addr().String()
	for _, upstream := range slices.Backward(g.upstreams) { // so the first of each API wins
		base := origin + d.baseOf(upstream)
		if isPrivate && upstream.Wire() == modelapi.Bedrock { // whose SDKs send a key only over TLS
			base = secureURL(upstream)
		}
		maps.Copy(env, upstream.Wire().Env(base, placeholder, upstream.BaseURL))
		env["SBX_PROVIDER_"+strings.ToUpper(strings.NewReplacer("-", "_", ".", "_").Replace(upstream.Name))+"_URL"] = base
	}
	if !isPrivate {
		return env, nil
	}

	dns, err := private.ListenPacket(local(dnsPort))
	if err != nil {
		return nil, err
	}
	context.AfterFunc(g.server.brief, func() { _ = dns.Close() })
	g.server.work.Go(func() { gate.ServeDNS(dns, g.server.pacer()) })
	if len(g.job.Capability.Egress) > 0 {
		for name, value := range map[string]string{"HTTP_PROXY": origin, "HTTPS_PROXY": origin, "NO_PROXY": ownNames} {
			env[name], env[strings.ToLower(name)] = value, value
		}
	}
	if folder := sandbox.Info().Provided; len(g.upstreams) > 0 {
		for name := range strings.FieldsSeq("SSL_CERT_FILE REQUESTS_CA_BUNDLE CURL_CA_BUNDLE AWS_CA_BUNDLE GIT_SSL_CAINFO") {
			env[name] = path.Join(folder, bundleFile)
		}
		env["NODE_EXTRA_CA_CERTS"] = path.Join(folder, authorityFile)
	}
	return env, nil
}

// ownNames are those by which a job reaches its own servers.
const ownNames = "localhost,.localhost,sandbox,127.0.0.1,0.0.0.0,::1"

// startMeter makes the meter, and has it stand in for the providers' own hosts.
func (g *Gateway) startMeter(ctx context.Context, gate *egress.Gate) {
	config := meter.Config{
		Purse: g.Purse, Trail: g.Trail, Counted: g.publish,
		Admit: func(u *meter.Upstream) error { return gate.AdmitModelCall(u.Target) },
		Turn: func(_ context.Context, name string, gap time.Duration) (time.Duration, error) {
			return g.shared.turns.Turn(name, gap), nil
		},
	}
	if g.job.Account != nil {
		config.Turn = g.job.Account.Turn
	}
	ctx, g.endCalls = context.WithCancel(context.WithoutCancel(ctx))
	g.meter = meter.New(ctx, config)

	for _, baseURL := range []func(*meter.Upstream) string{
		secureURL,
		func(u *meter.Upstream) string { return u.BaseURL },
		func(u *meter.Upstream) string { return provider.Home(u.API) },
	} {
		for _, upstream := range g.upstreams {
			u, to, err := meter.Locate(baseURL(upstream))
			if _, taken := gate.Local[to]; err != nil || taken {
				continue
			}
			service := egress.Service{Handler: g.meter.Handler(upstream, u.EscapedPath())}
			if u.Scheme == "https" {
				service.Secure = func(conn net.Conn) net.Conn { return tls.Server(conn, g.shared.tlsFor(to.Host)) }
			}
			gate.Local[to] = service
		}
	}
}

// secureURL names a provider by a host that exists only in sandboxes.
func secureURL(u *meter.Upstream) string {
	return "https://" + strings.NewReplacer(".", "-", "_", "-").Replace(strings.ToLower(u.Name)) + "-provider.sbx.internal"
}
