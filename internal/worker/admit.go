package worker

import (
	"cmp"
	"maps"
	"slices"

	"sbx/internal/decide"
	"sbx/internal/jobspec"
	"sbx/internal/snippet"
	"sbx/internal/tiers"
	"sbx/internal/worker/internal/audit"
	"sbx/jobs"
)

// An admission decides whether a command may run, before anything is made for it.
type admission struct {
	trail *audit.Trail
	agent string // the rules' agent_id
	user  string // who asked, for the audit log
	// scan is the code_scan of a capability that names none.
	scan string
}

// admit returns a *tiers.Refusal, or else warnings. It drops from the job the variables that it may not set.
func (a admission) admit(job *jobs.Job) (warnings []string, _ error) {
	c, program := job.Capability, jobspec.Argv(job)[0]
	note := func(e jobs.Event) {
		if e.User = a.user; !e.Allowed {
			e.Level = jobs.LevelWarning
		}
		a.trail.Note(e)
	}
	language, _ := snippet.ParseLanguage(job.Language)
	if decide.HasRules(c) {
		ruling := decide.Rules(c, decide.ExecFacts(a.agent, jobspec.Text(job), program, string(language), job.Context))
		e := jobs.Event{Category: jobs.AboutPolicy, Action: ruling.Action, Target: jobspec.Text(job), Allowed: ruling.Allowed}
		if e.Details = map[string]any{"rule": ruling.Rule, "reason": ruling.Reason}; ruling.Rule == "" {
			e.Level = jobs.LevelDebug
		}
		if note(e); !ruling.Allowed {
			return nil, &tiers.Refusal{Reason: "Policy denied: " + ruling.Reason, Hint: "sbx check --command says which rule decides"}
		}
	}
	if verdict := decide.Command(c, program); !verdict.Allowed {
		note(jobs.Event{Category: jobs.AboutPolicy, Action: "command", Target: program, Details: map[string]any{"reason": verdict.Reason}})
		return nil, &tiers.Refusal{Reason: "Command denied: " + verdict.Reason, Hint: "process_config in the capability decides which programs may run"}
	}
	if scan := cmp.Or(c.CodeScan, a.scan); job.Code != "" && scan != "off" {
		if findings := snippet.Scan(language, job.Code, c); len(findings) > 0 {
			text, details := snippet.Describe(findings), map[string]any{"patterns": findings[:min(len(findings), 10)]}
			if note(jobs.Event{Category: jobs.AboutExecution, Action: "denied_patterns", Level: jobs.LevelWarning, Target: text, Allowed: scan == "warn", Details: details}); scan != "warn" {
				return nil, &tiers.Refusal{Reason: text, Hint: findings[0].Grant + ", or set `code_scan: warn`"}
			}
			warnings = append(warnings, text)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(job.Env)) {
		if verdict := decide.Settable(c, name); !verdict.Allowed {
			note(jobs.Event{Category: jobs.AboutPolicy, Action: "env", Target: name, Details: map[string]any{"reason": verdict.Reason}})
			job.Env, warnings = maps.Clone(job.Env), append(warnings, "the variable "+name+" was dropped: "+verdict.Reason)
			delete(job.Env, name)
		}
	}
	return warnings, nil
}
