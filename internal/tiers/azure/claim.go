package azure

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"sbx/internal/tiers/azure/internal/service"
)

// A create goes on for so long after it was cancelled, so that its sandbox is known and can be deleted.
const createGrace = 5 * time.Second

// A claim stands for one remote sandbox, from before it is asked for. The service
// has no key that would make a create safe to repeat, so a label does that.
type claim struct {
	*ledger
	name string
	id   string // empty until the service has answered
}

func (l *ledger) newClaim() *claim {
	c := &claim{ledger: l, name: newName()}
	l.update(func() { l.wanted[c.name] = "" })
	return c
}

// create leaves at most the sandbox whose id it records.
func (c *claim) create(ctx context.Context, request service.Request) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	var faults service.Faults
	patient, cancel := context.WithCancel(faults.Counting(context.WithoutCancel(ctx)))
	defer cancel()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(createGrace, cancel) })()
	request.Labels = map[string]string{installationLabel: c.installation, workerLabel: c.worker, claimLabel: c.name}
	made, err := c.client.Create(patient, request)
	c.id = made.ID
	doubt := faults.Doubtful.Load() > 0 || errors.Is(err, service.ErrUnreadable)
	c.update(func() { c.wanted[c.name], c.used, c.doubt = c.id, c.used || err == nil, c.doubt || doubt })
	if doubt {
		if err := c.deleteOthers(); err != nil {
			c.log.WarnContext(ctx, "cannot look for what a failed call has made on Azure; a sweep will", "error", err)
		}
	}
	return cmp.Or(ctx.Err(), err)
}

func (c *claim) deleteOthers() error {
	ctx, cancel := context.WithTimeout(context.Background(), longestTidying)
	defer cancel()
	all, err := c.client.List(ctx, claimLabel, c.name)
	for _, s := range all {
		if s.ID != c.id {
			err = errors.Join(err, c.client.Delete(ctx, s.ID))
		}
	}
	return err
}

// release deletes the sandbox. If that fails, the sweeps try again.
func (c *claim) release() error {
	defer c.update(func() { delete(c.wanted, c.name) })
	if c.id == "" {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), longestTidying)
	defer cancel()
	if err := c.client.Delete(ctx, c.id); err != nil {
		c.update(func() { c.doubt = true })
		return fmt.Errorf("delete the sandbox %s on Azure, which a sweep will try again: %w", c.id, err)
	}
	return nil
}
