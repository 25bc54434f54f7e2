package report

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"math"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"sbx/internal/price"
	"sbx/internal/worker/internal/audit"
	"sbx/internal/worker/internal/purse"
	"sbx/jobs"
)

const subject = "usage.job"

// newDesk returns one that fails the test if a total ever falls, as at an overflow.
func newDesk(t *testing.T) *Desk {
	d := &Desk{
		Subject: subject, Purse: purse.New(t.Context(), jobs.Spend{CostUSD: math.MaxInt64, Tokens: math.MaxInt64}, nil),
		Trail: audit.New(t.Context(), audit.Config{Log: slog.New(slog.DiscardHandler)}),
		Price: func(model string) (*price.Model, bool) { return price.Find("", model, time.Unix(1_790_000_000, 0)) },
	}
	var last jobs.Spend
	d.Counted = func(line purse.Line) {
		total := d.Purse.Bill().Total()
		if min(int64(line.Cost), line.Tokens, line.InputTokens, line.OutputTokens, line.CacheReadTokens) < 0 || !last.Within(total) {
			t.Fatalf("%+v took the total from %+v to %+v", line, last, total)
		}
		last = total
	}
	return d
}

func post(t *testing.T, d *Desk, body io.Reader) *httptest.ResponseRecorder {
	reply := httptest.NewRecorder()
	d.ServeHTTP(reply, httptest.NewRequestWithContext(t.Context(), http.MethodPost, "/usage", body))
	return reply
}

// A script is a client that sends all it has, and then hangs up.
type script struct {
	net.Conn
	from  io.Reader
	heard bytes.Buffer
}

func (s *script) Read(p []byte) (int, error)     { return s.from.Read(p) }
func (s *script) Write(p []byte) (int, error)    { return s.heard.Write(p) }
func (*script) SetWriteDeadline(time.Time) error { return nil }

func speak(d *Desk, from io.Reader, secret string) string {
	s := &script{from: from}
	d.ServeNATS(s, secret, func() {})
	return s.heard.String()
}

func pub(report string) string {
	return fmt.Sprintf("PUB %s %d\r\n%s\r\n", subject, len(report), report)
}

// FuzzReport checks that a report counts the same by HTTP and by NATS, and that one which
// is not counted in full is refused with a reason, and audited.
func FuzzReport(f *testing.F) {
	for _, report := range []string{
		`{"tokens": 350, "cost_usd": 0.0035}`, `{"model": "gpt-4o", "input_tokens": 300, "output_tokens": 50, "cache_read_tokens": 900, "id": "7"}`,
		`{"model": "o1-pro", "tokens": 1e308, "input_tokens": 1e308, "output_tokens": 1e308, "extra": true}`, `{"cost_usd": 1e308}`, `{"cost_usd": 1e999}`,
		`{"tokens": -1}`, `{"cost_usd": -0.0}`, `{"tokens": 0.5}`, `{"tokens": "5"}`, `{"model": "none", "tokens": 1}`, `null`, "\r\nPING\r\n",
	} {
		f.Add(report)
	}
	f.Fuzz(func(t *testing.T, report string) {
		const times = 6 // enough for the largest costs to overflow
		byHTTP, byNATS := newDesk(t), newDesk(t)
		for range times {
			reply := post(t, byHTTP, strings.NewReader(report))
			var answer struct {
				OK          bool
				Error, Hint string
			}
			err := json.Unmarshal(reply.Body.Bytes(), &answer)
			_, refused := byHTTP.Trail.Decisions()
			if err != nil || answer.OK != (reply.Code == http.StatusOK) || !answer.OK && (answer.Error == "" || answer.Hint == "" || len(refused) == 0) {
				t.Fatalf("got %d %s, and the refusals %v", reply.Code, reply.Body, refused)
			}
		}
		speak(byNATS, strings.NewReader(strings.Repeat(pub(report), times)), "")
		if a, b := byHTTP.Purse.Bill(), byNATS.Purse.Bill(); !slices.Equal(a, b) {
			t.Errorf("HTTP counts %+v, and NATS %+v", a, b)
		}
	})
}

// FuzzNATS checks that a session does not depend on how its bytes are split, and that
// nothing counts without the secret or the job's own subject.
func FuzzNATS(f *testing.F) {
	const report = `{"tokens":5}`
	for _, session := range []string{
		"CONNECT {\"verbose\":true}\r\nPING\r\n" + pub(report) + "pong\n",
		"sub _INBOX.a.* 1\r\nHPUB usage.job _INBOX.a.b 12 24\r\nNATS/1.0\r\n\r\n" + report + "\r\nUNSUB 1\r\n",
		"SUB > 1\r\nPUB other 12\r\n" + report + "\r\nPUB usage.job 99999999\r\n", "HPUB usage.job 5 2\r\n", "PUB usage.job -1\r\n", "\u2003connect\u2003{}\n",
	} {
		f.Add(session)
	}
	f.Fuzz(func(t *testing.T, session string) {
		whole, split, locked := newDesk(t), newDesk(t), newDesk(t)
		heard := speak(whole, strings.NewReader(session), "")
		again := speak(split, iotest.OneByteReader(strings.NewReader(session)), "")
		bill := whole.Purse.Bill()
		if len(heard) != len(again) || !slices.Equal(bill, split.Purse.Bill()) { // inboxes are answered in any order
			t.Errorf("whole, it counts %+v and hears %q; split, %+v and %q", bill, heard, split.Purse.Bill(), again)
		}
		if len(bill) > 0 && !strings.Contains(session, subject) {
			t.Errorf("another subject counts %+v", bill)
		}
		if speak(locked, strings.NewReader(session), "\xff is in no JSON"); len(locked.Purse.Bill()) > 0 {
			t.Errorf("without the secret, it counts %+v", locked.Purse.Bill())
		}
	})
}

func TestAReportHasAtMost16KiB(t *testing.T) {
	padded := func(size int) string { return `{"tokens":1}` + strings.Repeat(" ", size-len(`{"tokens":1}`)) }
	d := newDesk(t)
	post(t, d, strings.NewReader(padded(16<<10)))
	speak(d, strings.NewReader(pub(padded(16<<10))), "")
	for _, size := range []int{16<<10 + 1, 1 << 20} {
		for words, send := range map[string]func() (string, *strings.Reader){
			"larger than 16384 bytes": func() (string, *strings.Reader) {
				from := strings.NewReader(padded(size))
				return post(t, d, from).Body.String(), from
			},
			"Maximum Payload Violation": func() (string, *strings.Reader) {
				from := strings.NewReader(pub(padded(size)))
				return speak(d, from, ""), from
			},
			"Maximum Control Line Exceeded": func() (string, *strings.Reader) {
				from := strings.NewReader(padded(size))
				return speak(d, from, ""), from
			},
		} {
			if answer, from := send(); !strings.Contains(answer, words) || from.Size()-int64(from.Len()) > 32<<10 {
				t.Errorf("%s: got %q, with %d bytes unread", words, answer, from.Len())
			}
		}
	}
	if got := d.Purse.Bill().Total().Tokens; got != 2 {
		t.Errorf("%d tokens were counted", got)
	}
}
