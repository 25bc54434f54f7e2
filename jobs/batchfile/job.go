package batchfile

import (
	"cmp"
	"path"
	"slices"
	"strings"

	"sbx/capability"
	"sbx/internal/input"
	"sbx/internal/jobspec"
	"sbx/jobs"
)

var jobKeys = []string{
	"id", "task", "labels", "command", "shell", "env", "stdin", "files", "upload",
	"artifacts", "timeout", "capability", "requires", "expect_stdout",
	"code", "language", "context", "from", "setup", "grader",
}

func checkJobKeys(v *input.Value) error {
	_, err := v.Fields(jobKeys...)
	if err != nil {
		for _, key := range batchKeys {
			if v.Get(key) != nil && !slices.Contains(jobKeys, key) && key != "name" {
				return input.WithHint(err, key+" belongs at the top level of a YAML or JSON batch file")
			}
		}
		for _, key := range []string{"image", "user", "workdir", "sandbox_tier", "resource_limits"} {
			if v.Get(key) != nil {
				return input.WithHint(err, key+" belongs under capability")
			}
		}
	}
	return err
}

// readJob returns the valid job that the mapping v describes. Its templates, if
// it had any, are already expanded.
func (l *loader) readJob(v *input.Value, defaultID string) (*jobs.Job, error) {
	if err := checkJobKeys(v); err != nil {
		return nil, err
	}
	c, err := l.capabilities.forJob(given(v, "capability"), given(v, "timeout"))
	if err != nil {
		return nil, placed(v, err)
	}
	job := &jobs.Job{ID: defaultID, Capability: c}
	if err := l.readKeys(job, v, workdirOf(c)); err != nil {
		return nil, err
	}
	if setup := given(v, "setup"); setup != nil {
		if job.Setup, err = l.readSetup(setup, given(v, "capability")); err != nil {
			return nil, err
		}
	}
	if grader := given(v, "grader"); grader != nil {
		if job.Grader, err = l.readGrader(grader, given(v, "capability")); err != nil {
			return nil, err
		}
		l.warnIfShown(job)
	}
	job.Task = cmp.Or(job.Task, job.ID)
	return job, atField(v, jobspec.Validate(job))
}

// readKeys reads a mapping into a job whose files go to a folder.
func (l *loader) readKeys(job *jobs.Job, v *input.Value, dir workdir) error {
	for _, entry := range v.Items {
		if entry.Kind == input.Null {
			continue
		}
		if err := l.readKey(job, entry, dir); err != nil {
			return err
		}
	}
	return nil
}

func (l *loader) readKey(job *jobs.Job, v *input.Value, dir workdir) (err error) {
	switch v.Key {
	case "id":
		job.ID, err = v.Scalar()
	case "task":
		job.Task, err = v.Scalar()
	case "shell":
		job.Shell, err = v.Scalar()
	case "code":
		job.Code, err = v.Scalar()
	case "language":
		job.Language, err = v.Scalar()
	case "from":
		if job.From, err = v.Scalar(); err == nil && job.From == "" {
			return v.Errorf("name a checkpoint, or remove the key", "is blank")
		}
	case "context":
		if _, err = v.Entries(); err == nil {
			job.Context = v.Data().(map[string]any)
		}
	case "stdin":
		job.Stdin, err = v.Scalar()
	case "expect_stdout":
		if job.ExpectStdout, err = v.Scalar(); err == nil && strings.TrimSpace(job.ExpectStdout) == "" {
			return v.Errorf("fill in the expected text, or remove the key to go by the exit code alone", "is blank, so any answer would pass")
		}
	case "command":
		if v.Kind != input.List {
			return v.Errorf("write `command: [python3, main.py]`, or give the text to `shell`", "must be a list, got %s", v.Describe())
		}
		job.Command, err = input.Each(v, (*input.Value).Scalar)
	case "labels":
		job.Labels, err = readTexts(v, nil)
	case "requires":
		job.Requires, err = readRequires(v)
	case "env":
		job.Env, err = readTexts(v, nil)
	case "files":
		job.Files, err = readTexts(v, dir.relative)
	case "artifacts":
		for _, item := range oneOrMany(v) {
			glob, err := item.Scalar()
			if err != nil {
				return err
			}
			job.Artifacts = append(job.Artifacts, dir.relative(glob))
		}
	case "upload":
		for _, item := range oneOrMany(v) {
			upload, err := l.readUpload(item, dir)
			if err != nil {
				return err
			}
			job.Uploads = append(job.Uploads, upload)
		}
	}
	return err
}

// readRequires reads labels as a mapping, or as a list of KEY=VALUE and KEY.
func readRequires(v *input.Value) (map[string]string, error) {
	if v.Kind == input.Map {
		labels, err := readTexts(v, nil)
		for _, entry := range v.Items {
			if err == nil && labels[entry.Key] == "" { // an empty field of a row must not mean "any"
				err = entry.Errorf("give the value, or write `requires: ["+entry.Key+"]` to accept any", "is empty")
			}
		}
		return labels, err
	}
	labels := map[string]string{}
	for _, item := range oneOrMany(v) {
		text, err := item.Scalar()
		if err != nil {
			return nil, err
		}
		key, value, hasValue := strings.Cut(text, "=")
		key, value = strings.TrimSpace(key), strings.TrimSpace(value)
		if _, taken := labels[key]; taken {
			return nil, item.Errorf("keep one of the two", "%s is given twice", input.Quote(key))
		} else if hasValue && value == "" {
			return nil, item.Errorf("give the value, or leave out the = to accept any", "%s has no value", input.Quote(text))
		}
		labels[key] = value
	}
	return labels, nil
}

// oneOrMany lets a list of one be written without its brackets.
func oneOrMany(v *input.Value) []*input.Value {
	if v.Kind == input.List {
		return v.Items
	}
	return []*input.Value{v}
}

// readTexts reads a mapping of scalars, passing its keys through rename unless
// that is nil.
func readTexts(v *input.Value, rename func(string) string) (map[string]string, error) {
	entries, err := v.Entries()
	if err != nil {
		return nil, err
	}
	texts := make(map[string]string, len(entries))
	for _, entry := range entries {
		key := entry.Key
		if rename != nil {
			key = rename(key)
		}
		if _, taken := texts[key]; taken {
			return nil, entry.Errorf("keep one of the two", "%s is given twice", input.Quote(key))
		}
		if texts[key], err = entry.Scalar(); err != nil {
			return nil, err
		}
	}
	return texts, nil
}

// workdir is the absolute path of a job's working folder, or empty if that is not known.
type workdir string

func workdirOf(c *capability.Capability) workdir {
	if c.Image != "" { // whose own is not known here
		return workdir(c.Workdir)
	}
	return workdir(cmp.Or(c.Workdir, "/workspace"))
}

// relative returns the clean path of name within the folder. A name that is
// empty, climbs or lies elsewhere comes back as it is, for jobspec.Validate to refuse.
func (w workdir) relative(name string) string {
	if name == "" || climbs(name) || w == "" && path.IsAbs(name) {
		return name
	}
	name = path.Clean(name)
	if name == string(w) {
		return "."
	}
	return strings.TrimPrefix(name, string(w)+"/")
}

func climbs(name string) bool { return slices.Contains(strings.Split(name, "/"), "..") }
