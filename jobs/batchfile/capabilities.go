package batchfile

import (
	"encoding/json"
	"fmt"

	"sbx/capability"
	"sbx/internal/input"
)

// maxCached bounds the merged capabilities in memory. A template can give every
// job one of its own.
const maxCached = 1024

// capabilities merges and admits the capabilities of a batch's jobs.
type capabilities struct {
	l     *loader
	batch *capability.Capability

	cache    map[string]*capability.Capability // by the text of a job's own keys
	admitted map[fingerprint]capability.Tier   // what Admit left, by what it was given
}

func newCapabilities(l *loader, batchKey *input.Value) (*capabilities, error) {
	cs := &capabilities{
		l: l, batch: capability.Default(),
		cache: map[string]*capability.Capability{}, admitted: map[fingerprint]capability.Tier{},
	}
	var err error
	if l.options.Capability != "" {
		cs.batch, err = capability.Load(l.options.Capability)
	} else if batchKey != nil {
		cs.batch, err = cs.merge(cs.batch, batchKey)
	}
	return cs, err
}

// merge lays a capability key, which is a path or a mapping, over another.
func (cs *capabilities) merge(base *capability.Capability, v *input.Value) (*capability.Capability, error) {
	switch v.Kind {
	case input.Map:
		return base.Merge(v)
	case input.String:
		c, err := base.MergeFile(cs.l.local(v.Text))
		return c, v.Wrap(err)
	default:
		return nil, v.Errorf("name a capability file, or write its keys indented under `capability`", "must be a path or a mapping, got %s", v.Describe())
	}
}

// forJob returns the admitted capability of a job that has these capability and
// timeout keys, either of which may be nil. Jobs share the result.
func (cs *capabilities) forJob(own, timeout *input.Value) (*capability.Capability, error) {
	return cs.build(own, nil, timeout, theJob)
}

// A part is one of a job's commands.
type part int

const (
	theJob    part = iota
	theSetup       // which does not get the job's model providers
	theGrader      // which gets no way out that it does not name, so its files stay secret
)

// build is forJob for a part, which has the key step.
func (cs *capabilities) build(own, step, timeout *input.Value, of part) (*capability.Capability, error) {
	keys := [4]any{3: of}
	for i, v := range []*input.Value{own, step, timeout} {
		if v != nil {
			keys[i] = v.Data()
		}
	}
	text, err := json.Marshal(keys)
	if err != nil {
		return nil, err
	}
	if c, ok := cs.cache[string(text)]; ok {
		return c, nil
	}
	c := new(*cs.batch)
	if own != nil {
		if c, err = cs.merge(c, own); err != nil {
			return nil, err
		}
	}
	if of != theJob {
		c.ModelProviders = nil
	}
	if of == theGrader {
		c.Egress, c.ToolAllowlist = capability.Default().Egress, nil
	}
	if step != nil {
		if c, err = cs.merge(c, step); err != nil {
			return nil, err
		}
	}
	if timeout != nil {
		if c, err = c.WithTimeout(timeout); err != nil {
			return nil, err
		}
	}
	if tier := cs.l.options.Tier; tier != "" {
		c = c.WithTier(tier)
	}
	if image := cs.l.options.Image; image != "" {
		if c, err = c.WithImage(image); err != nil {
			return nil, fmt.Errorf("--image: %w", err)
		}
	}
	if err := cs.l.bundle.images.take(c); err != nil {
		return nil, err
	}
	if err := cs.admit(c); err != nil {
		return nil, err
	}
	if len(cs.cache) == maxCached {
		clear(cs.cache)
	}
	cs.cache[string(text)] = c
	return c, nil
}

func (cs *capabilities) admit(c *capability.Capability) error {
	// Admit may replace a tier that was left open, but not one that was stated,
	// so the two are distinct even where they are the same tier.
	text, err := json.Marshal([]any{c, c.Stated("sandbox_tier")})
	if err != nil {
		return err
	}
	id := fingerprintOf(text)
	if tier, ok := cs.admitted[id]; ok {
		c.Tier = tier
		return nil
	}
	if admit := cs.l.options.Admit; admit != nil {
		if err := admit(c); err != nil {
			return err
		}
	}
	cs.admitted[id] = c.Tier
	for _, warning := range c.Warnings() {
		cs.l.warn(warning)
	}
	return nil
}
