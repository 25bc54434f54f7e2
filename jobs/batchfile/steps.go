package batchfile

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"sbx/internal/input"
	"sbx/internal/jobspec"
	"sbx/jobs"
)

// readStep reads the keys that a set-up and a grader share with a job. own is the
// job's capability key, or nil.
func (l *loader) readStep(v, own *input.Value, of part, example string, more ...string) (*jobs.Job, error) {
	if v.Kind != input.Map {
		return nil, v.Errorf("write `"+example+"`", "must be a mapping, got %s", v.Describe())
	}
	_, err := v.Fields(append([]string{"command", "shell", "env", "files", "upload", "capability", "timeout"}, more...)...)
	if err != nil {
		return nil, err
	}
	step := &jobs.Job{}
	if step.Capability, err = l.capabilities.build(own, given(v, "capability"), given(v, "timeout"), of); err != nil {
		return nil, placed(v, err)
	}
	if of == theGrader {
		return step, l.readKeys(step, v, jobspec.GraderFolder)
	}
	return step, l.readKeys(step, v, workdirOf(step.Capability))
}

func (l *loader) readSetup(v, own *input.Value) (*jobs.Setup, error) {
	s, err := l.readStep(v, own, theSetup, "setup: {shell: pip install requests}")
	if err != nil {
		return nil, err
	}
	return &jobs.Setup{Command: s.Command, Shell: s.Shell, Env: s.Env, Files: s.Files, Uploads: s.Uploads, Capability: s.Capability}, nil
}

func (l *loader) readGrader(v, own *input.Value) (*jobs.Grader, error) {
	s, err := l.readStep(v, own, theGrader, "grader: {command: [python3, /grader/check.py], upload: check.py}", "same_sandbox")
	if err != nil {
		return nil, err
	}
	grader := &jobs.Grader{Command: s.Command, Shell: s.Shell, Env: s.Env, Files: s.Files, Uploads: s.Uploads, Capability: s.Capability}
	if same := given(v, "same_sandbox"); same != nil {
		grader.SameSandbox, err = same.Bool()
	}
	return grader, err
}

// warnIfShown points out a grader's upload that lies in a folder which the job gets too.
func (l *loader) warnIfShown(job *jobs.Job) {
	shown, sources := job.Uploads, l.bundle.archives.sources
	if job.Setup != nil {
		shown = slices.Concat(shown, job.Setup.Uploads)
	}
	for _, secret := range job.Grader.Uploads {
		for _, upload := range shown {
			folder, _ := filepath.Abs(sources[upload.SHA256]) // both fail, or neither
			inner, _ := filepath.Abs(sources[secret.SHA256])
			if strings.HasPrefix(inner, folder+string(filepath.Separator)) {
				l.warn(fmt.Sprintf("the job can read its grader's %s, since it uploads all of %s", sources[secret.SHA256], sources[upload.SHA256]))
			}
		}
	}
}
