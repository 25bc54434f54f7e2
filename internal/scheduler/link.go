package scheduler

import (
	"bytes"
	"context"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"time"

	"sbx/internal/api"
	"sbx/jobs"
)

const (
	dialTry = 2 * time.Second
	// A worker that a scheduler has not heard for so long, though it could have, is gone.
	fleetGrace, localGrace = 5 * time.Second, time.Second
)

var errWorkerGone = errors.New("its worker is gone")

// newLinks returns a transport on which the host of a URL stands for a worker.
func (s *Scheduler) newLinks() *http.Transport {
	t := &http.Transport{Protocols: new(http.Protocols), HTTP2: api.Multiplexing(), IdleConnTimeout: 30 * time.Second, DisableCompression: true}
	t.Protocols.SetUnencryptedHTTP2(true)
	t.HTTP2.SendPingTimeout, t.HTTP2.PingTimeout = api.LinkPing, api.LinkPatience
	t.DialContext = func(ctx context.Context, _, address string) (net.Conn, error) {
		host, _, _ := net.SplitHostPort(address)
		name, _ := hex.DecodeString(host)
		return s.dial(ctx, string(name))
	}
	return t
}

func workerURL(worker, path string) string {
	return "http://" + hex.EncodeToString([]byte(worker)) + path
}

// gone reports whether a worker has been silent for too long to wait for.
func (s *Scheduler) gone(worker string) bool {
	grace := localGrace
	if s.Fleet != nil {
		grace = fleetGrace
	}
	return s.roster.Age() > grace && !slices.ContainsFunc(s.roster.Workers(), func(w jobs.Worker) bool { return w.Name == worker })
}

func (s *Scheduler) dial(ctx context.Context, worker string) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, longestWait)
	defer cancel()
	for {
		trying, cancel := context.WithTimeout(ctx, dialTry)
		conn, err := s.Queue.DialWorker(trying, worker)
		switch cancel(); {
		case err == nil:
			return conn, nil
		case s.gone(worker):
			return nil, errWorkerGone
		}
		select {
		case <-time.After(recheck / 5):
		case <-ctx.Done():
			return nil, fmt.Errorf("cannot reach the worker %s: %w", worker, err)
		}
	}
}

// send makes a request of a worker for a user. An answer that is no success gives an *api.Fault.
func (s *Scheduler) send(ctx context.Context, method, url string, body io.Reader, size int64) (*http.Response, error) {
	req, err := http.NewRequestWithContext(ctx, method, url, body)
	if err != nil {
		return nil, err
	}
	req.ContentLength, req.Header[api.HeaderUser] = size, []string{userIn(ctx)}
	resp, err := s.links.RoundTrip(req)
	if err == nil && resp.StatusCode != http.StatusOK {
		defer resp.Body.Close()
		return nil, api.ReadFault(resp)
	}
	return resp, err
}

// ask is send for JSON. It asks again if the link breaks, so the request must be safe to repeat.
func ask[T any](ctx context.Context, s *Scheduler, method, worker, path string, value any) (answer T, err error) {
	data, err := json.Marshal(value)
	if err != nil {
		return answer, err
	}
	for range 3 {
		var resp *http.Response
		if resp, err = s.send(ctx, method, workerURL(worker, path), bytes.NewReader(data), int64(len(data))); err == nil {
			err = json.NewDecoder(resp.Body).Decode(&answer)
			_ = resp.Body.Close()
		}
		if err == nil || ctx.Err() != nil || errors.Is(err, errWorkerGone) || errors.As(err, new(*api.Fault)) {
			break
		}
	}
	return answer, err
}

func hasCode(err error, code string) bool {
	fault := (*api.Fault)(nil)
	return errors.As(err, &fault) && fault.Code == code
}
