package azuretest

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
)

// Sandbox is what was asked for, and how it stands.
type Sandbox struct {
	ID    string `json:"id"`
	State string `json:"state"`
	Request
}

// Request is the body of a create.
type Request struct {
	SourcesRef struct {
		DiskImage struct {
			Name     string `json:"name"`
			IsPublic bool   `json:"isPublic"`
		} `json:"diskImage"`
	} `json:"sourcesRef"`
	Resources struct {
		CPU    string `json:"cpu"`
		Memory string `json:"memory"`
	} `json:"resources"`
	Lifecycle struct {
		AutoSuspendPolicy struct {
			Enabled  bool   `json:"enabled"`
			Interval int    `json:"interval"`
			Mode     string `json:"mode"`
		} `json:"autoSuspendPolicy"`
		AutoDeletePolicy struct {
			Enabled                 bool `json:"enabled"`
			DeleteIntervalInSeconds int  `json:"deleteIntervalInSeconds"`
		} `json:"autoDeletePolicy"`
	} `json:"lifecycle"`
	Labels       map[string]string `json:"labels,omitempty"`
	EgressPolicy *Policy           `json:"egressPolicy,omitempty"`
}

// size returns the cores and MiB of a request that is valid.
func (r Request) size() (cores float64, memory int, _ error) {
	disk, asked := r.SourcesRef.DiskImage, r.Resources
	if !disk.IsPublic || disk.Name != "ubuntu" && disk.Name != "python-3.13" {
		return 0, 0, fmt.Errorf("there is no public disk image %q", disk.Name)
	}
	if !slices.Contains([]string{"", "Memory", "Disk"}, r.Lifecycle.AutoSuspendPolicy.Mode) {
		return 0, 0, errors.New("there is no such mode of suspension")
	}
	for quarters := 1; quarters <= 8; quarters *= 2 {
		if asked.CPU == fmt.Sprint(250*quarters, "m") && asked.Memory == fmt.Sprint(512*quarters, "Mi") {
			return float64(quarters) / 4, 512 * quarters, r.EgressPolicy.validate()
		}
	}
	return 0, 0, fmt.Errorf("there is no size %+v", asked)
}

// Sandboxes returns those that have not been deleted, oldest first.
func (s *Server) Sandboxes() []Sandbox {
	s.mu.Lock()
	defer s.mu.Unlock()
	all := []Sandbox{}
	for _, m := range s.machines {
		all = append(all, m.Sandbox)
	}
	return all
}

// Stop ends the processes of a sandbox and leaves it Stopped, as its owner could.
func (s *Server) Stop(id string) error {
	m := s.find(id)
	if m == nil {
		return errors.New("there is no sandbox " + id)
	}
	s.mu.Lock()
	m.State = "Stopped"
	s.mu.Unlock()
	return m.box.Kill()
}

func (s *Server) create(r *http.Request) reply {
	m := &machine{server: s, Sandbox: Sandbox{ID: strings.ToLower(rand.Text()), State: "Creating"}}
	if err := decode(r, &m.Request); err != nil {
		return failure(http.StatusBadRequest, "InvalidRequest", err)
	}
	cores, memory, err := m.size()
	if err != nil {
		return failure(http.StatusBadRequest, "InvalidRequest", err)
	}
	s.mu.Lock()
	m.quirks = s.quirks
	s.mu.Unlock()
	if m.quirks.Lax && m.EgressPolicy != nil {
		m.EgressPolicy.TrafficInspection = "Partial"
	}
	if err := m.boot(cores, memory); err != nil {
		return failure(http.StatusInternalServerError, "InternalError", err)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	m.number, s.machines = s.made, append(s.machines, m)
	s.made++
	return reply{http.StatusCreated, m.Sandbox}
}

func (s *Server) get(m *machine, _ *http.Request) reply {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch m.looks++; {
	case m.State != "Creating":
	case m.looks > m.quirks.SlowLooks && m.quirks.Failing:
		m.State = "Failed"
	case m.looks > m.quirks.SlowLooks:
		m.State = "Running"
	case m.looks == 1:
		return failure(http.StatusNotFound, "SandboxNotFound", m.ID)
	}
	return reply{http.StatusOK, m.Sandbox}
}

func (s *Server) delete(m *machine, _ *http.Request) reply {
	s.mu.Lock()
	s.machines = slices.DeleteFunc(s.machines, func(other *machine) bool { return other == m })
	s.mu.Unlock()
	if err := m.close(); err != nil {
		return failure(http.StatusInternalServerError, "InternalError", err)
	}
	return reply{status: http.StatusAccepted}
}

func (s *Server) list(r *http.Request) reply {
	query := r.URL.Query()
	after, _ := strconv.Atoi(query.Get("after"))
	s.mu.Lock()
	defer s.mu.Unlock()
	found := []Sandbox{}
	for _, m := range s.machines {
		if m.number < after || !m.has(query.Get("labels")) {
			continue
		}
		if size := s.quirks.PageSize; size > 0 && len(found) == size {
			query.Set("after", strconv.Itoa(m.number))
			next := "https://" + cmp.Or(s.quirks.NextHost, r.Host) + sandboxes + "?" + query.Encode()
			return reply{http.StatusOK, map[string]any{"value": found, "nextLink": next}}
		}
		found = append(found, m.Sandbox)
	}
	if s.quirks.PageSize > 0 {
		return reply{http.StatusOK, map[string]any{"value": found}}
	}
	return reply{http.StatusOK, found}
}

// has reports whether the sandbox has all labels of a list such as "a=1,b=2".
func (s Sandbox) has(labels string) bool {
	for pair := range strings.SplitSeq(labels, ",") {
		if name, value, _ := strings.Cut(pair, "="); s.Labels[name] != value {
			return false
		}
	}
	return true
}

func (s *Server) find(id string) *machine {
	s.mu.Lock()
	defer s.mu.Unlock()
	if i := slices.IndexFunc(s.machines, func(m *machine) bool { return m.ID == id }); i >= 0 {
		return s.machines[i]
	}
	return nil
}

// on serves a request about a sandbox that exists.
func (s *Server) on(serve func(*machine, *http.Request) reply) func(*http.Request) reply {
	return func(r *http.Request) reply {
		if m := s.find(r.PathValue("id")); m != nil {
			return serve(m, r)
		}
		return failure(http.StatusNotFound, "SandboxNotFound", r.PathValue("id"))
	}
}

// running is on for one that runs.
func (s *Server) running(serve func(*machine, *http.Request) reply) func(*http.Request) reply {
	return s.on(func(m *machine, r *http.Request) reply {
		s.mu.Lock()
		state := m.State
		s.mu.Unlock()
		if state != "Running" {
			return failure(http.StatusConflict, "SandboxNotRunning", "it is "+state)
		}
		return serve(m, r)
	})
}
