// Package azure is the tier whose sandboxes are those of Azure Container Apps. The
// service isolates a job and enforces its egress rules, and a keeper in each sandbox
// does the rest. It has been tested only against the fake in internal/azuretest.
package azure

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azidentity"

	"sbx/capability"
	"sbx/internal/tiers"
	"sbx/internal/tiers/azure/internal/service"
	"sbx/internal/tiers/host"
)

// bootTimeout is what Microsoft's client gives a sandbox to start.
const bootTimeout = 5 * time.Minute

type tier struct {
	config Config
	client *service.Client
	ledger *ledger
}

// New returns the tier. From then on, and never before, the process may look for an
// identity in the ways of azidentity's DefaultAzureCredential. Bad settings give a *tiers.Refusal.
func New(ctx context.Context, h *host.Host, config Config) (tiers.Tier, error) {
	config = config.withDefaults()
	group, err := config.group()
	if err != nil {
		return nil, err
	}
	if config.credential == nil {
		if config.credential, err = azidentity.NewDefaultAzureCredential(nil); err != nil {
			return nil, &tiers.Refusal{Reason: "the azure tier has no identity: " + err.Error(), Hint: "check the variables that start with AZURE_"}
		}
	}
	t := &tier{config: config, client: service.New(group, config.credential, config.transport, config.timing.Pause)}
	if t.ledger, err = openLedger(ctx, h.DataDir, group, t.client, config.Log); err != nil {
		return nil, fmt.Errorf("keep a record of remote sandboxes: %w", err)
	}
	return t, nil
}

func (*tier) Name() capability.Tier { return capability.TierAzure }

// BootTimeout implements tiers.Booter.
func (*tier) BootTimeout() time.Duration { return bootTimeout }

func (t *tier) Close() error {
	defer t.client.Close()
	return t.ledger.close()
}

func (t *tier) Create(ctx context.Context, spec tiers.Spec) (_ tiers.Sandbox, err error) {
	request, err := requestFor(spec, t.config.Disk)
	if err != nil {
		return nil, err
	}
	b := newSandbox(t, spec)
	defer func() {
		if err != nil {
			err = errors.Join(err, b.Close())
		}
	}()
	if err := t.provision(ctx, b.claim, request); err != nil {
		return nil, err
	}
	if err := b.prepare(ctx, spec); err != nil {
		return nil, err
	}
	return b, nil
}

// provision returns once the claim has a sandbox that runs, under the policy that was asked for.
func (t *tier) provision(ctx context.Context, c *claim, request service.Request) error {
	ctx, cancel := context.WithTimeout(ctx, bootTimeout)
	defer cancel()
	if err := c.create(ctx, request); err != nil {
		return err
	}
	pause := t.config.timing.Pause / 2
	for state := "not to be found"; ; pause = min(2*pause, 8*t.config.timing.Pause) {
		switch now, err := t.client.Get(ctx, c.id); {
		case service.Status(err) == http.StatusNotFound, ctx.Err() != nil: // a new one may not show yet
		case err != nil:
			return err
		case strings.EqualFold(now.State, "Running"):
			return checkPolicy(request.Egress, now.Egress)
		case strings.EqualFold(now.State, "Failed"), strings.EqualFold(now.State, "Deleting"):
			return fmt.Errorf("the new sandbox is in the state %s", now.State)
		default:
			state = now.State
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return fmt.Errorf("the new sandbox is still %.40s: %w", state, ctx.Err())
		}
	}
}
