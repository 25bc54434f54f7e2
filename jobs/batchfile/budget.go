package batchfile

import (
	"math"
	"strconv"

	"sbx/internal/input"
	"sbx/internal/jobspec"
	"sbx/jobs"
)

func readBudget(v *input.Value) (budget jobs.Budget, err error) {
	if _, err := v.Fields("max_cost_usd", "max_tokens"); err != nil {
		return budget, err
	}
	// In a Budget zero means no cap, which nobody who writes a zero intends.
	const hint = "leave the key out for no cap"
	if cost := given(v, "max_cost_usd"); cost != nil {
		amount, err := cost.Float()
		if err != nil {
			return budget, err
		}
		if amount < 0.000001 {
			return budget, cost.Errorf(hint, "must be at least 0.000001, got %s", cost.Text)
		}
		if !math.IsInf(amount, 1) {
			budget.MaxCostUSD = jobs.Dollars(min(amount, 1e12)) // fits, and jobspec.ValidateSettings refuses it
		}
	}
	if tokens := given(v, "max_tokens"); tokens != nil {
		if budget.MaxTokens, err = tokens.Int(); err == nil && budget.MaxTokens < 1 {
			err = tokens.Errorf(hint, "must be at least 1, got %s", tokens.Text)
		}
	}
	return budget, err
}

// checkBudget refuses a job that could never start. One with no ID stands for all.
func (l *loader) checkBudget(job *jobs.Job) error {
	budget, most := l.settings.Budget, jobspec.Cap(job)
	if budget.Covers(most) {
		return nil
	}
	key, have, need := "max_tokens", strconv.FormatInt(budget.MaxTokens, 10), strconv.FormatInt(most.Tokens, 10)
	if !budget.Covers(jobs.Spend{CostUSD: most.CostUSD}) {
		key, have, need = "max_cost_usd", dollars(budget.MaxCostUSD), dollars(most.CostUSD)
	}
	who := "each job"
	if job.ID != "" {
		who = "job " + input.Quote(job.ID)
	}
	return l.budget.Get(key).Errorf(
		"a job starts only when its whole cap fits; raise the budget, or lower resource_limits."+key,
		"%s is below the %s that %s may spend", have, need, who)
}

func dollars(amount jobs.USD) string { return "$" + strconv.FormatFloat(amount.Float(), 'f', -1, 64) }
