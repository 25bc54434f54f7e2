package azure

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"syscall"
	"testing"

	"sbx/capability"
	"sbx/internal/tiers"
)

func TestTheServiceEnforcesEgressRules(t *testing.T) {
	fake, s := fresh(t)
	for _, name := range []string{"example.test", "www.example.test", "secret.example.test", "other.test"} {
		fake.Host(name, http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	}
	const fetch = `perl -MIO::Socket::INET -e 'for (@ARGV) { $s = IO::Socket::INET->new("$_:80");
		print $s "GET / HTTP/1.0\r\nHost: $_\r\n\r\n"; print substr <$s>, 9, 4 }' "$@"`
	s.Create(t, "", nil).Want("403", fetch, "example.test")

	b := s.Create(t, rules("*.example.test")+"denied_hosts: [secret.example.test]", nil)
	logs := func(want string) {
		t.Helper()
		if got, err := b.Sandbox.(tiers.EgressLog).Egress(t.Context()); err != nil || fmt.Sprint(got) != want {
			t.Errorf("got %v, %v\nwant %s", got, err, want)
		}
	}
	b.Want("200 200 403 403", fetch, "example.test", "www.example.test", "secret.example.test", "other.test")
	logs("[{example.test:80 true} {www.example.test:80 true} {secret.example.test:80 false} {other.test:80 false}]")
	b.Want("403", fetch, "other.test")
	logs("[{other.test:80 false}]")
	logs("[]")
}

func TestTheWorkerCanDialAPortInside(t *testing.T) {
	_, s := fresh(t)
	b := create(t, s, tiers.Spec{Capability: capability.Default(), Lasting: true})
	if _, err := b.Dial(t.Context(), 8080); !errors.Is(err, syscall.ECONNREFUSED) {
		t.Errorf("with no server: %v", err)
	}
	prints(t, b, "", `perl -MIO::Socket::INET -e '$s = IO::Socket::INET->new(Listen => 1, LocalAddr => "127.0.0.1:8080"); open U, ">up";
		$c = $s->accept; print $c uc <$c>' & until [ -e up ]; do sleep 0.01; done`)
	conn, err := b.Dial(t.Context(), 8080)
	must(t, err)
	_, err = io.WriteString(conn, "hello\n")
	must(t, err)
	if got, err := io.ReadAll(conn); string(got) != "HELLO\n" || conn.Close() != nil {
		t.Errorf("the server said %q, %v", got, err)
	}
}

func TestManyConnectionsWaitTheirTurn(t *testing.T) {
	_, s := fresh(t)
	b := s.Create(t, "", nil)
	listener, err := b.Loopback().Listen(netip.MustParseAddrPort("127.0.0.1:0"))
	must(t, err)
	defer listener.Close()
	const many = 2 * backlog
	b.Want("", `perl -MIO::Socket::INET -e 'IO::Socket::INET->new($ARGV[0])->send("x") for 1..$ARGV[1]' "$@"`, listener.Addr().String(), fmt.Sprint(many))
	listener.Finish()
	var got int64
	for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
		n, err := io.Copy(io.Discard, conn)
		must(t, errors.Join(err, conn.Close()))
		got += n
	}
	if got != many {
		t.Errorf("got %d of %d", got, many)
	}
}
