package azure

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"sbx/capability"
	"sbx/internal/tiers"
	"sbx/internal/tiers/azure/internal/keeper"
	"sbx/internal/visible"
)

const (
	homeFolder, graderFolder = visible.Home, "/grader"
	nobody                   = 65534
	defaultPath              = "/usr/local/bin:/usr/bin:/bin"
	mebibyte                 = 1 << 20
	// deadlineGrace is how long after a job's timeout the keeper kills it, if the worker has not.
	deadlineGrace = 5 * time.Second
)

// A request opens a stream to the keeper. Most also have the fields of their op.
type request map[string]any

type sandbox struct {
	tier    *tier
	claim   *claim
	limits  capability.Limits
	lasting bool
	info    tiers.Info
	session *keeper.Session // nil until the keeper runs
	warden  *warden
	ports   *loopback
	staged  stage
	egress  egressLog
	close   func() error
	// inherited is the size of the files that it started with, as a checkpoint counts it.
	inherited int64
}

func newSandbox(t *tier, spec tiers.Spec) *sandbox {
	workspace := cmp.Or(spec.Capability.Workdir, visible.Workspace)
	b := &sandbox{tier: t, claim: t.ledger.newClaim(), limits: spec.Capability.Limits, lasting: spec.Lasting, info: tiers.Info{
		Workspace: workspace, Home: homeFolder, Temp: "/tmp", Kept: []string{workspace}, Enforcement: []string{"azure", "monitor"},
	}}
	size, _ := sizeFor(b.limits) // requestFor has refused what fits none
	if b.limits.MaxMemoryMB = size.room(b.limits); spec.Handover != nil {
		b.info.Grader = graderFolder
	}
	b.close = sync.OnceValue(func() error {
		if b.session != nil {
			b.session.Close()
		}
		return b.claim.release()
	})
	return b
}

// prepare starts the keeper, and gives the sandbox the files that it starts with.
func (b *sandbox) prepare(ctx context.Context, spec tiers.Spec) (err error) {
	if b.session, err = keeper.Start(ctx, b.tier.client, b.claim.id, b.tier.config.timing); err != nil {
		return err
	}
	var greeting struct{ Env map[string]string }
	stream, err := b.session.Begin(ctx, request{
		"op": "watch", "workspace": b.info.Workspace, "home": b.info.Home, "grader": b.info.Grader, "lasting": b.lasting,
		"limits": map[string]any{
			"cpu": b.limits.MaxCPUSeconds, "memory": b.limits.MaxMemoryMB * mebibyte, "disk": b.limits.MaxDiskMB * mebibyte,
			"tasks": b.limits.MaxPIDs, "seconds": b.limits.TimeoutSeconds + deadlineGrace.Seconds(),
		},
	}, &greeting)
	if err != nil {
		return b.unfit(err)
	}
	b.info.Path, b.info.Env = environment(greeting.Env)
	b.warden, b.ports = newWarden(b.session, stream), newLoopback(b.session)
	return b.inherit(ctx, spec)
}

// unfit turns what the disk image cannot give into a refusal.
func (b *sandbox) unfit(err error) error {
	failure, ok := errors.AsType[*keeper.Failure](err)
	switch {
	case !ok:
		return err
	case failure.Errno == "EDQUOT":
		return &tiers.Refusal{
			Reason: fmt.Sprintf("resource_limits.max_disk_mb: the sandbox's disk does not have %d MiB free", b.limits.MaxDiskMB),
			Hint:   "lower max_disk_mb",
		}
	case string(failure.Name) == b.info.Workspace:
		return &tiers.Refusal{
			Reason: "workdir: the azure tier cannot give a job the folder " + err.Error(),
			Hint:   "name a folder that the disk image lacks or has empty, with no link on the way",
		}
	}
	return &tiers.Refusal{Reason: "the azure tier cannot prepare the folder " + err.Error(), Hint: "name another disk with --azure-disk"}
}

// environment takes the variables that the keeper passes on, and keeps the loopback from a proxy.
func environment(passed map[string]string) (path string, env map[string]string) {
	env = map[string]string{}
	maps.Copy(env, passed)
	delete(env, "PATH")
	if slices.ContainsFunc(slices.Collect(maps.Keys(env)), func(name string) bool { return strings.HasSuffix(strings.ToUpper(name), "_PROXY") }) {
		direct := strings.TrimSuffix("localhost,127.0.0.1,"+cmp.Or(env["NO_PROXY"], env["no_proxy"]), ",")
		env["NO_PROXY"], env["no_proxy"] = direct, direct
	}
	return cmp.Or(passed["PATH"], defaultPath), env
}

func (b *sandbox) Info() tiers.Info { return b.info }

func (b *sandbox) Loopback() tiers.Loopback { return b.ports }

// Usage makes no call. The keeper reports changes, and a figure can be ten seconds old.
func (b *sandbox) Usage() (tiers.Usage, error) {
	usage := b.warden.last().usage()
	usage.OutOfMemory = usage.PeakMemory > b.limits.MaxMemoryMB*mebibyte // which may be less than the job's limit
	return usage, b.session.Err()
}

// Disk implements the method of tiers.Lasting.
func (b *sandbox) Disk() (int64, error) {
	if err := b.flush(context.Background()); err != nil {
		return 0, err
	}
	err := b.warden.order(order{Do: "measure"})
	return b.warden.last().usage().Disk, err
}

func (b *sandbox) Kill() error { return b.warden.order(order{Do: "kill"}) }

func (b *sandbox) Close() error { return b.close() }
