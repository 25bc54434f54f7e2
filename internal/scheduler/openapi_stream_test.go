package scheduler_test

import (
	"bufio"
	"bytes"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

// Each allows one protocol, without TLS.
var (
	http1 = func(p *http.Protocols) { p.SetHTTP1(true) }
	http2 = func(p *http.Protocols) { p.SetUnencryptedHTTP2(true) }
)

// listen serves a handler over one protocol until the test ends.
func listen(t *testing.T, protocol func(*http.Protocols), handler http.Handler) *httptest.Server {
	server := httptest.NewUnstartedServer(handler)
	server.Config.Protocols = new(http.Protocols)
	protocol(server.Config.Protocols)
	server.Start()
	t.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
	})
	return server
}

// A stream is a request on a real connection, whose bodies may both be under way.
type stream struct {
	a        *checkedAPI
	request  string
	input    *io.PipeWriter
	sent     string
	response *http.Response
	output   *bufio.Reader
	received bytes.Buffer
}

// open returns once the response has begun. Given a head, which may be empty, the
// request has a body that starts with that and stays open.
func (a *checkedAPI) open(protocol func(*http.Protocols), token string, status int, request string, head ...string) *stream {
	t := a.t
	t.Helper()
	server, transport := listen(t, protocol, a.public), &http.Transport{Protocols: new(http.Protocols)}
	protocol(transport.Protocols)
	s := &stream{a: a, request: request, sent: strings.Join(head, "")}
	var rest, body io.Reader
	if rest, s.input = io.Pipe(); head != nil {
		body = io.MultiReader(strings.NewReader(s.sent), rest)
	}
	t.Cleanup(func() { _ = s.input.Close() })
	method, target, _ := strings.Cut(request, " ")
	r, err := http.NewRequestWithContext(t.Context(), method, server.URL+target, body)
	must(t, err)
	r.Header.Set("Authorization", "Bearer "+token)
	s.response, err = transport.RoundTrip(r) //nolint:bodyclose // the stream's close does
	must(t, err)
	if s.output = bufio.NewReader(s.response.Body); s.response.StatusCode != status {
		t.Fatalf("%s: got %d, want %d: %s", request, s.response.StatusCode, status, s.finish())
	}
	return s
}

func (s *stream) write(text string) {
	s.a.t.Helper()
	_, err := io.WriteString(s.input, text)
	must(s.a.t, err)
	s.sent += text
}

func (s *stream) line() string {
	s.a.t.Helper()
	line, err := s.output.ReadString('\n')
	if s.received.WriteString(line); err != nil {
		s.a.t.Fatalf("%s: %v after %s", s.request, err, &s.received)
	}
	return line
}

func next[T any](s *stream) T {
	s.a.t.Helper()
	return fromJSON[T](s.a.t, s.line())
}

// finish ends the request's body, returns the rest of the response's, and closes the stream.
func (s *stream) finish() string {
	s.a.t.Helper()
	must(s.a.t, s.input.Close())
	rest, err := io.ReadAll(s.output)
	must(s.a.t, err)
	s.received.Write(rest)
	s.close()
	return string(rest)
}

// close holds what was sent and read against the document.
func (s *stream) close() {
	s.a.t.Helper()
	_, _ = s.input.Close(), s.response.Body.Close()
	s.a.check(s.request, bytesBody(s.sent), s.response.StatusCode, s.response.Header, s.received.Bytes())
}
