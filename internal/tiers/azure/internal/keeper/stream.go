package keeper

import (
	"cmp"
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/libp2p/go-yamux/v5"
)

const (
	// Chunk is the most that the body of a message has.
	Chunk       = 60 << 10
	longestHead = 2 << 20
)

// A Stream carries messages, as python/wire.py lays them out, or plain bytes.
type Stream struct {
	*yamux.Stream
	session *Session
}

// Abort ends both ways at once. The keeper still takes what was written.
func (s *Stream) Abort() { _ = s.Reset() }

// Close is Abort.
func (s *Stream) Close() error { return s.Reset() }

// Send writes a message.
func (s *Stream) Send(head any, body []byte) error {
	text, err := json.Marshal(head)
	if err != nil {
		return err
	}
	lengths := binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint32(nil, uint32(len(text))), uint32(len(body)))
	if _, err := s.Write(slices.Concat(lengths, text, body)); err != nil {
		return cmp.Or(s.session.Err(), ErrRefused)
	}
	return nil
}

// ErrRefused is from Send, if the keeper takes no more. Its next message may say why.
var ErrRefused = errors.New("the sandbox's keeper broke off")

// Receive reads a message. If that is a *Failure, it is the error. There is io.EOF only between two.
func (s *Stream) Receive(head any) (body []byte, _ error) {
	var lengths [8]byte
	if _, err := io.ReadFull(s, lengths[:]); err != nil {
		return nil, cmp.Or(s.session.Err(), err)
	}
	first, second := binary.BigEndian.Uint32(lengths[:]), binary.BigEndian.Uint32(lengths[4:])
	if first > longestHead || second > Chunk {
		return nil, fmt.Errorf("the sandbox's keeper sent a message of %d and %d bytes", first, second)
	}
	both := make([]byte, first+second)
	if _, err := io.ReadFull(s, both); err != nil {
		return nil, cmp.Or(s.session.Err(), io.ErrUnexpectedEOF)
	}
	var failure Failure
	if err := cmp.Or(json.Unmarshal(both[:first], &failure), json.Unmarshal(both[:first], head)); err != nil {
		return nil, fmt.Errorf("read a message of the sandbox's keeper: %w", err)
	} else if failure.Errno != "" {
		return nil, &failure
	}
	return both[first:], nil
}

// Await reads the answer to a stream's request, for as long as ctx lasts. After an error the stream is closed.
func (s *Stream) Await(ctx context.Context, answer any) error {
	stop := context.AfterFunc(ctx, s.Abort)
	_, err := s.Receive(answer)
	if !stop() || err != nil {
		s.Abort()
		return s.session.explain(ctx, err)
	}
	return nil
}
