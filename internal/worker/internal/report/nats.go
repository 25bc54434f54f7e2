package report

import (
	"bufio"
	"crypto/subtle"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"strconv"
	"strings"
	"time"

	"sbx/jobs"
)

const (
	// Clients go by the version to tell what they may use.
	greeting = `INFO {"server_id":"sbx","server_name":"sbx","version":"2.10.0","proto":1,"host":"127.0.0.1","port":4222,"headers":true,"max_payload":%d,"auth_required":%t}` + "\r\n"
	// These bound a connection's subscriptions.
	mostInboxes, longestInbox = 128, 256
	// writeWait is how long a client that reads nothing can hold up its own reports.
	writeWait = time.Second
)

// A session is the little of the NATS protocol that a publisher needs. Nothing
// on it reaches a broker, so there is no other subject to touch or to read.
type session struct {
	*Desk
	conn    net.Conn
	in      *bufio.Reader
	pace    func()
	secret  string // until the client has given it
	verbose bool
	deaf    bool
	inboxes map[string]string // subjects, by subscription
}

// ServeNATS speaks to a stock NATS client until it hangs up. If there is a secret,
// the client must give it as its token. pace is called before each operation, and may hold it up.
func (d *Desk) ServeNATS(conn net.Conn, secret string, pace func()) {
	s := &session{Desk: d, conn: conn, in: bufio.NewReader(conn), pace: pace, secret: secret, inboxes: map[string]string{}}
	s.send(greeting, largest, secret != "")
	for {
		line, err := s.in.ReadSlice('\n')
		switch {
		case err == nil:
			err = s.obey(string(line))
		case errors.Is(err, bufio.ErrBufferFull):
			err = errLine
		default:
			return
		}
		if err != nil {
			s.Trail.Refuse(jobs.OnUsage, s.Subject, "a NATS client was cut off: "+err.Error(), "")
			s.send("-ERR '%s'\r\n", err)
			return
		}
	}
}

// send ignores failures: a job that has exited still has reports to be read.
func (s *session) send(format string, args ...any) {
	if !s.deaf {
		_ = s.conn.SetWriteDeadline(time.Now().Add(writeWait))
		_, err := fmt.Fprintf(s.conn, format, args...)
		s.deaf = err != nil
	}
}

// The texts are those of the NATS server, which clients know.
var (
	errProtocol = errors.New("Unknown Protocol Operation")    //nolint:staticcheck // see above
	errPayload  = errors.New("Maximum Payload Violation")     //nolint:staticcheck // see above
	errLine     = errors.New("Maximum Control Line Exceeded") //nolint:staticcheck // see above
	errSecret   = errors.New("Authorization Violation")       //nolint:staticcheck // see above
)

func (s *session) obey(line string) (err error) {
	words := strings.Fields(line)
	if len(words) == 0 {
		return nil
	}
	s.pace()
	switch verb, args := strings.ToUpper(words[0]), words[1:]; {
	case verb == "CONNECT":
		err = s.connect(strings.TrimSpace(line)[len(verb):])
	case s.secret != "":
		return errSecret
	case verb == "PING":
		s.send("PONG\r\n")
		return nil
	case verb == "PONG":
		return nil
	case verb == "PUB" && len(args) >= 2 && len(args) <= 3:
		err = s.publish(args[0], args[1:len(args)-1], "0", args[len(args)-1])
	case verb == "HPUB" && len(args) >= 3 && len(args) <= 4:
		err = s.publish(args[0], args[1:len(args)-2], args[len(args)-2], args[len(args)-1])
	case verb == "SUB" && len(args) >= 2 && len(args) <= 3:
		s.subscribe(args[0], args[len(args)-1])
	case verb == "UNSUB" && len(args) == 1:
		delete(s.inboxes, args[0])
	case verb != "UNSUB":
		return errProtocol
	}
	if err == nil && s.verbose {
		s.send("+OK\r\n")
	}
	return err
}

func (s *session) connect(text string) error {
	var options struct {
		Verbose bool   `json:"verbose"`
		Token   string `json:"auth_token"`
	}
	if json.Unmarshal([]byte(text), &options) != nil {
		return errProtocol
	}
	if s.secret != "" && subtle.ConstantTimeCompare([]byte(options.Token), []byte(s.secret)) == 0 {
		return errSecret
	}
	s.secret, s.verbose = "", options.Verbose
	return nil
}

func (s *session) subscribe(subject, id string) {
	if !strings.HasPrefix(subject, "_INBOX.") || len(subject)+len(id) > longestInbox {
		s.Trail.Refuse(jobs.OnUsage, subject, "a job cannot subscribe", "")
		s.send("-ERR 'Permissions Violation for Subscription to %q'\r\n", subject)
		return
	}
	if len(s.inboxes) >= mostInboxes { // those of requests that were answered long ago
		clear(s.inboxes)
	}
	s.inboxes[strings.Clone(id)] = strings.Clone(subject) // and not their whole line
}

func (s *session) publish(subject string, replyTo []string, headerSize, totalSize string) error {
	header, badHeader := strconv.ParseUint(headerSize, 10, 31)
	total, badTotal := strconv.ParseUint(totalSize, 10, 31)
	if badHeader != nil || badTotal != nil || header > total {
		return errProtocol
	} else if total > largest {
		return errPayload
	}
	message := make([]byte, total) // its line end is read as an empty line
	if _, err := io.ReadFull(s.in, message); err != nil {
		return errProtocol
	}
	if subject != s.Subject {
		s.Trail.Refuse(jobs.OnUsage, subject, "a job can publish only on its own subject", "publish on $SBX_USAGE_SUBJECT")
		s.send("-ERR 'Permissions Violation for Publish to %q'\r\n", subject)
		return nil
	}
	answer, _ := s.take(message[header:], true)
	for _, reply := range replyTo {
		for id, inbox := range s.inboxes {
			if prefix, wild := strings.CutSuffix(strings.Replace(inbox, ".>", ".*", 1), "*"); inbox == reply || wild && strings.HasPrefix(reply, prefix) {
				s.send("MSG %s %s %d\r\n%s\r\n", reply, id, len(answer), answer)
			}
		}
	}
	return nil
}
