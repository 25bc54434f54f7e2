package worker

import (
	"context"

	"sbx/internal/worker/internal/gateway"
	"sbx/jobs"
)

// A part is the job's or its grader's part of their one account. Each has a cap of
// its own, which covers all attempts.
type part struct {
	gateway.Account
	grader bool
	other  jobs.Bill // the charges of the other part
}

// chargesOf returns the grader's charges on a bill, or else the job's own.
func chargesOf(bill jobs.Bill, grader bool) (its jobs.Bill) {
	for _, charge := range bill {
		if charge.Grader == grader {
			its = append(its, charge)
		}
	}
	return its
}

// marked returns a bill whose charges are all the grader's, or else none is. A purse knows no such mark.
func marked(bill jobs.Bill, grader bool) (all jobs.Bill) {
	for _, charge := range bill {
		charge.Grader = grader
		all = all.Plus(charge)
	}
	return all
}

func (p part) Earlier() jobs.Bill { return marked(chargesOf(p.Account.Earlier(), p.grader), false) }

func (p part) Hold(ctx context.Context, bill jobs.Bill, more jobs.Spend) error {
	if p.grader && more != (jobs.Spend{}) { // what a lost attempt held is otherwise charged to the job
		bill, more = bill.Plus(jobs.Charge{Source: jobs.Unsettled, Spend: more}), jobs.Spend{}
	}
	return p.Account.Hold(ctx, p.other.Plus(marked(bill, p.grader)...), more)
}

// splitAccount leaves an execution with the job's own part.
func (e *Execution) splitAccount() {
	if e.account != nil && e.Job.Grader != nil {
		e.graderSpent = chargesOf(e.account.Earlier(), true)
		e.account = part{Account: e.account, other: e.graderSpent}
	}
}
