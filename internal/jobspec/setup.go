package jobspec

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"

	"sbx/internal/decide"
	"sbx/jobs"
)

// SetupJob returns a job's set-up as a job of its own, whose ID stands for its content.
func SetupJob(j *jobs.Job) *jobs.Job {
	s := j.Setup
	step := &jobs.Job{Command: s.Command, Shell: s.Shell, Env: s.Env, Files: s.Files, Uploads: s.Uploads, Capability: s.Capability, From: j.From}
	if s.Capability != nil && decide.HasRules(s.Capability) {
		step.Context = j.Context
	}
	content, _ := json.Marshal(step) // as the job was decoded, it encodes
	sum := sha256.Sum256(content)
	step.ID = fmt.Sprintf("%x", sum[:16])
	return step
}

// Steps returns the job, with its set-up before it and its grader after it if it has those.
func Steps(j *jobs.Job) (steps []*jobs.Job) {
	if j.Setup != nil {
		steps = append(steps, SetupJob(j))
	}
	if steps = append(steps, j); j.Grader != nil {
		steps = append(steps, GraderJob(j))
	}
	return steps
}

func checkStart(j *jobs.Job) error {
	if j.From != "" {
		if err := CheckName("from", j.From); err != nil {
			return err
		}
	}
	if tier := j.Capability.Tier; (j.From != "" || j.Setup != nil) && !decide.HasRoot(tier) {
		return fault("sandbox_tier", "use the seccomp tier (see sbx doctor)", "the %s tier has no checkpoints, which from and setup need", tier)
	}
	if j.Setup == nil {
		return nil
	}
	step := SetupJob(j)
	if err := validateAs(step, "setup"); err != nil {
		return err
	}
	switch own, its := j.Capability, step.Capability; {
	case its.Tier != own.Tier || its.Image != own.Image:
		return fault("setup.capability", "name the tier and the image in the job's capability", "must have the job's tier and image")
	case len(its.ModelProviders) > 0:
		return fault("setup.capability", "remove model_providers from it", "a set-up calls no model, since no budget covers it")
	}
	return nil
}
