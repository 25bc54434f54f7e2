// Package gateway is all that a job can reach beyond its sandbox: egress, the
// model meter, tools and the usage endpoints, served on the sandbox's loopback.
package gateway

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"sbx/internal/jobspec"
	"sbx/internal/price"
	"sbx/internal/wire"
	"sbx/internal/worker/internal/audit"
	"sbx/internal/worker/internal/meter"
	"sbx/internal/worker/internal/purse"
	"sbx/internal/worker/internal/report"
	"sbx/jobs"
)

// How long what a job leaves in flight gets: its bytes to arrive, and its calls to
// end with their usage before they are charged all that was reserved for them.
const (
	linger      = 10 * time.Second
	shortLinger = 2 * time.Second // when the attempt itself is being stopped
)

// An Account is a job's place in a fleet's store.
type Account interface {
	purse.Store
	// HearUsage passes on the reports from outside the sandbox, until stop is called.
	HearUsage(hear func(report []byte) (reply []byte)) (stop func(), _ error)
	// PublishUsage tells those who listen on the job's usage subject.
	PublishUsage(ctx context.Context, event []byte)
	// Turn is as in meter.Config.
	Turn(ctx context.Context, provider string, gap time.Duration) (time.Duration, error)
}

// Job describes one attempt.
type Job struct {
	ID      string
	Attempt int
	*jobs.Job
	// Account is nil for a local command.
	Account Account
	Trail   *audit.Trail
	// Agent is the rules' agent_id.
	Agent   string
	Toolbox Toolbox
}

// Gateway serves one attempt.
type Gateway struct {
	Purse *purse.Purse
	Trail *audit.Trail

	shared    *Shared
	job       Job
	ctx       context.Context
	upstreams []*meter.Upstream
	desk      *report.Desk
	bench     *workbench
	meter     *meter.Meter // nil until Attach, or without providers
	server    *server      // nil until Attach

	endCalls, stopHearing func()
	closing               sync.Once
}

// Open begins to count what is reported for an attempt that lasts as long as ctx.
// Close the gateway, even if there is an error.
func (s *Shared) Open(ctx context.Context, job Job) (g *Gateway, err error) {
	g = &Gateway{shared: s, job: job, ctx: ctx, endCalls: func() {}, stopHearing: func() {}}
	g.Purse = purse.New(ctx, jobspec.OwnCap(job.Job), job.Account)
	g.Trail = job.Trail
	g.desk = &report.Desk{
		Subject: wire.UsageSubject(job.ID), Purse: g.Purse, Trail: g.Trail,
		Price:   func(model string) (*price.Model, bool) { return s.priceOf(model, g.upstreams) },
		Counted: func(line purse.Line) { g.publish(ctx, line) },
	}
	if g.bench, err = newWorkbench(g); err != nil {
		return g, err
	}
	for _, name := range job.Capability.ModelProviders {
		i := slices.IndexFunc(s.upstreams, func(u *meter.Upstream) bool { return u.Name == name })
		if i < 0 {
			return g, fmt.Errorf("this worker does not have the provider %s", name)
		}
		g.upstreams = append(g.upstreams, s.upstreams[i])
	}
	if job.Account != nil {
		stop, err := job.Account.HearUsage(g.desk.Hear)
		if err != nil {
			return g, err
		}
		g.stopHearing = stop
	}
	return g, nil
}

// An event is a report in the form that the worker publishes.
type event struct {
	Source       jobs.Source `json:"source"`
	JobID        string      `json:"job_id"`
	Attempt      int         `json:"attempt"`
	Provider     string      `json:"provider,omitempty"`
	Model        string      `json:"model,omitempty"`
	InputTokens  int64       `json:"input_tokens"`
	OutputTokens int64       `json:"output_tokens"`
	Tokens       int64       `json:"tokens"`
	CostUSD      float64     `json:"cost_usd"`
	Extra        bool        `json:"extra,omitempty"`
	Estimated    bool        `json:"estimated,omitempty"`
}

func (g *Gateway) publish(ctx context.Context, line purse.Line) {
	e := jobs.Event{Category: jobs.AboutModel, Action: "call", Target: strings.TrimPrefix(line.Provider+"/"+line.Model, "/"), Allowed: true, Details: map[string]any{
		"input_tokens": float64(line.InputTokens), "output_tokens": float64(line.OutputTokens), "tokens": float64(line.Tokens), "cost_usd": line.Dollars(),
	}}
	if line.Source != jobs.Metered {
		e.Category, e.Action = jobs.AboutUsage, "report"
	}
	if g.Trail.Fold(e); g.job.Account == nil {
		return
	}
	text, _ := json.Marshal(event{ // plain fields cannot fail
		line.Source, g.job.ID, g.job.Attempt, line.Provider, line.Model[:min(len(line.Model), purse.LongestName)],
		line.InputTokens, line.OutputTokens, line.Tokens, line.Dollars(), line.Extra, line.Estimated > 0,
	})
	g.job.Account.PublishUsage(ctx, text)
}

// Findings returns what the meter and the tools have seen that bears on the verdict.
func (g *Gateway) Findings() (findings meter.Findings) {
	if g.meter != nil {
		findings = g.meter.Findings()
	}
	findings.Hindered = cmp.Or(findings.Hindered, g.bench.hindrance())
	return findings
}

// Close counts all that the job sent before its processes were killed, and
// settles its calls. The purse is then final, and the trail gets no more from it. It may be called again.
func (g *Gateway) Close() {
	g.closing.Do(func() {
		g.Purse.Shut()
		wait := linger
		if g.ctx.Err() != nil {
			wait = shortLinger
		}
		giveUp := time.AfterFunc(wait, func() {
			g.endCalls()
			g.server.abort()
		})
		g.server.finish()
		g.Purse.Close()
		giveUp.Stop()
		g.endCalls()
		g.stopHearing()
	})
}
