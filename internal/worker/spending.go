package worker

import (
	"fmt"
	"time"

	"sbx/internal/records"
	"sbx/internal/worker/internal/gateway"
	"sbx/jobs"
)

const (
	// refusalGrace lets a job that was refused a call say so before it is killed.
	refusalGrace = 2 * time.Second
	starvedHint  = "sbx retry runs it again with its whole cap"
)

// doomed returns a channel that is closed when a job must be killed for its spending.
func doomed(g *gateway.Gateway, stop <-chan struct{}) <-chan struct{} {
	doom := make(chan struct{})
	go func() {
		select {
		case <-g.Purse.Breached():
		case <-stop:
			return
		}
		if g.Purse.Breach().Refused {
			select {
			case <-time.After(refusalGrace):
			case <-stop:
			}
		}
		close(doom)
	}()
	return doom
}

// judgeCaps corrects a verdict by what a closed gateway has counted.
func judgeCaps(g *gateway.Gateway, result *jobs.Result) {
	switch breach := g.Purse.Breach(); {
	case breach != nil && breach.Starved:
		records.Decide(result, jobs.Error, "earlier attempts or broken calls left too little of its cap: "+breach.Message)
		result.Limit, result.Hint = "", starvedHint
	case breach != nil:
		records.Decide(result, jobs.Killed, breach.Message)
		result.Limit, result.ExitCode = breach.Limit, new(exitKilled)
		result.Hint = "the limit is resource_limits." + map[jobs.Limit]string{jobs.LimitCost: "max_cost_usd", jobs.LimitTokens: "max_tokens"}[breach.Limit]
	}
}

// excuse makes an error of a failure for which a closed gateway has seen another
// cause than the job. It returns an error if another attempt may fare better.
func excuse(g *gateway.Gateway, result *jobs.Result) error {
	findings := g.Findings()
	if g.Purse.Stalled() {
		findings.Hindered = "a call had to wait for the broker"
	}
	lost := (result.Status == jobs.Failed || result.Status == jobs.Timeout) && !result.Passed()
	switch {
	case lost && findings.Trouble != nil:
		records.Decide(result, jobs.Error, findings.Trouble.Message+", and then the job failed: "+result.Message)
		if result.Hint = findings.Trouble.Hint; findings.Trouble.Passing {
			return providerError{result.Message}
		}
	case lost && findings.Hindered != "":
		return providerError{records.Decide(result, jobs.Error, findings.Hindered+", and then the job failed: "+result.Message).Message}
	case lost && findings.Starved:
		records.Decide(result, jobs.Error, "earlier attempts or broken calls left too little of its cap for a whole reply, and then the job failed: "+result.Message)
		result.Hint = starvedHint
	}
	return nil
}

// A providerError is a passing fault on the way to a model.
type providerError struct{ message string }

func (e providerError) Error() string { return e.message }

// itemize puts what a closed gateway has counted into a result, with any charges of the job's grader.
func itemize(g *gateway.Gateway, result *jobs.Result, graders jobs.Bill) {
	records.Charge(result, g.Purse.Bill().Plus(graders...))
	result.Allowed, result.Refusals = g.Trail.Decisions()
	for _, refusal := range result.Refusals {
		if result.Hint == "" && result.Status != jobs.Completed {
			result.Hint = refusal.Hint
		}
	}
	var all jobs.Charge
	for _, charge := range g.Purse.Bill() {
		all = all.Plus(charge)
	}
	warn := func(given bool, format string, args ...any) {
		if given {
			result.Warnings = append(result.Warnings, fmt.Sprintf(format, args...))
		}
	}
	findings, late := g.Findings(), result.Status == jobs.Timeout
	warn(all.Cut > 0, "Replies cut short by an output cap that was lowered to fit the job's limits: %d", all.Cut)
	warn(all.Estimated > 0, "Calls that gave no usage, and were charged the most that they could cost: %d", all.Estimated)
	warn(late && findings.Paced > time.Second, "Calls waited %.1fs in all for their provider's requests_per_min", findings.Paced.Seconds())
	warn(late && findings.Queued > time.Second, "Calls waited %.1fs in all for others to settle; lower output caps let more run at once", findings.Queued.Seconds())
}
