package e2e

import (
	"archive/zip"
	"bufio"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"testing/iotest"

	"sbx/jobs"
)

// An origin is two hosts, good.test and other.test, that share an address.
type origin struct {
	securePort, plainPort, greeterPort int
	// strays counts the requests and handshakes that were for another name.
	strays atomic.Int64
	flags  []string
}

func portOf(listener net.Listener) int { return listener.Addr().(*net.TCPAddr).Port }

func (w *world) origin() *origin {
	o := &origin{flags: []string{"--resolve", "good.test=127.0.0.1", "--resolve", "other.test=127.0.0.1", "--allow-net", "127.0.0.1"}}
	w.certify(map[string][]string{"origin": {"good.test", "other.test"}})
	certificate, err := tls.LoadX509KeyPair(w.path("origin.pem"), w.path("origin.key"))
	must(w.T, err)
	note := func(name string) {
		if !strings.HasPrefix(name, "good.test") {
			o.strays.Add(1)
		}
	}
	handler := http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
		note(r.Host)
		serveRegistries(rw, r)
	})
	secure, plain := httptest.NewUnstartedServer(handler), httptest.NewUnstartedServer(handler)
	secure.TLS = &tls.Config{GetConfigForClient: func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
		note(hello.ServerName)
		return &tls.Config{Certificates: []tls.Certificate{certificate}}, nil
	}}
	plain.Config.Protocols = new(http.Protocols)
	plain.Config.Protocols.SetHTTP1(true)
	plain.Config.Protocols.SetUnencryptedHTTP2(true)
	secure.StartTLS()
	plain.Start()
	greeter, err := net.Listen("tcp", "127.0.0.1:0")
	must(w.T, err)
	w.Cleanup(func() {
		secure.Close()
		plain.Close()
		_ = greeter.Close()
	})
	go func() { // it speaks first, and answers only once the client has finished
		for conn, err := greeter.Accept(); err == nil; conn, err = greeter.Accept() {
			_, _ = io.WriteString(conn, "220 hello\n")
			n, _ := io.Copy(io.Discard, bufio.NewReader(conn))
			_, _ = fmt.Fprintln(conn, "got", n)
			_ = conn.Close()
		}
	}()
	o.securePort, o.plainPort, o.greeterPort = portOf(secure.Listener), portOf(plain.Listener), portOf(greeter)
	return o
}

// serveRegistries is enough of a git server, a Python index and an npm registry.
func serveRegistries(w http.ResponseWriter, r *http.Request) {
	switch r.URL.Path {
	case "/repo/info/refs":
		_, _ = fmt.Fprintf(w, "%040d\trefs/heads/reached\n", 1)
	case "/repo/HEAD":
		http.NotFound(w, r)
	case "/simple/reached/":
		w.Header().Set("Content-Type", "text/html")
		_, _ = io.WriteString(w, `<a href="/reached-1-py3-none-any.whl">reached-1-py3-none-any.whl</a>`)
	case "/reached-1-py3-none-any.whl":
		wheel := zip.NewWriter(w)
		for name, text := range map[string]string{"METADATA": "Metadata-Version: 2.1\nName: reached\nVersion: 1\n", "WHEEL": "Wheel-Version: 1.0\n", "RECORD": ""} {
			file, _ := wheel.Create("reached-1.dist-info/" + name)
			_, _ = io.WriteString(file, text)
		}
		_ = wheel.Close()
	case "/a/b|c":
		_, _ = fmt.Fprintln(w, r.RequestURI, r.Header.Get("X-Forwarded-For"))
	case "/package":
		_, _ = io.WriteString(w, `{"name":"package","dist-tags":{"latest":"1.0.0"},"versions":{"1.0.0":{"name":"package","version":"1.0.0","description":"reached"}}}`)
	default:
		_, _ = fmt.Fprintln(w, "reached", r.Proto, r.URL.RawQuery)
	}
}

// job returns one that trusts the origin, and may reach good.test.
func (o *origin) job(shell string, rule job) job {
	env := job{"SECURE": o.securePort, "PLAIN": o.plainPort, "GREETER": o.greeterPort}
	for name := range strings.FieldsSeq("SSL_CERT_FILE CURL_CA_BUNDLE GIT_SSL_CAINFO PIP_CERT NODE_EXTRA_CA_CERTS npm_config_cafile") {
		env[name] = "/workspace/ca.pem"
	}
	if rule == nil {
		rule = job{"domain": "good.test", "ports": []int{o.securePort, o.plainPort, o.greeterPort}}
	}
	return job{"shell": shell, "env": env, "upload": "ca.pem", "timeout": 600, "capability": job{"network_egress_rules": []job{rule}}}
}

const noProxy = "unset http_proxy https_proxy HTTP_PROXY HTTPS_PROXY; "

func TestStockClientsReachAnAllowedHostAndNoOther(t *testing.T) {
	t.Parallel()
	w := sandboxed(t)
	w.withClients()
	o := w.origin()
	var list []job
	for _, client := range []string{
		`curl -sSf $URL`,
		`git ls-remote $URL/repo`,
		`pip install --retries 0 --no-cache-dir --disable-pip-version-check --target . --index-url $URL/simple reached`,
		`npm view --fetch-retries 0 --no-update-notifier --registry $URL package description`,
		`python3 -c 'import aiohttp, asyncio, sys
async def main():
    async with aiohttp.ClientSession() as session, session.get(sys.argv[1]) as reply: print(await reply.text())
asyncio.run(main())' $URL`,
		`node -e 'fetch(process.argv[1]).then(reply => reply.text()).then(console.log)' $URL`,
	} {
		for _, way := range []string{"", noProxy} {
			for _, host := range []string{"good.test", "other.test"} {
				j := o.job(way+"URL=https://"+host+":$SECURE; "+client, nil)
				j["id"] = fmt.Sprint(len(list), " ", host, " ", strings.Fields(client)[0], " ", way)
				list = append(list, j)
			}
		}
	}
	for _, r := range w.submit(1, append(o.flags, w.batch("clients", list...))...) {
		if strings.Contains(r.ID, "good.test") {
			equal(w, r.ID+r.Stderr, fmt.Sprint(r.Status, strings.Contains(r.Stdout, "reached"), len(r.Refusals), len(r.Allowed)), "completedtrue 0 1")
		} else if r.Status != jobs.Failed || len(r.Refusals) != 1 || !strings.HasPrefix(r.Refusals[0].Target, "other.test") || !strings.Contains(r.Hint, `{domain: "other.test"}`) {
			t.Errorf("%s: got %+v", r.ID, r)
		}
	}
	equal(w, "strays", o.strays.Load(), 0)
	contains(w, "sbx results", w.ok("results", "clients"), "refused other.test: no rule in network_egress_rules names this host")
}

func TestEachEgressRuleIsEnforced(t *testing.T) {
	asEachUser(t, func(w *world) {
		w.needTier("seccomp").needPrograms("curl", "perl")
		o := w.origin()
		send := func(port, text string) string {
			return `perl -MIO::Socket::INET -e '$s = IO::Socket::INET->new("good.test:'$` + port + `'") or die; ` + text + `; $s->shutdown(1); print <$s>'`
		}
		anyPort, twice := job{"domain": "*.test"}, job{"domain": "good.test", "ports": []int{o.plainPort, o.securePort}, "rate_limit_per_min": 2}
		cases := []struct {
			shell   string
			rule    job
			says    string
			refusal string
		}{
			{noProxy + `curl -s "http://good.test:$PLAIN/?a=1;b"`, nil, "reached HTTP/1.1 a=1;b", ""},
			{`curl -s http://good.test:$PLAIN`, anyPort, "reached", ""},
			{noProxy + `curl -s --http2-prior-knowledge http://good.test:$PLAIN`, nil, "reached HTTP/2.0", ""},
			{send("GREETER", `print scalar <$s>; print $s "\0" x 3e6`), nil, "220 hello\ngot 3000000", ""},
			{send("GREETER", `print $s "HELO"`), nil, "got 4", ""},
			{send("PLAIN", `print $s "GET /a%2Fb|c HTTP/1.1\r\nHost: good.test\r\nX-Forwarded-For: me\r\n\r\n"`), nil, "/a%2Fb|c me", ""},
			{`curl -s http://good.test.:$PLAIN; ` + noProxy + `curl -s http://good.test.:$PLAIN`, nil, "\nreached", ""},
			{`getent ahostsv4 good.test`, nil, "127.64.0.1", ""},

			{`curl -s http://good.test:1`, nil, "does not list port 1", "does not list port 1"},
			{noProxy + `curl -s http://good.test`, nil, "does not list port 80", "does not list port 80"},
			{noProxy + `curl -s -H 'Host: other.test' http://good.test:$PLAIN`, nil, "names another host", `HTTP request names another host, "other.test"`},
			{noProxy + `curl -s http://good.test:$PLAIN --next -s -H 'Host: other.test' http://good.test:$PLAIN`, nil, "reached", "names another host"},
			{noProxy + `curl -s --http2-prior-knowledge -H 'Host: other.test' http://good.test:$PLAIN`, nil, "names another host", "names another host"},
			{`curl -s --proxytunnel -H 'Host: other.test' http://good.test:$PLAIN`, nil, "names another host", "names another host"},
			{send("PLAIN", `print $s "g"; sleep 1; print $s "et / HTTP/1.1\r\nHost: other.test\r\n\r\n"`), nil, "", "turned out to be HTTP"},
			{`curl -s --connect-to other.test::good.test: https://other.test:$SECURE`, nil, "", `TLS names another host, "other.test"`},
			{noProxy + `curl -s --connect-to other.test::good.test: https://other.test:$SECURE`, nil, "", `TLS names another host, "other.test"`},
			{send("GREETER", `print $s "\x16\2\0\0\1\1"`), nil, "", "TLS hello cannot be read"},
			{`perl -MIO::Socket::INET -e '$s = IO::Socket::INET->new(LocalPort => $ENV{PLAIN}, Listen => 1); gethostbyname "good.test"'`, nil, "", "cannot listen on that port"},
			{`curl -s --noproxy '' http://127.0.0.1:$PLAIN`, nil, "no rule", "no rule"},
			{`curl -s --noproxy '' http://127.0.0.2:$PLAIN`, job{"domain": "*"}, "not public", "not public"},

			// Requests count where they can be seen, and connections elsewhere.
			{noProxy + `curl -s "http://good.test:$PLAIN/?[1-3]"`, twice, "reached HTTP/1.1 2\nsbx: ", "allows 2 a minute"},
			{`curl -s "https://good.test:$SECURE/?[1-3]"; curl -s https://good.test:$SECURE; curl -s https://good.test:$SECURE`, twice, "3\nreached HTTP/1.1 \n", "allows 2 a minute"},
		}
		var list []job
		for _, c := range cases {
			list = append(list, o.job(c.shell+"; true", c.rule))
		}
		denied := o.job(`curl -s http://other.test:$PLAIN; curl -s http://good.test:$PLAIN`, anyPort)
		denied["capability"].(job)["denied_hosts"] = []string{"other.*", "127.0.0.0/8"}
		w.own()
		results := w.submit(0, append(o.flags, w.batch("rules", append(list, denied)...))...)
		for i, c := range cases {
			if r := results[i]; !strings.Contains(r.Stdout, c.says) || len(r.Refusals) != min(len(c.refusal), 1) || !strings.Contains(fmt.Sprint(r.Refusals), c.refusal) {
				w.Errorf("%s\nwant %q and the refusal %q, got %+v", c.shell, c.says, c.refusal, r)
			}
		}
		w.write("none.yaml", "network_egress_rules: [{domain: good.test}]\nfilesystem_config: {mode: none}")
		w.ok("run", "--config", "none.yaml", "ls", "/etc/ssl/certs")
		contains(w, "denied hosts", results[len(cases)].Stdout, "denied_hosts has other.*", "denied_hosts has 127.0.0.0/8")
		equal(w, "strays", o.strays.Load(), 0)
	})
}

func TestAConnectionEndsHonestlyAndNeverOutlivesItsJobForLong(t *testing.T) {
	t.Parallel()
	w := sandboxed(t)
	w.needPrograms("perl")
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	defer listener.Close()
	w.write("cap.yaml", fmt.Sprintf("network_egress_rules: [{domain: good.test, ports: [%d]}]", portOf(listener)))
	talk := func(perl string) (*running, *net.TCPConn) {
		run := w.start("run", "--config", "cap.yaml", "--resolve", "good.test=127.0.0.1", "--allow-net", "127.0.0.1",
			"perl", "-MIO::Socket::INET", "-e", fmt.Sprintf(`$s = IO::Socket::INET->new("good.test:%d"); %s`, portOf(listener), perl))
		conn, err := listener.Accept()
		must(t, err)
		t.Cleanup(func() { _ = conn.Close() })
		return run, conn.(*net.TCPConn)
	}

	run, conn := talk(`print $s "\0" x 20e6`)
	n, err := io.Copy(io.Discard, iotest.HalfReader(conn))
	equal(w, "what a job sent before its exit", fmt.Sprint(n, err, run.wait().code), "20000000 <nil> 0")

	run, conn = talk(`print $s "\0"; print sysread($s, $_, 1) // "broken"`)
	_, err = conn.Read(make([]byte, 1))
	must(t, errors.Join(err, conn.SetLinger(0), conn.Close()))
	equal(w, "a reset", run.wait().stdout, "broken")

	// The server says no more and reads nothing, for as long as the test lasts.
	run, conn = talk(`alarm 1; print $s "\0" x 100e6`)
	must(t, conn.CloseWrite())
	w.expect(run.wait(), 128+14)
}

func TestAJobCannotUseUpItsWorkersDescriptors(t *testing.T) {
	w := sandboxed(t)
	w.needPrograms("perl")
	w.write("cap.yaml", "network_egress_rules: [{domain: '*.test', ports: [1]}]") // so that nothing is looked up outside
	const flood = `@held = map { IO::Socket::INET->new("127.0.0.1:743") } 1..512;
		IO::Socket::INET->new("n$_.test:80") for 1..2000; print STDERR "flooded\n"; sleep 600`
	run := w.start("run", "--config", "cap.yaml", "--timeout", "600", "perl", "-MIO::Socket::INET", "-e", flood)
	run.awaitLog(regexp.MustCompile(`(?m)^flooded`))
	w.until("the worker has let go of what it does not need", func() bool {
		open, err := os.ReadDir(fmt.Sprintf("/proc/%d/fd", run.cmd.Process.Pid))
		return err == nil && len(open) < 1400
	})
}

func TestNamesLeadOnlyToPublicAddressesAndOthersNeverLeave(t *testing.T) {
	t.Parallel()
	far, machine, address := apart(sandboxed(t))
	w := machine
	w.needPrograms("curl", "python3")
	// All of these addresses exist only in the two namespaces.
	got := w.sh(`set -e; PATH=$PATH:/usr/sbin:/sbin
		for a in 11.0.0.1 10.0.0.1 169.254.7.7; do nsenter $1 ip address add $a/32 dev eth0; done
		nsenter $2 ip address add 11.0.0.2/32 dev eth0; nsenter $2 ip route add default via $3`, far.wrapper[1], w.wrapper[1], address)
	w.expect(got, 0)
	var servers []*running
	for _, side := range []*world{far, w} {
		server := side.launch(side.command(append(side.wrapper, "python3", "-c", w.testdata("internet.py"))...))
		server.awaitLog(regexp.MustCompile("ready"))
		servers = append(servers, server)
	}
	w.wrapper = append(w.wrapper, "unshare", "--mount", "sh", "-c", `mount --bind "$0" /etc/resolv.conf && exec "$@"`, w.write("resolv.conf", "nameserver "+address+"\n"))
	w.write("cap.yaml", "network_egress_rules: [{domain: '*.allowed.test'}]")
	fetch := func(way, name string, flags ...string) string {
		args := append(append([]string{"run", "--config", "cap.yaml"}, flags...), "sh", "-c", way+"curl -s http://"+name)
		got := w.sbx(args...)
		return got.stdout + got.stderr
	}
	for _, way := range []string{"", noProxy} {
		contains(w, "a public host", fetch(way, "11-0-0-1.allowed.test"), "reached 11.0.0.1")
		for _, name := range []string{"10-0-0-1", "169-254-7-7", "127-0-0-1", "0-0-0-0", "11-0-0-2"} {
			contains(w, name, fetch(way, name+".allowed.test"), "is not public, or is the worker's own", "--allow-net")
		}
		contains(w, "an allowed range", fetch(way, "10-0-0-1.allowed.test", "--allow-net", "10.0.0.0/24"), "reached 10.0.0.1")
		contains(w, "two addresses", fetch(way, "10-0-0-1.11-0-0-1.allowed.test"), "reached 11.0.0.1")
		contains(w, "another name", fetch(way, "secret.11-0-0-1.test"), "[sandbox] refused secret.11-0-0-1.test")
	}
	contains(w, "an address", fetch(noProxy, "11.0.0.1"), "exit=7")
	if log := servers[0].stderr.String(); strings.Contains(log, "secret") || !strings.Contains(log, "asked for 11-0-0-1.allowed.test") {
		t.Errorf("the DNS server saw:\n%s", log)
	}
	equal(w, "requests to the worker's own machine", strings.Count(servers[1].stderr.String(), "GET"), 0)
}
