package e2e

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"sbx/internal/access"
	"sbx/internal/testbed"
)

func parsed(w *world, text string) access.Token {
	w.Helper()
	token, err := access.ParseToken(text)
	must(w.T, err)
	return token
}

func secretOf(w *world, token string) string { return parsed(w, token).Secret }

func forged(w *world, text string, change func(*access.Token)) string {
	token := parsed(w, text)
	change(&token)
	return token.Encode()
}

func wrongSecret(token *access.Token) { token.Secret = rand.Text() }

// get returns the status with which the API answers a token.
func get(w *world, url, token string) int {
	w.Helper()
	request, err := http.NewRequestWithContext(w.Context(), http.MethodGet, url, nil)
	must(w.T, err)
	if token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	}
	response, err := http.DefaultClient.Do(request)
	must(w.T, err)
	must(w.T, response.Body.Close())
	return response.StatusCode
}

func TestTheAPIRefusesAllButAValidUserToken(t *testing.T) {
	w := newWorld(t, 0)
	api := w.serve().name
	ada, bob, worker := w.token("user", "ada"), w.token("user", "bob"), w.token("worker")
	laptop := w.elsewhere()
	laptop.ok("status", "--token", bob)
	w.expect(w.sbx("token", "revoke", "bob"), 0, "revoked 1 token")
	w.expect(w.sbx("token", "revoke", "bob"), 1, "no token has the name")

	disguised := forged(w, worker, func(token *access.Token) { token.Role, token.Endpoint = access.User, parsed(w, ada).Endpoint })
	for token, want := range map[string]int{ada: 200, "": 401, "nonsense": 401, forged(w, ada, wrongSecret): 401, bob: 401, worker: 403, disguised: 403} {
		equal(w, "the status for "+token, get(w, api+"/v1/batches", token), want)
	}
	equal(w, "an unknown route", get(w, api+"/nothing", ""), 401)

	laptop.expect(laptop.sbx("status", "--server", api), 1, "needs a token", "hint: ")
	laptop.expect(laptop.sbx("status", "--token", bob), 1, "wrong or revoked")
	laptop.expect(laptop.sbx("status", "--token", ada[:len(ada)-9]), 1, "damaged")
	laptop.expect(laptop.sbx("status", "--token", ""), 2, "--token is empty")
	laptop.expect(laptop.sbx("submit", "--token", worker, "--", "true"), 2, "a worker token cannot use the API")
	laptop.expect(laptop.sbx("submit", "--token", disguised, "--", "true"), 2, "a worker token cannot use the API")
	laptop.expect(laptop.sbx("token", "user", "eve", "--token", ada), 1, "only the operator")
	laptop.expect(laptop.sbx("worker", "--join", ada), 2, "needs a worker token")
	laptop.expect(laptop.sbx("worker", "--token", worker), 2, "--join")
	laptop.expect(laptop.sbx("worker", worker), 2, `unexpected argument "sbx_worker_..."`)
	equal(w, "batches", w.ok("status", "--json"), "")
}

// denied reports whether the broker refuses what a call does on a connection.
func denied(w *world, nc *nats.Conn, call func() error) bool {
	w.Helper()
	before := nc.LastError()
	must(w.T, errors.Join(call(), nc.Flush()))
	return nc.LastError() != before && errors.Is(nc.LastError(), nats.ErrPermissionViolation) //nolint:errorlint // the same error again is no new refusal
}

// checkLeastPrivilege checks the credentials of a worker and of a usage reporter.
func checkLeastPrivilege(w *world, worker, usage *nats.Conn) {
	w.Helper()
	const batch = "0123456789ab"
	for _, subject := range []string{
		"sbx.work." + batch + ".0.0.0", "sbx.key.batch." + batch, "sbx.key.open." + batch + ".0", "sbx.blob." + batch + ".in.x.jobs.0",
		"sbx.secret.token.x", "sbx.posted", "sbx.here.scheduler", "sbx.worker.other.kill", "_SBX.scheduler.x",
		"$JS.API.STREAM.MSG.GET.SBX_SECRETS", "$JS.API.DIRECT.GET.SBX_BLOBS", "$JS.API.STREAM.PURGE.SBX_STATE",
		"$JS.API.STREAM.CREATE.X", "$JS.API.CONSUMER.CREATE.SBX_SECRETS",
	} {
		for name, nc := range map[string]*nats.Conn{"a worker": worker, "a reporter": usage} {
			if !denied(w, nc, func() error { return nc.Publish(subject, []byte("{}")) }) {
				w.Errorf("%s may publish on %s", name, subject)
			}
		}
	}
	for _, subject := range []string{">", "sbx.>", "sbx.secret.>", "_SBX.scheduler.>"} {
		for name, nc := range map[string]*nats.Conn{"a worker": worker, "a reporter": usage} {
			if !denied(w, nc, func() error { _, err := nc.SubscribeSync(subject); return err }) {
				w.Errorf("%s may subscribe to %s", name, subject)
			}
		}
	}
	equal(w, "a report is denied", denied(w, usage, func() error { return usage.Publish("usage."+batch+"-0", nil) }), false)
	equal(w, "a reporter's result is denied", denied(w, usage, func() error { return usage.Publish("sbx.job."+batch+".0", nil) }), true)
}

func connect(w *world, url string, options ...nats.Option) *nats.Conn {
	w.Helper()
	nc, err := nats.Connect(url, append(options, nats.ErrorHandler(func(*nats.Conn, *nats.Subscription, error) {}))...)
	must(w.T, err)
	w.Cleanup(nc.Close)
	return nc
}

func TestTheBrokerGivesEachTokenTheLeastAndRefusesOthers(t *testing.T) {
	w := sandboxed(t)
	server := w.serve("--ack-wait", "1s")
	token, user := w.token("worker", "gpu-1"), w.token("user", "ada")
	url := parsed(w, token).URLs[0]
	refused := func(options ...nats.Option) {
		t.Helper()
		if _, err := nats.Connect(url, options...); !errors.Is(err, nats.ErrAuthorization) {
			t.Errorf("got %v", err)
		}
	}
	refused()
	refused(nats.UserInfo("worker", "wrong"))
	refused(nats.UserInfo("worker", secretOf(w, user)))
	machine := w.elsewhere()
	machine.expect(machine.sbx("worker", "--nats", url), 1, "refuses the credential", "hint: ")
	machine.expect(machine.sbx("worker", "--join", forged(w, token, wrongSecret)), 1, "refuses the credential")

	stolen := connect(w, url, nats.UserInfo("worker", secretOf(w, token)), nats.NoReconnect())
	checkLeastPrivilege(w, stolen, connect(w, w.token("usage")))

	// Revoking cuts off those who are connected, and their jobs go elsewhere.
	worker := machine.daemon(takingJobs, "worker", "--join", token)
	id := w.detach("--", "sh", "-c", `[ "$SBX_ATTEMPT" = 2 ] || sleep 50`)
	w.reach(id, 0, 1)
	other := w.join()
	w.ok("token", "revoke", "gpu-1")
	w.expect(worker.wait(), 1, "revoked")
	w.until("the connection is closed", stolen.IsClosed)
	equal(w, "the job's worker", each(w.finished(id), workerOf), other.name)

	server.kill()
	server.restart()
	refused(nats.UserInfo("worker", secretOf(w, token)))
	equal(w, "after a restart", each(machine.submit(0, "--token", user, "--", "true"), workerOf), other.name)
}

// certify writes an authority of the operator's own, and for each name a chain
// NAME.pem with its key NAME.key. Each is valid for the addresses given.
func (w *world) certify(addresses map[string][]string) (authority string) {
	w.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	must(w.T, err)
	root := &x509.Certificate{Subject: pkix.Name{CommonName: "root"}, NotAfter: time.Now().Add(24 * time.Hour), IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign, SubjectKeyId: []byte{1}}
	sign := func(template *x509.Certificate, public *ecdsa.PublicKey) string {
		der, err := x509.CreateCertificate(rand.Reader, template, root, public, key)
		must(w.T, err)
		return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}))
	}
	rootPEM := sign(root, &key.PublicKey)
	for name, hosts := range addresses {
		own, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
		must(w.T, err)
		leaf := &x509.Certificate{Subject: pkix.Name{CommonName: name}, NotAfter: root.NotAfter, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth}}
		for _, host := range hosts {
			if ip := net.ParseIP(host); ip != nil {
				leaf.IPAddresses = append(leaf.IPAddresses, ip)
			} else {
				leaf.DNSNames = append(leaf.DNSNames, host)
			}
		}
		der, err := x509.MarshalPKCS8PrivateKey(own)
		must(w.T, err)
		w.write(name+".pem", sign(leaf, &own.PublicKey)+rootPEM)
		w.write(name+".key", string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der})))
	}
	return w.write("ca.pem", rootPEM)
}

func TestTheOperatorsOwnCertificateCanBeRenewed(t *testing.T) {
	w, host, other := sandboxed(t), loopback(), loopback()
	w.certify(map[string][]string{"old": {host}, "new": {host}, "other": {other}})
	with := func(name, host string) []string {
		return []string{"--listen", host + ":7420", "--tls-cert", name + ".pem", "--tls-key", name + ".key"}
	}
	w.expect(w.sbx(append([]string{"serve"}, with("other", host)...)...), 1, "the certificate is for no name", "--advertise")
	server := w.serve(with("old", host)...)
	equal(w, "address", server.name, "https://"+host+":7420")
	w.join()
	laptop := w.elsewhere("SBX_TOKEN=" + w.token("user", "ada"))
	laptop.submit(0, "--", "true")

	server.kill()
	w.serve(with("new", host)...)
	laptop.submit(0, "--", "true")

	// Another machine with a certificate of the same authority cannot pass for it.
	relay := newRelay(w, w.elsewhere().serve(with("other", other)...).name[len("https://"):])
	laptop.expect(laptop.sbx("status", "--server", "https://"+relay.address), 1, "it is for another host")
}

// apart returns two machines on a network of their own, and the first one's address.
func apart(w *world) (server, other *world, address string) {
	w.Helper()
	if os.Geteuid() != 0 {
		testbed.Without(w.T, "this test needs root")
	}
	server, other = w.elsewhere(), w.elsewhere()
	var pids []string
	for _, machine := range []*world{server, other} {
		holder := w.launch(w.command("/usr/bin/unshare", "--net", "/bin/sh", "-c", "echo ready >&2; exec sleep 600"))
		holder.awaitLog(regexp.MustCompile("ready"))
		pids = append(pids, fmt.Sprint(holder.cmd.Process.Pid))
		machine.wrapper = []string{"/usr/bin/nsenter", "--net=/proc/" + pids[len(pids)-1] + "/ns/net"}
	}
	got := w.sh(`set -e; PATH=$PATH:/usr/sbin:/sbin
		nsenter -t $1 -n ip link add eth0 type veth peer name eth0 netns $2
		n=0; for pid; do nsenter -t $pid -n sh -c "ip address add 192.0.2.$((++n))/24 dev eth0; ip link set eth0 up; ip link set lo up"; done`, pids...)
	if got.code != 0 {
		testbed.Without(w.T, "this test needs iproute2 and veth: %v", got)
	}
	return server, other, "192.0.2.1"
}

func TestOffLoopbackATokenIsAllItTakesAndTheServerIsPinned(t *testing.T) {
	w, machine, address := apart(sandboxed(t))
	server := w.serve("--listen", ":7420")
	equal(w, "address", server.name, "https://"+address+":7420")
	// The token also has the host's name, which nothing here can look up.
	direct := func(token *access.Token) { token.URLs = token.URLs[:1] }
	joinToken, userToken := forged(w, w.token("worker"), direct), forged(w, w.token("user", "ada"), direct)
	worker := machine.daemon(takingJobs, "worker", "--join", joinToken)
	equal(w, "worker", each(machine.submit(0, "--token", userToken, "--", "true"), workerOf), worker.name)

	for _, host := range []string{address, loopback()} { // where anyone may listen, in the place of the server that the token pins
		machine.expect(machine.sbx("status", "--token", userToken, "--server", "http://"+host+":7420"), 1, "not encrypted")
	}
	machine.expect(machine.sbx("worker", "--nats", address+":7421"), 1, "certificate", "--nats-ca")
	machine.expect(machine.sbx("worker", "--nats", address+":7421", "--nats-ca", w.data()+"/ca.pem"), 1, "refuses the credential")

	// Another server at the same address is not told the secrets.
	server.kill()
	worker.kill()
	impostor := w.elsewhere()
	impostor.wrapper = w.wrapper
	second := impostor.serve("--listen", ":7420")
	machine.expect(machine.sbx("status", "--token", userToken), 1, "not the one that the token pins", "hint: ")
	machine.expect(machine.sbx("worker", "--join", joinToken), 1, "not the one that the token pins")
	if strings.Contains(second.log(), "authentication") {
		t.Errorf("a client got as far as its credential: %s", second.log())
	}
}
