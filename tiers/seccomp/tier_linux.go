package seccomp

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"golang.org/x/sys/unix"

	"sbx/capability"
	"sbx/tiers"
	"sbx/tiers/host"
	"sbx/tiers/internal/filter"
	"sbx/tiers/internal/launch"
	"sbx/tiers/internal/native"
)

// mostTemplates is how many templates are kept once no sandbox uses them.
const mostTemplates = 8

type tier struct {
	host    *host.Host
	id      *identity
	filters map[bool]filter.Program // by whether the sandbox can write to the host

	mu        sync.Mutex
	templates map[string]*template
}

// New returns the tier. Only running a program shows whether it works here.
func New(h *host.Host) (tiers.Tier, error) {
	id, err := newIdentity()
	if err != nil {
		return nil, err
	}
	t := &tier{host: h, id: id, filters: map[bool]filter.Program{}, templates: map[string]*template{}}
	// Through an idmapped mount, a program would be root's. An ordinary user's
	// shared folders often are set-group-ID, and must stay so.
	setID := uint32(unix.S_ISUID)
	if id.owner != nil {
		setID |= unix.S_ISGID
	}
	for writesToHost, refused := range map[bool]uint32{false: 0, true: setID} {
		if t.filters[writesToHost], err = filter.Namespaced(h.Cgroups == nil, refused); err != nil {
			return nil, err
		}
	}
	return t, nil
}

func (*tier) Name() capability.Tier { return capability.TierSeccomp }

func (t *tier) Create(_ context.Context, spec tiers.Spec) (tiers.Sandbox, error) {
	key, template, err := t.acquire(spec)
	if err != nil {
		return nil, err
	}
	var maxTasks int64
	if t.host.Cgroups == nil {
		maxTasks = spec.Capability.Limits.MaxPIDs
	}
	config := native.Config{
		Host: t.host, Limits: spec.Capability.Limits, Info: template.info, Dir: template.start,
		Confine: confine(t.id, t.filters[template.has(writable)], maxTasks), CapsTasks: true,
		Release: func() { t.release(key, template) },
	}
	if config.Scratch, err = t.host.NewScratch(t.id.owner); err != nil {
		return nil, config.Abandon(err)
	}
	if err := template.fillScratch(config.Scratch); err != nil {
		return nil, config.Abandon(err)
	}
	if config.Init, err = template.startInit(t.id, config.Scratch); err != nil {
		if errors.Is(err, launch.ErrGone) {
			t.forget(key, template)
		}
		return nil, config.Abandon(err)
	}
	config.Loopback = loopback{config.Init}
	sandbox, err := native.New(config)
	if err == nil && len(template.inWorkspace) > 0 {
		sandbox = mountedIn{sandbox, template.inWorkspace}
	}
	return sandbox, err
}

// acquire returns the template for a spec, and builds it if need be. That of a
// local command, or with mounts, holds the host's state of the moment and what
// one spec was allowed, and is not kept.
func (t *tier) acquire(spec tiers.Spec) (key string, _ *template, _ error) {
	if config := spec.Capability.Filesystem; spec.Caller == nil && len(config.Mounts) == 0 {
		key = fmt.Sprintf("%q %q %q %t", config.Mode, config.WritablePaths, spec.Capability.Workdir, networked(spec))
		for _, name := range slices.Sorted(maps.Keys(spec.Provided)) {
			key += fmt.Sprintf(" %q %x", name, sha256.Sum256([]byte(spec.Provided[name])))
		}
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	template := t.templates[key]
	if template == nil {
		l, err := newLayout(t.host.View, spec, t.id.owner != nil)
		if err != nil {
			return "", nil, err
		}
		if template, err = newTemplate(t.host, t.id, l); err != nil {
			return "", nil, err
		}
		if key != "" {
			t.templates[key] = template
		}
	}
	template.users++
	return key, template, nil
}

// release closes a template that is neither used nor worth keeping. Its skeleton
// must outlive its sandboxes: removing a mount point unmounts it everywhere.
func (t *tier) release(key string, template *template) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if template.users--; template.users > 0 {
		return
	}
	if t.templates[key] == template && len(t.templates) > mostTemplates {
		delete(t.templates, key)
	}
	if t.templates[key] != template {
		_ = template.close() // closing the host removes what this could not
	}
}

func (t *tier) forget(key string, template *template) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.templates[key] == template {
		delete(t.templates, key)
	}
}

func (t *tier) Close() error {
	t.mu.Lock()
	defer t.mu.Unlock()
	var errs []error
	for _, template := range t.templates {
		errs = append(errs, template.close())
	}
	clear(t.templates)
	t.id.close()
	return errors.Join(errs...)
}
