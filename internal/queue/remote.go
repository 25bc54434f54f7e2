package queue

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go"

	"sbx/internal/access"
	"sbx/internal/input"
)

const (
	// remoteTry is shorter than tryTimeout, because a request to a node that has
	// just stopped is never answered, and the next goes to its successor.
	remoteTry = 4 * time.Second
	// keepAlive is the time between pings, of which two may go unanswered.
	keepAlive   = 2 * time.Second
	redialPause = 250 * time.Millisecond
)

// Remote is a broker across the network.
type Remote struct {
	URLs []string
	// TLS, if set, is required of the broker.
	TLS *tls.Config
	// Secret is that of a worker's token.
	Secret string
	// CredsFile holds a JWT with its seed, an nkey seed, or USER:PASSWORD.
	CredsFile string
}

// Addresses returns the URLs without any credentials that are in them.
func (r Remote) Addresses() string {
	addresses := make([]string, len(r.URLs))
	for i, text := range r.URLs {
		scheme, rest, found := strings.Cut(text, "://")
		if !found {
			scheme, rest = "nats", text
		}
		addresses[i] = scheme + "://" + rest[strings.LastIndexByte(rest, '@')+1:]
	}
	return strings.Join(addresses, ",")
}

// Dial connects to a broker, and waits for it if it cannot be reached. It fails
// if the broker refuses the credential or is not the one expected.
func Dial(ctx context.Context, role Role, remote Remote, log *slog.Logger) (*Queue, error) {
	options, err := remote.options()
	if err != nil {
		return nil, err
	}
	log = log.With("broker", remote.Addresses())
	var told bool // the client calls its handlers one at a time
	options = append(options, nats.ReconnectHandler(func(*nats.Conn) {
		told = false
		log.Info("reached the broker again")
	}), nats.ReconnectErrHandler(func(_ *nats.Conn, err error) {
		if refusal := refusalOf(err); refusal != nil && !told {
			told = true
			log.Error("cannot join the broker again", "error", refusal, "hint", input.HintOf(refusal))
		}
	}))
	for first := true; ; first = false {
		q := &Queue{tryTimeout: remoteTry, stuckHint: "check that most nodes of the broker are up, with JetStream on and room on their disks"}
		err := q.connect(strings.Join(remote.URLs, ","), role, func(err error) { log.Warn("lost the broker", "error", err) }, options...)
		if err == nil {
			if _, err := q.nc.TLSConnectionState(); err != nil && !remote.OnLoopback() {
				log.Warn("the connection to the broker is not encrypted")
			}
			return q, nil
		}
		if refusal := refusalOf(err); refusal != nil {
			return nil, fmt.Errorf("%s: %w", remote.Addresses(), refusal)
		}
		if first {
			log.Warn("cannot reach the broker; waiting for it", "error", err)
		}
		if err := pause(ctx, 2*redialPause); err != nil {
			return nil, err
		}
	}
}

// OnLoopback reports whether every address is on this machine.
func (r Remote) OnLoopback() bool {
	return !slices.ContainsFunc(strings.Split(r.Addresses(), ","), func(address string) bool {
		u, err := url.Parse(address)
		return err != nil || !access.Loopback(u.Hostname())
	})
}

func (r Remote) options() ([]nats.Option, error) {
	for _, text := range r.URLs {
		if !strings.Contains(text, "://") {
			text = "nats://" + text
		}
		// The parser's own error would quote a password.
		if u, err := url.Parse(text); err != nil || u.Hostname() == "" || u.Scheme != "nats" && u.Scheme != "tls" {
			return nil, input.WithHint(errors.New("the broker's address is not a NATS URL"), "write nats://HOST:4222 or tls://HOST:4222, and put commas between several")
		}
	}
	options := []nats.Option{
		nats.PingInterval(keepAlive), nats.MaxPingsOutstanding(2), nats.FlusherTimeout(5 * keepAlive), nats.ReconnectOnFlusherError(),
		nats.ReconnectWait(redialPause), nats.ReconnectJitter(redialPause, redialPause),
	}
	if r.TLS != nil {
		options = append(options, nats.Secure(r.TLS))
	}
	if r.Secret != "" { // the server's own list of addresses is of no use behind a relay
		options = append(options, nats.UserInfo(string(access.Worker), r.Secret), nats.IgnoreDiscoveredServers())
	}
	if r.CredsFile == "" {
		return options, nil
	}
	credential, err := credentialIn(r.CredsFile)
	return append(options, credential), err
}

func credentialIn(file string) (nats.Option, error) {
	const hint = "give a NATS .creds file, a file with an nkey seed, or one with the line USER:PASSWORD"
	data, err := os.ReadFile(file)
	if err != nil {
		return nil, input.WithHint(fmt.Errorf("read the broker's credential: %w", err), hint)
	}
	text := string(bytes.TrimSpace(bytes.TrimPrefix(data, []byte("\xef\xbb\xbf"))))
	if strings.Contains(text, "BEGIN NATS USER JWT") {
		return nats.UserCredentials(file), nil
	}
	if user, password, ok := strings.Cut(text, ":"); ok && !strings.Contains(text, "\n") {
		return nats.UserInfo(user, password), nil
	}
	option, err := nats.NkeyOptionFromSeed(file)
	if err != nil {
		return nil, input.WithHint(fmt.Errorf("%s holds no credential for the broker", file), hint)
	}
	return option, nil
}

// refusalOf explains an error that trying again would not cure, or returns nil.
func refusalOf(err error) error {
	switch {
	case isAny(err, nats.ErrAuthorization, nats.ErrAuthRevoked, nats.ErrAuthExpired):
		return input.WithHint(errors.New("the broker refuses the credential: it is missing, wrong or revoked"),
			"get a new token with sbx token worker on the server; for a broker of your own, check --nats-creds")
	case errors.Is(err, access.ErrWrongServer):
		return input.WithHint(access.ErrWrongServer, access.WrongServerHint)
	case errors.As(err, new(*tls.CertificateVerificationError)):
		return input.WithHint(err, "name the certificate of the broker's authority with --nats-ca")
	case errors.Is(err, nats.ErrSecureConnWanted):
		return input.WithHint(errors.New("the broker offers no TLS"), "check the address")
	}
	return nil
}

// Guard returns a context that also ends, with the cause, if the connection is
// closed for good, as when its credential is revoked.
func (q *Queue) Guard(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	go func() {
		select {
		case <-q.closed:
			cancel(q.Err())
		case <-ctx.Done():
		}
	}()
	return ctx, func() { cancel(nil) }
}

// Err returns why the connection is closed for good, or nil if it is not.
func (q *Queue) Err() error {
	if !q.nc.IsClosed() {
		return nil
	}
	cause := q.nc.LastError()
	if cause == nil {
		return nats.ErrConnectionClosed
	} else if refusal := refusalOf(cause); refusal != nil {
		return refusal
	}
	return fmt.Errorf("the broker closed the connection: %w", cause)
}

// Replicas returns how many copies of a new store suit the broker.
func (q *Queue) Replicas() int {
	if q.nc.ConnectedClusterName() != "" {
		return 3
	}
	return 1
}
