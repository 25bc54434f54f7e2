package jobspec

import "sbx/jobs"

// Cap returns the most that the job may spend, with its grader.
func Cap(j *jobs.Job) jobs.Spend {
	if GraderSpends(j.Grader) {
		return OwnCap(j).Plus(OwnCap(GraderJob(j)))
	}
	return OwnCap(j)
}

// OwnCap returns the most that the job's own command may spend.
func OwnCap(j *jobs.Job) jobs.Spend {
	return jobs.Spend{CostUSD: jobs.Dollars(j.Capability.Limits.MaxCostUSD), Tokens: j.Capability.Limits.MaxTokens}
}

// GraderSpends reports whether the grader can reach anything that costs money. Only
// then is its cap set aside with the job's.
func GraderSpends(g *jobs.Grader) bool {
	return g != nil && len(g.Capability.ModelProviders)+len(g.Capability.Egress) > 0
}
