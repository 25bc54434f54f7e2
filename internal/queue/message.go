package queue

import (
	"context"

	"github.com/nats-io/nats.go"
)

// hint publishes a message whose loss only delays something.
func (q *Queue) hint(subject, text string) { _ = q.nc.Publish(subject, []byte(text)) }

// A signal merges the notices that come before anyone looks.
type signal chan struct{}

func newSignal() signal { return make(signal, 1) }

func (s signal) raise() {
	select {
	case s <- struct{}{}:
	default:
	}
}

// listen turns hints into a signal.
func (q *Queue) listen(subject string) (_ <-chan struct{}, stop func(), err error) {
	heard := newSignal()
	stop, err = q.subscribe(func(*nats.Msg) { heard.raise() }, subject)
	return heard, stop, err
}

// subscribe passes the messages on some subjects to hear, until stop is called.
func (q *Queue) subscribe(hear nats.MsgHandler, subjects ...string) (stop func(), _ error) {
	var subs []*nats.Subscription
	stop = func() {
		for _, sub := range subs {
			_ = sub.Unsubscribe() // it ends with the connection too
		}
	}
	for _, subject := range subjects {
		sub, err := q.nc.Subscribe(subject, hear)
		if err != nil {
			stop()
			return nil, err
		}
		subs = append(subs, sub)
	}
	return stop, nil
}

// request sends a message once, and waits for the reply on a subject of the caller's choice.
func (q *Queue) request(ctx context.Context, subject, replyTo string, data []byte) (*nats.Msg, error) {
	sub, err := q.nc.SubscribeSync(replyTo)
	if err != nil {
		return nil, err
	}
	defer sub.Unsubscribe() //nolint:errcheck // it ends with the connection too
	if err := q.nc.PublishRequest(subject, replyTo, data); err != nil {
		return nil, err
	}
	return sub.NextMsgWithContext(ctx)
}
