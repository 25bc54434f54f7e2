package worker

import (
	"context"

	"sbx/jobs"
)

// A graderAccount gives a grader a cap of its own within its job's record.
type graderAccount struct {
	Account
	spent jobs.Bill // by the job, and by earlier attempts
	// owed is by how much earlier attempts passed the job's cap, as only their graders could.
	owed jobs.Bill
}

// owedModel marks that charge, which is already in spent.
const owedModel = "(earlier)"

func newGraderAccount(of Account, job *jobs.Job, end *jobs.Result, spent jobs.Bill) graderAccount {
	a := graderAccount{Account: of, spent: spent}
	overspent := end.Limit == jobs.LimitCost || end.Limit == jobs.LimitTokens // by its own reports, which must not starve its grader
	if over := spent.Total().Less(job.OwnCap()); of != nil && over != (jobs.Spend{}) && !overspent {
		a.owed = jobs.Bill{{Source: jobs.Unsettled, Model: owedModel, Spend: over}}
	}
	return a
}

func (a graderAccount) Earlier() jobs.Bill { return a.owed }

func (a graderAccount) Hold(ctx context.Context, bill jobs.Bill, more jobs.Spend) error {
	return a.Account.Hold(ctx, a.spent.Plus(a.own(bill)...), more)
}

// own returns the charges of a grader's purse that are this attempt's, marked as a grader's.
func (a graderAccount) own(bill jobs.Bill) (own jobs.Bill) {
	for _, charge := range bill[len(a.owed):] {
		charge.Grader = true
		own = append(own, charge)
	}
	return own
}
