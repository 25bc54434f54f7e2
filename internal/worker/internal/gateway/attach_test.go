package gateway

import (
	"io"
	"log/slog"
	"net"
	"net/netip"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"sbx/capability"
	"sbx/internal/tiers"
	"sbx/internal/worker/internal/audit"
	"sbx/internal/worker/internal/egress"
	"sbx/jobs"
)

const floodSize = 230_000

// A flood is a sandbox in memory that sends floodSize DNS queries, and as many reports by NATS.
type flood struct {
	tiers.Sandbox
	net.PacketConn
	asked    int
	answered atomic.Int64
}

func (f *flood) Loopback() tiers.Loopback                            { return f }
func (*flood) Info() tiers.Info                                      { return tiers.Info{} }
func (*flood) Close() error                                          { return nil }
func (f *flood) ListenPacket(netip.AddrPort) (net.PacketConn, error) { return f, nil }

func (f *flood) ReadFrom(p []byte) (int, net.Addr, error) {
	if f.asked++; f.asked > floodSize {
		return 0, nil, net.ErrClosed
	}
	return copy(p, "\x00\x01\x00\x00\x00\x01\x00\x00\x00\x00\x00\x00\x09localhost\x00\x00\x01\x00\x01"), nil, nil
}

func (f *flood) WriteTo(p []byte, _ net.Addr) (int, error) {
	f.answered.Add(1)
	return len(p), nil
}

func (*flood) Listen(address netip.AddrPort) (tiers.Listener, error) {
	l := make(backlog, 1)
	defer close(l)
	if address.Port() == natsPort {
		job, worker := net.Pipe()
		l <- worker
		go func() {
			_, _ = job.Read(make([]byte, 1024)) // the greeting
			_, _ = io.WriteString(job, strings.Repeat("PUB usage.job 12\r\n{\"tokens\":1}\r\n", floodSize))
			_ = job.Close()
		}()
	}
	return l, nil
}

// A backlog is a listener with the connections that have been made.
type backlog chan net.Conn

func (l backlog) Accept() (net.Conn, error) {
	if conn, ok := <-l; ok {
		return conn, nil
	}
	return nil, net.ErrClosed
}

func (backlog) Addr() net.Addr { return &net.TCPAddr{} }
func (backlog) Close() error   { return nil }
func (backlog) Finish()        {}

func TestDNSAndNATSAreHeldToARateAndLoseNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		shared, err := NewShared(nil, nil, egress.Routes{})
		if err != nil {
			t.Fatal(err)
		}
		trail := audit.New(t.Context(), audit.Config{Log: slog.New(slog.DiscardHandler)})
		g, err := shared.Open(t.Context(), Job{ID: "job", Job: &jobs.Job{Capability: capability.Default()}, Trail: trail})
		sandbox := &flood{}
		if err == nil {
			_, err = g.Attach(t.Context(), sandbox)
		}
		if err != nil {
			t.Fatal(err)
		}
		served := func(when string, want int64) {
			synctest.Wait()
			if queries, reports := sandbox.answered.Load(), g.Purse.Bill().Total().Tokens; queries != want || reports != want {
				t.Errorf("%s: %d queries and %d reports, want %d", when, queries, reports, want)
			}
		}
		served("at once", 200_000)
		time.Sleep(time.Second + 10*time.Microsecond)
		served("after a second", 220_000)
		g.Close()
		served("at the job's end", floodSize)
	})
}
