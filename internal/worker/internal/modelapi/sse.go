package modelapi

// maxHeld is the most of an event that is held back. A usage-only chunk is far
// smaller, so a larger event is passed on as it comes.
const maxHeld = 16 << 10

// sse is a stream of server-sent events.
type sse struct {
	meter *meter
	hide  bool // leave out usage-only chunks
	doc   skimmer

	column  int  // bytes of the line so far
	notData bool // the line is not, or will not be, a data field
	afterCR bool // a line feed now belongs to the line that has ended

	out     []byte // to pass on; from eventAt, the event that has not ended
	eventAt int
	size    int  // of that event
	hidden  bool // the last event was left out
	passed  int  // the bytes of out that feed has returned
}

func (s *sse) feed(p []byte) []byte {
	s.out = s.out[:copy(s.out, s.out[s.passed:])]
	s.eventAt = 0
	for _, c := range p {
		s.add(c)
	}
	if s.passed = s.eventAt; !s.hide || s.size > maxHeld {
		s.passed = len(s.out)
	}
	return s.out[:s.passed:s.passed]
}

func (s *sse) add(c byte) {
	const field = "data:"
	secondHalf := s.afterCR && c == '\n'
	s.afterCR = c == '\r'
	if secondHalf && s.size == 0 { // of the line that ended the last event
		if !s.hidden {
			s.out = append(s.out, c)
			s.eventAt = len(s.out)
		}
		return
	}
	s.out = append(s.out, c)
	s.size++
	switch {
	case secondHalf:
	case c == '\r', c == '\n':
		if s.column == 0 {
			s.endEvent()
		}
		s.column, s.notData = 0, false
	case s.column < len(field):
		s.notData = s.notData || c != field[s.column]
		s.column++
	case !s.notData:
		s.doc.add(c)
	}
}

func (s *sse) endEvent() {
	doc := s.doc.take()
	usageOnly := len(doc) > 0 && s.meter.read(doc, false)
	if s.hidden = usageOnly && s.hide && s.size <= maxHeld; s.hidden {
		s.out = s.out[:s.eventAt]
	}
	s.eventAt, s.size = len(s.out), 0
}

// end takes a last event that lacks its blank line, if its JSON is whole.
func (s *sse) end() []byte {
	s.endEvent()
	return s.out[min(s.passed, len(s.out)):]
}
