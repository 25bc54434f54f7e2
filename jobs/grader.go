package jobs

import (
	"errors"
	"maps"
	"path"
	"slices"
	"strings"

	"sbx/capability"
	"sbx/internal/decide"
	"sbx/internal/input"
)

// GraderFolder holds a grader's files, on every tier that has a root of its own.
const GraderFolder = "/grader"

// Grader is a step that scores what a job left. It runs in a sandbox of its own,
// once the job's processes are dead. Its fields are as in Job, but its files
// and uploads go to GraderFolder.
type Grader struct {
	Command    []string               `json:"command,omitempty"`
	Shell      string                 `json:"shell,omitempty"`
	Env        map[string]string      `json:"env,omitempty"`
	Files      map[string]string      `json:"files,omitempty"`
	Uploads    []Upload               `json:"uploads,omitempty"`
	Capability *capability.Capability `json:"capability"`
	// SameSandbox shows it all that the job changed, and not only the working
	// folder and the writable paths.
	SameSandbox bool `json:"same_sandbox,omitempty"`
}

// Grading is how a job's grader ended. Its fields are as in Result, but Status
// is about the grader's own command and says nothing of the score.
type Grading struct {
	Status     Status     `json:"status"`
	Limit      Limit      `json:"limit,omitempty"`
	Message    string     `json:"message"`
	ExitCode   *int       `json:"exit_code"`
	Stdout     string     `json:"stdout"`
	Stderr     string     `json:"stderr"`
	Truncated  bool       `json:"truncated"`
	DurationMS float64    `json:"duration_ms"`
	Usage      Usage      `json:"resource_usage"`
	Refusals   []Decision `json:"refusals,omitempty"`
}

// GraderJob returns a job's grader as a job of its own.
func (j *Job) GraderJob() *Job {
	g := j.Grader
	return &Job{
		ID: j.ID, Task: j.Task, Sample: j.Sample, Context: j.Context,
		Command: g.Command, Shell: g.Shell, Env: g.Env, Files: g.Files, Uploads: g.Uploads, Capability: g.Capability,
	}
}

// Spends reports whether the grader can reach anything that costs money. Only
// then is its cap set aside with the job's.
func (g *Grader) Spends() bool {
	return g != nil && len(g.Capability.ModelProviders)+len(g.Capability.Egress) > 0
}

// checkGrader finds what would otherwise show only after the job has spent its money.
func (j *Job) checkGrader() error {
	if j.Grader == nil {
		return nil
	}
	step := j.GraderJob()
	if err := step.validateAs("grader"); err != nil {
		return err
	}
	const key = "grader.capability"
	own, its, program := j.Capability, step.Capability, step.Argv()[0]
	_, denied := decide.DeniesPath(its, GraderFolder+"/.sbx")
	switch {
	case j.ExpectStdout != "":
		return fault("expect_stdout", "remove it; the grader finds the job's output in the file $SBX_JOB_STDOUT", "has no effect beside a grader")
	case its.Tier != own.Tier || its.Image != own.Image || its.Workdir != own.Workdir:
		return fault(key, "name those in the job's capability", "must have the job's tier, image and workdir")
	case strings.HasPrefix(own.Workdir+"/", GraderFolder+"/"):
		return fault("capability", "choose another workdir", "%s is for the grader's files", GraderFolder)
	case denied:
		return fault(key, "give it filesystem_config.denied_paths of its own; the job never has that folder", "denies the grader its own files")
	case !decide.Command(its, program).Allowed:
		return fault(key, "it starts as the job's; allow the program under its process_config", "%s", decide.Command(its, program).Reason)
	}
	if name := step.bareName(); name != "" {
		return fault("grader", "write "+GraderFolder+"/"+name, "it starts in the job's folder, where %s would be the job's file and not its own", input.Quote(name))
	}
	if decide.HasRules(its) {
		if ruling := decide.Rules(its, decide.ExecFacts(j.ID, step.Text(), program, "", j.Context)); !ruling.Allowed {
			return fault(key, "it starts as the job's; give it `rules` and a `default_action` that allow its command", "policy denied: %s", ruling.Reason)
		}
	}
	if !decide.HasRoot(own.Tier) && step.mentions(GraderFolder+"/") {
		return fault("grader", `write "$SBX_GRADER_DIR" in its place, or use the seccomp tier (see sbx doctor)`,
			"on the %s tier, %s can only start an argument of command", own.Tier, GraderFolder)
	}
	return nil
}

// bareName returns a file of the grader's that its command names as if it started in
// GraderFolder, unless the command knows of that folder.
func (j *Job) bareName() string {
	if strings.Contains(j.Text(), GraderFolder) || strings.Contains(j.Text(), "SBX_GRADER_DIR") {
		return ""
	}
	names := slices.Collect(maps.Keys(j.Files))
	for _, upload := range j.Uploads {
		names = append(names, upload.To)
	}
	words := strings.FieldsFunc(j.Shell, func(r rune) bool { return strings.ContainsRune(" \t\n;&|<>()\"'", r) })
	for _, word := range append(words, j.Command...) {
		word = path.Clean(word)
		if word != "." && slices.ContainsFunc(names, func(name string) bool { return word == name || strings.HasPrefix(word, name+"/") }) {
			return word
		}
	}
	return ""
}

// mentions reports whether a folder occurs anywhere but at the start of an argument.
func (j *Job) mentions(folder string) bool {
	texts := slices.Concat([]string{j.Shell}, slices.Collect(maps.Values(j.Env)), slices.Collect(maps.Values(j.Files)))
	for _, arg := range j.Command {
		texts = append(texts, strings.TrimPrefix(arg, folder))
	}
	return slices.ContainsFunc(texts, func(text string) bool { return strings.Contains(text, folder) })
}

// validateAs is Validate for a step that a job has under a key.
func (j *Job) validateAs(key string) error {
	err := j.Validate()
	field := (*FieldError)(nil)
	if !errors.As(err, &field) {
		return err
	}
	if name, ok := strings.CutSuffix(field.Msg, isOutside); ok && key == "grader" {
		return fault(key+"."+field.Key, "write a path relative to that folder, with no .. in it", "%s is outside %s", name, GraderFolder)
	}
	return fault(key+"."+field.Key, field.Hint, "%s", field.Msg)
}
