package native

import (
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"sbx/internal/tiers"
	"sbx/internal/tiers/host"
)

// Shared prepares a sandbox that shares the host's namespaces: its folders have
// host paths, and a subreaper holds its processes. The caller passes the config
// to New, or calls Abandon.
func Shared(h *host.Host, spec tiers.Spec, start string) (Config, error) {
	if _, err := os.Stat("/proc/thread-self/children"); err != nil {
		return Config{}, fmt.Errorf("this kernel does not list a process's children, so none could be tracked: %w", err)
	}
	dir, err := h.NewSharedScratch(spec.Handover)
	if err != nil {
		return Config{}, err
	}
	reaper, err := h.Fork(0)
	if err != nil {
		return Config{}, errors.Join(err, dir.Remove())
	}
	config := Config{Host: h, Limits: spec.Capability.Limits, Scratch: dir, Init: reaper, Dir: start, Info: dir.HostInfo(h.View.Path)}
	if start == "" {
		config.Dir = config.Info.Workspace
	}
	s := reaper.Script()
	s.Call("start a session", unix.SYS_SETSID)
	s.Call("become a subreaper", unix.SYS_PRCTL, unix.PR_SET_CHILD_SUBREAPER, 1)
	if err := reaper.Run(s); err != nil {
		return Config{}, config.Abandon(err)
	}
	return config, nil
}

// Abandon undoes a config that will not reach New, and returns cause.
func (c Config) Abandon(cause error) error {
	if c.Init != nil {
		c.closeInit()
	}
	if c.Scratch != nil {
		cause = errors.Join(cause, c.Scratch.Remove())
	}
	if c.Release != nil {
		c.Release()
	}
	return cause
}

func (c Config) closeInit() {
	if l, ok := c.Loopback.(*loopback); ok {
		l.close()
	}
	c.Init.Close()
}
