package jobspec

import (
	"errors"
	"maps"
	"path"
	"slices"
	"strings"

	"sbx/internal/decide"
	"sbx/internal/input"
	"sbx/jobs"
)

// GraderFolder holds a grader's files, on every tier that has a root of its own.
const GraderFolder = "/grader"

// GraderJob returns a job's grader as a job of its own.
func GraderJob(j *jobs.Job) *jobs.Job {
	g := j.Grader
	return &jobs.Job{
		ID: j.ID, Task: j.Task, Sample: j.Sample, Context: j.Context,
		Command: g.Command, Shell: g.Shell, Env: g.Env, Files: g.Files, Uploads: g.Uploads, Capability: g.Capability,
	}
}

// checkGrader finds what would otherwise show only after the job has spent its money.
func checkGrader(j *jobs.Job) error {
	if j.Grader == nil {
		return nil
	}
	step := GraderJob(j)
	if err := validateAs(step, "grader"); err != nil {
		return err
	}
	const key = "grader.capability"
	own, its, program := j.Capability, step.Capability, Argv(step)[0]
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
	if name := bareName(step); name != "" {
		return fault("grader", "write "+GraderFolder+"/"+name, "it starts in the job's folder, where %s would be the job's file and not its own", input.Quote(name))
	}
	if decide.HasRules(its) {
		if ruling := decide.Rules(its, decide.ExecFacts(j.ID, Text(step), program, "", j.Context)); !ruling.Allowed {
			return fault(key, "it starts as the job's; give it `rules` and a `default_action` that allow its command", "policy denied: %s", ruling.Reason)
		}
	}
	if !decide.HasRoot(own.Tier) && mentions(step, GraderFolder+"/") {
		return fault("grader", `write "$SBX_GRADER_DIR" in its place, or use the seccomp tier (see sbx doctor)`,
			"on the %s tier, %s can only start an argument of command", own.Tier, GraderFolder)
	}
	return nil
}

// bareName returns a file of the grader's that its command names as if it started in
// GraderFolder, unless the command knows of that folder.
func bareName(j *jobs.Job) string {
	if strings.Contains(Text(j), GraderFolder) || strings.Contains(Text(j), "SBX_GRADER_DIR") {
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
func mentions(j *jobs.Job, folder string) bool {
	texts := slices.Concat([]string{j.Shell}, slices.Collect(maps.Values(j.Env)), slices.Collect(maps.Values(j.Files)))
	for _, arg := range j.Command {
		texts = append(texts, strings.TrimPrefix(arg, folder))
	}
	return slices.ContainsFunc(texts, func(text string) bool { return strings.Contains(text, folder) })
}

// validateAs is Validate for a step that a job has under a key.
func validateAs(j *jobs.Job, key string) error {
	err := Validate(j)
	field := (*jobs.FieldError)(nil)
	if !errors.As(err, &field) {
		return err
	}
	if name, ok := strings.CutSuffix(field.Msg, isOutside); ok && key == "grader" {
		return fault(key+"."+field.Key, "write a path relative to that folder, with no .. in it", "%s is outside %s", name, GraderFolder)
	}
	return fault(key+"."+field.Key, field.Hint, "%s", field.Msg)
}
