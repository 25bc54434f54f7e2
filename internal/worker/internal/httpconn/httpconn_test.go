package httpconn

import (
	"bufio"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"
)

// get makes a request with a header of some size, on a connection of its own.
func get(t *testing.T, s *Server, size int) (status int, retryAfter string) {
	t.Helper()
	near, far := net.Pipe()
	defer func() { _ = near.Close() }()
	go s.Serve(t.Context(), far, http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	go io.WriteString(near, "GET / HTTP/1.1\r\nHost: a\r\nPadding: "+strings.Repeat("x", size)+"\r\n\r\n") //nolint:errcheck // it may be refused first
	resp, err := http.ReadResponse(bufio.NewReader(near), nil)
	if err != nil {
		t.Fatal(err)
	}
	defer resp.Body.Close()
	return resp.StatusCode, resp.Header.Get("Retry-After")
}

func TestHeadersHaveALargestSize(t *testing.T) {
	for size, want := range map[int]int{16<<10 - 100: 200, 21 << 10: 431} {
		if got, _ := get(t, &Server{}, size); got != want {
			t.Errorf("%d bytes: got %d, want %d", size, got, want)
		}
	}
}

func TestOnlySoManyRequestsAreOpen(t *testing.T) {
	for open, want := range map[int64]int{511: 200, 512: 503} {
		s := &Server{}
		s.running.Store(open)
		if got, _ := get(t, s, 0); got != want {
			t.Errorf("beside %d: got %d, want %d", open, got, want)
		}
	}
}

func TestRequestsHaveARate(t *testing.T) {
	now := time.Now()
	s := &Server{clock: func() time.Time { return now }}
	for _, allowance := range []int{200_000, 20_000} {
		for range allowance - 1 {
			s.allow()
		}
		last, _ := get(t, s, 0)
		if past, retryAfter := get(t, s, 0); last != 200 || past != 429 || retryAfter != "1" {
			t.Errorf("at %d: got %d, and then %d with Retry-After %q", allowance, last, past, retryAfter)
		}
		now = now.Add(time.Second)
	}
}
