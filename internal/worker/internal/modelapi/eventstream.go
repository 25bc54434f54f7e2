package modelapi

import (
	"encoding/binary"
	"hash/crc32"
	"strings"
)

// A frame is a prelude (its length, that of its headers, a checksum of the two),
// the headers, a payload, and a checksum of all that.
const (
	preludeSize  = 12
	checksumSize = 4
	maxFrame     = 1 << 20 // a larger one holds content, and is passed over
)

// eventStream is AWS's binary stream of events.
type eventStream struct {
	meter *meter
	frame []byte
	size  int64 // of the frame, once its prelude is read
	skip  int64 // bytes that are left of a frame that is too large
	doc   skimmer
}

func (e *eventStream) feed(p []byte) []byte {
	for rest := p; len(rest) > 0 && !e.meter.spoilt; {
		if e.skip > 0 {
			n := min(e.skip, int64(len(rest)))
			rest, e.skip = rest[n:], e.skip-n
			continue
		}
		want := int(max(e.size, preludeSize))
		n := min(want-len(e.frame), len(rest))
		e.frame, rest = append(e.frame, rest[:n]...), rest[n:]
		if len(e.frame) == want {
			e.step()
		}
	}
	return p
}

func (e *eventStream) end() []byte { return nil }

// step takes a whole prelude or a whole frame. Each ends in its checksum.
func (e *eventStream) step() {
	end := len(e.frame) - checksumSize
	size, headers := int64(binary.BigEndian.Uint32(e.frame)), int64(binary.BigEndian.Uint32(e.frame[4:]))
	switch {
	case crc32.ChecksumIEEE(e.frame[:end]) != binary.BigEndian.Uint32(e.frame[end:]), size < preludeSize+headers+checksumSize:
		e.meter.spoilt = true
	case size > maxFrame:
		e.frame, e.skip = e.frame[:0], size-preludeSize
	case e.size == 0:
		e.size = size
	default:
		e.event(stringHeaders(e.frame[preludeSize:preludeSize+headers]), e.frame[preludeSize+headers:end])
		e.frame, e.size = e.frame[:0], 0
	}
}

func (e *eventStream) event(headers map[string]string, payload []byte) {
	switch {
	case oneOf(headers[":message-type"], "exception error"):
		if !strings.EqualFold(headers[":exception-type"], "validationException") {
			e.meter.Fault = Passing
		}
	case oneOf(headers[":event-type"], "messageStop metadata"):
		for _, c := range payload {
			e.doc.add(c)
		}
		e.meter.read(e.doc.take(), false)
	}
}

// stringHeaders reads a frame's headers, up to one that is not a string. Bedrock
// sends no other kind.
func stringHeaders(p []byte) map[string]string {
	const stringType = 7
	headers := map[string]string{}
	for len(p) > 0 {
		nameEnd := 1 + int(p[0])
		if len(p) < nameEnd+3 || p[nameEnd] != stringType {
			break
		}
		end := nameEnd + 3 + int(binary.BigEndian.Uint16(p[nameEnd+1:]))
		if len(p) < end {
			break
		}
		headers[string(p[1:nameEnd])], p = string(p[nameEnd+3:end]), p[end:]
	}
	return headers
}
