package modelapi

import (
	"bytes"
	"cmp"
	"io"
	"slices"
	"strings"

	"sbx/internal/price"
)

// Reply is what a provider said about a call.
type Reply struct {
	ID, Model string // empty if the reply names none, as Bedrock's do not
	// Parts is the usage by model, the reply's own first. It is empty if the reply
	// gave none, and may fall short unless Final is set.
	Parts []Part
	// Final is set if the reply gave its final usage, and that is not all zeros.
	Final         bool
	FinishReasons []string // in the provider's words, by choice
	Cut           bool     // it stopped at its output cap
	Fault         Fault    // of an error inside the reply
}

// Part is what a call used of one model.
type Part struct {
	Model string // empty for the reply's own
	Usage price.Usage
}

// A framing finds the JSON documents in a body, for a meter.
type framing interface {
	// feed takes the next bytes, and returns those to pass on now.
	feed(p []byte) []byte
	// end returns what was held back.
	end() []byte
}

// Relay copies the decoded body of a 2xx reply to w, with at most one Write for
// each Read, and returns what the reply used. It leaves out the usage-only chunk
// of a Chat stream whose client did not ask for it; only then does it hold back
// an event until it is whole. It uses a few megabytes at most.
//
// It reads src to its end even after w fails. The error is that of src, or else
// that of w, and the Reply holds in either case.
func (r *Request) Relay(w io.Writer, src io.Reader, contentType string) (Reply, error) {
	m := &meter{request: r, service: r.Worst.Service}
	var frames framing
	if strings.HasPrefix(strings.ToLower(contentType), "application/vnd.amazon.eventstream") {
		frames = &eventStream{meter: m}
	}
	var readErr, writeErr error
	buf := make([]byte, 32<<10)
	for readErr == nil {
		var n int
		n, readErr = src.Read(buf)
		out := buf[:n]
		if frames != nil {
			out = frames.feed(out)
		} else if text := bytes.TrimLeft(out, " \t\r\n"); len(text) > 0 {
			frames = sniff(text[0], m)
			out = slices.Concat(out[:n-len(text)], frames.feed(text))
		}
		if frames != nil && readErr != nil {
			out = append(out, frames.end()...)
		}
		if len(out) > 0 && writeErr == nil {
			_, writeErr = w.Write(out)
		}
	}
	if readErr == io.EOF {
		readErr = nil
	} else {
		m.lost()
	}
	return m.reply(), cmp.Or(readErr, writeErr)
}

// sniff tells JSON from server-sent events, which compatible servers mislabel, by
// the first byte that is not white space.
func sniff(first byte, m *meter) framing {
	if first == '{' || first == '[' {
		return &jsonBody{meter: m, array: first == '['}
	}
	return &sse{meter: m, hide: m.request.optsIntoUsage() && !m.request.wantsUsage}
}

// jsonBody is one object, or an array of them that is a stream.
type jsonBody struct {
	meter         *meter
	array, closed bool
	doc           skimmer
}

func (j *jsonBody) feed(p []byte) []byte {
	for _, c := range p {
		switch {
		case j.doc.depth > 0 || c == '{' && !j.closed:
			if j.doc.add(c); j.doc.depth == 0 {
				j.meter.read(j.doc.take(), !j.array)
				j.closed = !j.array
			}
		case c == '{': // so the first was not the whole reply
			j.meter.spoilt = true
		case c == ']':
			j.closed = true
		}
	}
	return p
}

func (j *jsonBody) end() []byte {
	if !j.closed {
		j.meter.lost()
	}
	return nil
}
