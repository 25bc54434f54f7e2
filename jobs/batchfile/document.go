package batchfile

import (
	"errors"
	"math"
	"slices"
	"strings"

	"sbx/internal/input"
	"sbx/internal/jobspec"
	"sbx/jobs"
)

var batchKeys = []string{"name", "capability", "dataset", "join", "vars", "job", "jobs", "samples", "budget", "priority", "max_running"}

// given returns the entry of a mapping, or nil if it is absent or has no value.
func given(v *input.Value, key string) *input.Value {
	if entry := v.Get(key); entry != nil && entry.Kind != input.Null {
		return entry
	}
	return nil
}

// readJobLines reads a file that has one job a line.
func (l *loader) readJobLines(path string) error {
	if err := l.begin(nil); err != nil {
		return err
	}
	l.warnUnusedSet(nil)
	for row, err := range input.Rows(fileKind, path, input.RowOptions{}) {
		if err != nil {
			return err
		}
		if err := l.add(row.Value, position{"line", row.Line}); err != nil {
			if e := (*input.Error)(nil); errors.As(err, &e) && e.File == path {
				return err
			}
			return &input.Error{File: path, Line: row.Line, Err: err}
		}
		if l.full() {
			break
		}
	}
	return nil
}

// readDocument reads a batch file in YAML or JSON.
func (l *loader) readDocument(path string) error {
	if format := input.Format(path); format == ".csv" || format == ".tsv" {
		return &input.Error{File: path, Msg: "this is a data set, not a batch file", Hint: "name it under `dataset` in a batch file, whose `job` says what to run for each row"}
	}
	f, err := input.Open(fileKind, path)
	if err != nil {
		return err
	}
	defer func() { _ = f.Close() }()
	doc, err := input.Parse(fileKind, path, f)
	if err != nil || doc.Kind == input.Null {
		return err
	}
	if err := checkBatchKeys(doc); err != nil {
		return err
	}
	if err := l.readSettings(doc); err != nil {
		return err
	}
	if err := l.begin(given(doc, "capability")); err != nil {
		return err
	}
	if job := given(doc, "job"); job != nil {
		return l.readTemplated(doc, job)
	}
	if list := given(doc, "jobs"); list != nil {
		return l.readList(list)
	}
	return nil
}

func checkBatchKeys(doc *input.Value) error {
	if doc.Kind != input.Map {
		return doc.Errorf("put a list of jobs under the key `jobs`", "a batch file must be a mapping, got %s", doc.Describe())
	}
	if _, err := doc.Fields(batchKeys...); err != nil {
		unknown := doc.Items[slices.IndexFunc(doc.Items, func(v *input.Value) bool { return !slices.Contains(batchKeys, v.Key) })].Key
		switch {
		case slices.Contains(jobKeys, unknown):
			return input.WithHint(err, "indent "+unknown+" under `job`, or under an entry of `jobs`")
		case unknown == "sandbox_tier" || unknown == "resource_limits":
			return input.WithHint(err, "indent "+unknown+" under `capability`; a capability file goes after --config")
		}
		return err
	}
	for _, key := range []string{"job", "dataset", "join", "vars"} {
		if v := given(doc, key); v != nil && given(doc, "jobs") != nil {
			return v.Errorf("`jobs` is a plain list with no templates; for one job a row, use `job` alone", "cannot be given together with jobs")
		}
	}
	if join := given(doc, "join"); join != nil && given(doc, "dataset") == nil {
		return join.Errorf("add `dataset: FILE`", "needs a dataset to join to")
	}
	return nil
}

func (l *loader) readList(list *input.Value) error {
	elements, err := list.Elements()
	if err != nil {
		return input.WithHint(err, "start each job with a dash, as in `- command: [ls]`; a single job goes under `job`")
	}
	l.warnUnusedSet(nil)
	for _, v := range elements {
		if l.full() {
			break
		}
		if err := l.add(v, position{"line", v.Line}); err != nil {
			return err
		}
	}
	return nil
}

func (l *loader) readSettings(doc *input.Value) (err error) {
	settings := jobs.Settings{}
	for _, v := range doc.Items {
		if v.Kind == input.Null {
			continue
		}
		switch v.Key {
		case "name":
			settings.Name, err = v.Scalar()
		case "priority":
			settings.Priority, err = readInt(v)
		case "max_running":
			settings.MaxRunning, err = readInt(v)
		case "budget":
			l.budget = v
			settings.Budget, err = readBudget(v)
		case "samples":
			if l.samples, err = readInt(v); err == nil && (l.samples < 1 || l.samples > maxJobs) {
				err = v.Errorf("give the number of runs of each job", "must be from 1 to %d, got %s", maxJobs, v.Text)
			}
		}
		if err != nil {
			return err
		}
	}
	if err := jobspec.ValidateSettings(settings); err != nil {
		return atField(doc, err)
	}
	if settings.Name = strings.TrimSpace(settings.Name); settings.Name == "" {
		settings.Name = l.settings.Name
	}
	l.settings = settings
	return nil
}

// readInt clamps to 32 bits, which is outside the range of every key.
func readInt(v *input.Value) (int, error) {
	n, err := v.Int()
	return int(min(max(n, math.MinInt32), math.MaxInt32)), err
}

// atField returns err at the line of the key that a *jobs.FieldError names, or
// as near to it as the mapping v has one.
func atField(v *input.Value, err error) error {
	if fault := (*jobs.FieldError)(nil); errors.As(err, &fault) {
		for key := range strings.SplitSeq(fault.Key, ".") {
			if entry := v.Get(key); entry != nil {
				v = entry
			}
		}
	}
	return placed(v, err)
}
