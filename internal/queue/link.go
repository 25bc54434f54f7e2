package queue

import (
	"context"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"net"
	"sync"
	"sync/atomic"

	"github.com/nats-io/nats.go"
)

// A link is a stream of bytes between a scheduler and a worker, made of plain
// messages. Each starts with its offset in the stream; one with nothing more ends
// the link. Nothing is sent twice, so a link breaks where a message may have been lost.
const (
	linkPiece = 128 << 10
	// linkWindow is how much may be on its way, which keeps the broker's buffers small.
	linkWindow = 2 << 20
	offsetSize = 8
)

func schedulersEnd(id string) string { return "sbx.link." + id }
func workersEnd(id string) string    { return AsWorker.inbox() + ".link." + id }

type link struct {
	nc         *nats.Conn
	pipe       net.Conn // the far end of what the user has
	here, peer string

	received, confirmed uint64 // for the subscription's goroutine only
	taken               atomic.Uint64
	room                signal

	open context.Context
	shut func()
}

func (q *Queue) openLink(here, peer string) (net.Conn, error) {
	near, far := net.Pipe()
	l := &link{nc: q.nc, pipe: far, here: here, peer: peer, room: newSignal()}
	l.open, l.shut = context.WithCancel(q.connection())
	data, err := q.nc.Subscribe(here, l.receive)
	receipts, failure := q.nc.Subscribe(here+".taken", func(msg *nats.Msg) {
		if len(msg.Data) == offsetSize {
			l.taken.Store(binary.BigEndian.Uint64(msg.Data))
			l.room.raise()
		}
	})
	context.AfterFunc(l.open, func() { _, _, _ = far.Close(), data.Unsubscribe(), receipts.Unsubscribe() })
	if err = errors.Join(err, failure); err != nil {
		l.shut()
		return nil, err
	}
	go l.send()
	return near, nil
}

// receive also gets the broker's empty notice that nobody listens at the other end.
func (l *link) receive(msg *nats.Msg) {
	if len(msg.Data) <= offsetSize || binary.BigEndian.Uint64(msg.Data) != l.received {
		l.shut()
		return
	}
	n, err := l.pipe.Write(msg.Data[offsetSize:])
	if l.received += uint64(n); err == nil && l.received-l.confirmed >= linkWindow/4 {
		l.confirmed, err = l.received, l.nc.Publish(l.peer+".taken", binary.BigEndian.AppendUint64(nil, l.received))
	}
	if err != nil {
		l.shut()
	}
}

func (l *link) send() {
	defer l.shut()
	piece := make([]byte, offsetSize+linkPiece)
	for sent := uint64(0); ; {
		for sent-l.taken.Load() >= linkWindow && l.open.Err() == nil {
			select {
			case <-l.room:
			case <-l.open.Done():
			}
		}
		n, err := l.pipe.Read(piece[offsetSize:])
		binary.BigEndian.PutUint64(piece, sent)
		if (n > 0 || err != nil) && l.nc.PublishRequest(l.peer, l.here, piece[:offsetSize+n]) != nil || err != nil {
			return
		}
		sent += uint64(n)
	}
}

// DialWorker opens a link to a worker.
func (q *Queue) DialWorker(ctx context.Context, worker string) (net.Conn, error) {
	id := rand.Text()
	conn, err := q.openLink(schedulersEnd(id), workersEnd(id))
	if err != nil {
		return nil, err
	}
	if err := q.askWorker(ctx, worker, "dial", id); err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	return conn, nil
}

// askWorker waits for a worker's word that it has done something. That comes on a
// subject of links, since a worker may not publish on those of a scheduler's replies.
func (q *Queue) askWorker(ctx context.Context, worker, verb, text string) error {
	_, err := q.request(ctx, workerSubject(worker, verb), schedulersEnd(rand.Text()), []byte(text))
	return err
}

// ListenForLinks accepts those that schedulers open to a worker.
func (q *Queue) ListenForLinks(worker string) (net.Listener, error) {
	l := &linkListener{conns: make(chan net.Conn), closed: make(chan struct{})}
	sub, err := q.nc.Subscribe(workerSubject(worker, "dial"), func(msg *nats.Msg) {
		id := string(msg.Data)
		if !token().MatchString(id) {
			return
		}
		conn, err := q.openLink(workersEnd(id), schedulersEnd(id))
		if err != nil {
			return
		}
		select {
		case l.conns <- conn:
			_ = msg.Respond(nil) // the scheduler dials again
		case <-l.closed:
			_ = conn.Close()
		}
	})
	l.close = sync.OnceValue(func() error {
		close(l.closed)
		return sub.Unsubscribe()
	})
	return l, err
}

type linkListener struct {
	conns  chan net.Conn
	closed chan struct{}
	close  func() error
}

func (l *linkListener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.conns:
		return conn, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (l *linkListener) Close() error { return l.close() }
func (*linkListener) Addr() net.Addr { return &net.UnixAddr{Net: "nats"} }
