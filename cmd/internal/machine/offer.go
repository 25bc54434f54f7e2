package machine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"sbx/capability"
	"sbx/internal/decide"
	"sbx/internal/input"
	"sbx/internal/tiers/hyperlight"
	"sbx/internal/worker"
)

// headStart is how long a worker waits for its stronger tiers, so that it seldom
// takes a job on auto before it has them.
const headStart = 3 * time.Second

// OpenFor opens the tiers of a worker that runs other people's jobs: every strong
// one that works, and those that its operator asks for, which must work. A strong
// tier whose probe is slow comes on later if it passes.
func (m *Machine) OpenFor(ctx context.Context, asked []capability.Tier) (late worker.LateTiers, _ error) {
	if m.config.Runtime != "" {
		asked = append(slices.Clip(asked), capability.TierContainer)
	}
	if m.config.Hyperlight != (hyperlight.Config{}) {
		asked = append(slices.Clip(asked), capability.TierHyperlight)
	}
	if m.config.Azure.SandboxGroup != "" && !slices.Contains(asked, capability.TierAzure) {
		m.config.Warn("the --azure- flags have no effect without --allow-tier azure")
	}
	var others []capability.Tier
	for _, name := range decide.Strongest() {
		if m.begin(name); !slices.Contains(asked, name) && name != capability.TierSeccomp {
			others = append(others, name)
		}
	}
	soon, cancel := context.WithTimeout(ctx, headStart)
	defer cancel()
	for _, name := range asked {
		if name == capability.TierAuto {
			return late, input.WithHint(errors.New("auto is no tier that a worker can offer"), "--allow-tier takes hyperlight, azure, landlock or process")
		} else if health := m.Probe(ctx, name); !health.Usable {
			return late, health.failure()
		}
	}
	basic := m.Probe(ctx, capability.TierSeccomp)
	if !basic.Usable {
		m.config.Warn(basic.failure().Error())
	}
	for _, name := range slices.Backward(others) {
		if len(m.Tiers) == 0 {
			m.Probe(ctx, name)
		} else if !m.mayHang(name) {
			m.Probe(soon, name)
		}
	}
	if len(m.Tiers) == 0 {
		return late, input.WithHint(errors.New("no tier works here, so no job could run"), input.HintOf(basic.failure())+"; or offer a weaker one with --allow-tier landlock")
	}
	if m.Tiers[capability.TierProcess] != nil {
		m.config.Warn(processWarning)
	}
	return m.bringLater(others), nil
}

// bringLater passes on those of some tiers that are not open yet, as their probes end.
func (m *Machine) bringLater(names []capability.Tier) worker.LateTiers {
	probed := make(chan worker.Probed, len(names))
	late := worker.LateTiers{Probed: probed}
	for _, name := range names {
		if p := m.begin(name); m.Tiers[name] == nil {
			late.Names = append(late.Names, name)
			m.busy.Go(func() {
				if <-p.done; p.tier == nil && m.life.Err() == nil {
					m.config.Log.Info("not offering a tier; see sbx doctor", "tier", name, "reason", p.Reason)
				}
				probed <- worker.Probed{Name: name, Tier: p.tier}
			})
		}
	}
	return late
}

func (h Health) failure() error {
	return input.WithHint(fmt.Errorf("the %s tier does not work here: %s", h.Tier, h.Reason), cmp.Or(h.Fix, "see sbx doctor"))
}
