package worker

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
	"sync"
	"time"

	"sbx/internal/api"
	"sbx/internal/fit"
	"sbx/internal/queue"
	"sbx/internal/telemetry"
	"sbx/internal/tiers"
	"sbx/internal/worker/internal/gateway"
	"sbx/internal/worker/internal/purse"
	"sbx/jobs"
)

// A box is a persistent sandbox on its worker.
type box struct {
	w    *worker
	spec api.Placement
	base Execution // of which each body has a copy
	// changing is held while its body is made, replaced or removed.
	changing sync.Mutex
	spent    *purse.Breach // of an earlier body

	mu       sync.Mutex
	about    jobs.Sandbox
	body     *body // nil unless it is live
	busy     int   // requests that are using it
	lastUsed time.Time
	expiry   *time.Timer
}

// A body is the sandbox that a box has until it ends, or is restored.
type body struct {
	Execution
	sandbox tiers.Lasting
	remove  func()
	gateway *gateway.Gateway
	served  map[string]string
	monitor *monitor

	ctx   context.Context // which ends with the fault that its users get
	end   context.CancelCauseFunc
	users sync.WaitGroup
}

// boxAccount has no record in the store, as a sandbox is never tried again.
type boxAccount struct {
	queue.Reporter
	earlier jobs.Bill
}

func (a boxAccount) Earlier() jobs.Bill                              { return a.earlier }
func (boxAccount) Hold(context.Context, jobs.Bill, jobs.Spend) error { return nil }

func (w *worker) newBox(id, creator string, spec api.Placement) *box {
	b := &box{w: w, spec: spec}
	b.about = jobs.Sandbox{
		ID: id, Name: spec.Name, Tier: spec.Capability.Tier, Worker: w.name, Creator: creator, Labels: spec.Labels, Capability: spec.Capability,
	}
	b.base = Execution{
		Job: spec.Job(), Tier: w.tier(spec.Capability.Tier), Log: w.Log, Network: w.Network, Images: w.Images,
		JobID: id, Worker: w.name, Attempt: 1, allowedPaths: w.AllowedPaths, CallerEnv: spec.CallerEnv,
		Audit: w.auditor.Add, toolbox: w.toolbox(spec.Toolbox), lasting: true,
	}
	b.base.openTrail(telemetry.InJob(context.Background(), id))
	return b
}

func (b *box) agent() string { return cmp.Or(b.spec.Name, b.base.JobID) }

// start gives the box a body, in place of any that it has. If that cannot be
// made, it stays as it was. The caller holds changing.
func (b *box) start(ctx context.Context, from *api.Start) error {
	next, q := &body{Execution: b.base}, b.w.Queue
	next.ctx, next.end = context.WithCancelCause(telemetry.InJob(context.Background(), b.base.JobID))
	next.OpenUpload = func(sha256 string) io.Reader { return q.OpenObject(ctx, b.spec.Parts[sha256]) }
	if from != nil {
		next.startFrom(ctx, q, queue.Start{Object: from.Object, SHA256: from.SHA256, Image: from.Image})
	}
	if err := next.build(ctx); err != nil {
		next.end(err)
		return err
	}
	b.retire(api.NewFault(http.StatusConflict, api.CodeInterrupted, "the sandbox was put back to a checkpoint meanwhile", ""))
	next.account = boxAccount{q.NewReporter(b.base.JobID), b.view().Charges}
	var err error
	if next.gateway, err = next.openGateway(next.ctx, b.agent()); err == nil {
		next.served, err = next.gateway.Attach(next.ctx, next.sandbox)
	}
	if next.gateway.Purse.Inherit(b.spent); err == nil {
		next.served["TRACEPARENT"] = telemetry.TraceParent(next.ctx)
	}
	next.monitor = newMonitor(next, b.end)
	info := next.sandbox.Info()
	b.mu.Lock()
	b.body, b.lastUsed, b.about.Status = next, time.Now(), cmp.Or(b.about.Status, jobs.SandboxCreated)
	if b.about.Workspace, b.about.Image, b.about.Enforcement = info.Workspace, info.Image, info.Enforcement; from != nil {
		b.about.From = from.Name
	}
	if b.expiry == nil {
		b.about.CreatedAt, b.expiry = time.Now(), time.AfterFunc(b.spec.Idle(), b.expire)
	}
	b.mu.Unlock()
	if err != nil {
		b.finish(jobs.SandboxLost, err.Error(), "")
	}
	return err
}

// rewind puts the body itself back to a checkpoint, if it still has the memory of that.
// The caller holds changing.
func (b *box) rewind(ctx context.Context, to api.Start) bool {
	b.mu.Lock()
	y := b.body
	b.mu.Unlock()
	if y == nil {
		return false
	}
	sandbox, ok := y.sandbox.(tiers.Rewinder)
	if !ok {
		return false
	}
	done, err := sandbox.Rewind(ctx, to.SHA256)
	if err != nil {
		y.Log.WarnContext(ctx, "cannot restore a sandbox's memory, so it gets only its files", "sandbox", y.JobID, "error", err)
	}
	if b.mu.Lock(); done {
		b.about.From, b.lastUsed = to.Name, time.Now()
	}
	b.mu.Unlock()
	return done
}

// build gives the body its sandbox.
func (y *body) build(ctx context.Context) error {
	sandbox, remove, err := y.open(ctx)
	if err != nil {
		return err
	}
	var ok bool
	if y.sandbox, ok = sandbox.(tiers.Lasting); !ok {
		remove()
		return &tiers.Refusal{Reason: "this worker's system has no persistent sandboxes", Hint: "they need a worker on Linux"}
	}
	y.remove = remove
	return nil
}

// retire removes the body, if there is one, and keeps its figures. The caller holds changing.
func (b *box) retire(why error) {
	b.mu.Lock()
	old := b.body
	b.body = nil
	b.mu.Unlock()
	if old == nil {
		return
	}
	old.end(why)
	_ = old.sandbox.Kill() // closing it says what is left
	old.users.Wait()
	old.monitor.wait()
	old.gateway.Close()
	b.spent = old.gateway.Purse.Breach()
	b.mu.Lock()
	old.addUsage(&b.about)
	b.mu.Unlock()
	old.remove()
}

// addUsage adds the body's figures to those of earlier ones.
func (y *body) addUsage(to *jobs.Sandbox) {
	usage, bill := y.monitor.last(), y.gateway.Purse.Bill()
	to.Usage.CPUSeconds = round(to.Usage.CPUSeconds+usage.CPU.Seconds(), 3)
	to.Usage.PeakMemoryMB = max(to.Usage.PeakMemoryMB, round(float64(usage.PeakMemory)/mebibyte, 2))
	to.Charges, to.Usage.CostUSD, to.Usage.TokensUsed = bill, bill.Total().CostUSD, bill.Total().Tokens
}

// end ends the box for a reason of its own, if it still has that body.
func (b *box) end(of *body, status jobs.SandboxStatus, message string) {
	b.changing.Lock()
	defer b.changing.Unlock()
	if of.ctx.Err() == nil {
		b.finish(status, message, "")
		b.w.Queue.BoxEnded()
	}
}

// finish ends the box, unless it has ended. The caller holds changing.
func (b *box) finish(status jobs.SandboxStatus, message, user string) {
	b.mu.Lock()
	live := b.about.Status.Live()
	if live {
		b.about.Status, b.about.Message, b.about.EndedAt = status, message, time.Now()
		b.expiry.Stop()
	}
	about := b.about
	b.mu.Unlock()
	if !live {
		return
	}
	b.retire(api.Ended(&about))
	about = *b.view()
	e := jobs.Event{Category: jobs.AboutSandbox, Action: string(status), Target: about.Name, User: user, Allowed: status != jobs.SandboxFailed}
	e.Details = map[string]any{"reason": message, "execs": about.Execs, "tokens": about.Usage.TokensUsed, "cost_usd": about.Usage.CostUSD}
	if status == jobs.SandboxLost || status == jobs.SandboxFailed {
		e.Level = jobs.LevelError
	}
	b.base.trail.Close()
	b.base.trail.Note(e)
	b.w.lend(-fit.Needs(b.base.Job).MemoryMB)
	b.w.announcer.Now()
}

func (b *box) expire() {
	b.changing.Lock()
	defer b.changing.Unlock()
	b.mu.Lock()
	left := b.spec.Idle() - time.Since(b.lastUsed)
	if b.busy > 0 {
		left = b.spec.Idle()
	}
	if left > 0 && b.body != nil {
		b.expiry.Reset(left)
	}
	b.mu.Unlock()
	if left <= 0 {
		b.finish(jobs.SandboxExpired, fmt.Sprint("it was not used for ", b.spec.Idle()), "")
		b.w.Queue.BoxEnded()
	}
}

// use lends the body to a request, whose context then also ends with that.
func (b *box) use(ctx context.Context) (y *body, _ context.Context, done func(), _ error) {
	b.mu.Lock()
	if b.body == nil { // it may be between two
		b.mu.Unlock()
		b.changing.Lock()
		defer b.changing.Unlock()
		b.mu.Lock()
	}
	defer b.mu.Unlock()
	if y = b.body; y == nil || !b.about.Status.Live() {
		return nil, nil, nil, api.Ended(&b.about)
	}
	b.busy++
	y.users.Add(1)
	ctx, cancel := context.WithCancelCause(ctx)
	stop := context.AfterFunc(y.ctx, func() { cancel(context.Cause(y.ctx)) })
	return y, ctx, func() {
		stop()
		cancel(nil)
		y.users.Done()
		b.mu.Lock()
		defer b.mu.Unlock()
		b.busy, b.lastUsed = b.busy-1, time.Now()
	}, nil
}

// view returns the box as it stands.
func (b *box) view() *jobs.Sandbox {
	b.mu.Lock()
	defer b.mu.Unlock()
	about := b.about
	about.Usage.ElapsedSeconds = round(cmp.Or(about.EndedAt, time.Now()).Sub(about.CreatedAt).Seconds(), 3)
	if b.body == nil || !about.Status.Live() {
		return &about
	}
	if b.body.addUsage(&about); b.busy == 0 {
		about.ExpiresAt = b.lastUsed.Add(b.spec.Idle())
	}
	if breach := b.body.gateway.Purse.Breach(); breach != nil {
		about.Message = breach.Message
	}
	if about.Running > 0 {
		about.Status = jobs.SandboxRunning
	} else if about.Execs > 0 {
		about.Status = jobs.SandboxStopped
	}
	return &about
}

// count notes the start of a command, or with -1 its end, and returns how many have started and how many are running.
func (b *box) count(change int) (started, running int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.about.Running, b.about.Execs = b.about.Running+change, b.about.Execs+max(change, 0)
	return b.about.Execs, b.about.Running
}
