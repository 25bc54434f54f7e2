package jobspec

import (
	"cmp"
	"time"

	"sbx/capability"
	"sbx/internal/input"
	"sbx/internal/lazy"
	"sbx/jobs"
)

// Sandbox describes a persistent sandbox that is to be made.
type Sandbox struct {
	// Name, if given, can stand for the id, and no other live sandbox may have it.
	Name string `json:"name,omitempty"`
	// From names a checkpoint to start from. Its capability, variables and context
	// hold for the new sandbox, unless they are given here.
	From string `json:"from,omitempty"`
	// Capability is nil for the default.
	Capability *capability.Capability `json:"capability,omitempty"`
	// Env and Context are those of every command, and lie under its own.
	Env     map[string]string `json:"env,omitempty"`
	Context map[string]any    `json:"context,omitempty"`
	// Labels and Requires are as in jobs.Job.
	Labels   map[string]string `json:"labels,omitempty"`
	Requires map[string]string `json:"requires,omitempty"`
	// IdleSeconds is zero for jobs.DefaultIdle.
	IdleSeconds float64 `json:"idle_seconds,omitempty"`
}

// Job returns the job whose needs and limits the sandbox has. It has no command.
func (s *Sandbox) Job() *jobs.Job {
	return &jobs.Job{Capability: s.Capability, Env: s.Env, Context: s.Context, Labels: s.Labels, Requires: s.Requires}
}

// Idle returns how long the sandbox lasts unused.
func (s *Sandbox) Idle() time.Duration {
	return cmp.Or(time.Duration(s.IdleSeconds*float64(time.Second)), jobs.DefaultIdle)
}

// Validate returns the first fault in a spec that has its capability.
func (s *Sandbox) Validate() error {
	if s.Name != "" {
		if err := CheckName("name", s.Name); err != nil {
			return err
		}
	}
	job := s.Job()
	return cmp.Or(checkSeconds("idle_seconds", s.IdleSeconds), checkEnv(job), checkRequires(job), s.Capability.Validate())
}

var validName = lazy.Regexp(`^[a-zA-Z0-9][a-zA-Z0-9_.-]{0,127}$`)

// CheckName returns the fault in the name of a sandbox, a checkpoint or a tool, which a key gave.
func CheckName(key, name string) error {
	if !validName().MatchString(name) {
		return fault(key, "use up to 128 letters, digits and _ . -, and start with a letter or digit", "%s is not a valid name", input.Quote(name))
	}
	return nil
}

func checkSeconds(key string, seconds float64) error {
	if seconds != 0 && !(seconds >= 0.001 && seconds <= 1e9) {
		return fault(key, "leave it out for the default", "must be from 0.001 to 1000000000")
	}
	return nil
}

// ExecJob returns the command as a job under a sandbox's capability, or the first fault in it.
func ExecJob(e *jobs.Exec, c *capability.Capability) (*jobs.Job, error) {
	own := *c
	own.Limits.TimeoutSeconds = cmp.Or(e.TimeoutSeconds, c.Limits.TimeoutSeconds)
	own.Limits.MaxOutputBytes = cmp.Or(e.MaxOutputBytes, c.Limits.MaxOutputBytes)
	job := &jobs.Job{Command: e.Command, Shell: e.Shell, Code: e.Code, Language: e.Language, Env: e.Env, Stdin: e.Stdin, Context: e.Context, Capability: &own}
	if problem := cmp.Or(argProblem(e.Dir), argProblem(e.User)); problem != "" {
		return nil, fault("cwd or user", "name a folder and a user of the sandbox", "%s", problem)
	}
	if e.MaxOutputBytes != 0 {
		if err := own.Validate(); err != nil {
			return nil, err
		}
	}
	return job, cmp.Or(checkSeconds("timeout_seconds", e.TimeoutSeconds), CheckCommand(job), checkEnv(job))
}
