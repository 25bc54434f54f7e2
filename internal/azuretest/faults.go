package azuretest

import (
	"net/http"
	"slices"
)

// A Call is a kind of request.
type Call string

// The calls that the fake serves.
const (
	Create    Call = "create"
	List      Call = "list"
	Get       Call = "get"
	Delete    Call = "delete"
	Exec      Call = "exec"
	WriteFile Call = "write file"
	ReadFile  Call = "read file"
	Decisions Call = "egress decisions"
)

// A Fault answers some requests with an error.
type Fault struct {
	Call   Call // empty for any
	Status int
	// RetryAfter, if set, is the value of that header.
	RetryAfter string
	// After lets the request have its effect first.
	After bool
	// Every nth request is hit, up to Times in all. Zero means each, and without end.
	Every, Times int

	seen, hit int
}

// Inject replaces the faults. Of several that hit a request, the first decides.
func (s *Server) Inject(faults ...Fault) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.faults = nil
	for _, fault := range faults {
		s.faults = append(s.faults, &fault)
	}
}

// Quirks are ways in which the service may behave. The zero value has none.
type Quirks struct {
	// SlowLooks is how often a new sandbox is said to be Creating. The first look does not find it at all.
	SlowLooks int
	// Failing makes new sandboxes end up Failed.
	Failing bool
	// Lax gives new sandboxes the inspection Partial, whatever was asked for.
	Lax bool
	// User, if set, runs the commands of new sandboxes in place of root.
	User string
	// PageSize is the length of a list's pages. Zero gives one bare array.
	PageSize int
	// NextHost, if set, is where the link to the next page leads.
	NextHost string
}

// Behave replaces the quirks.
func (s *Server) Behave(quirks Quirks) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.quirks = quirks
}

// Calls counts the requests of some kinds so far, or of all.
func (s *Server) Calls(kinds ...Call) (sum int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for call, n := range s.calls {
		if len(kinds) == 0 || slices.Contains(kinds, call) {
			sum += n
		}
	}
	return sum
}

func (s *Server) disturb(call Call, header http.Header, serve func() reply) reply {
	fault := s.faultFor(call)
	if fault == nil {
		return serve()
	}
	if fault.After {
		serve()
	}
	if fault.RetryAfter != "" {
		header.Set("Retry-After", fault.RetryAfter)
	}
	return failure(fault.Status, "Injected", "a fault of the test's making")
}

func (s *Server) faultFor(call Call) *Fault {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.calls[call]++
	for _, f := range s.faults {
		if f.Call != "" && f.Call != call || f.Times > 0 && f.hit == f.Times {
			continue
		}
		if f.seen++; f.seen%max(f.Every, 1) == 0 {
			f.hit++
			return f
		}
	}
	return nil
}
