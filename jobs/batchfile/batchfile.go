// Package batchfile turns a batch file, with its data set, templates and uploads,
// into the jobs that a scheduler accepts. It checks everything before it returns,
// so bad input submits nothing, and it keeps the jobs on disk, not in memory.
package batchfile

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"sbx/capability"
	"sbx/internal/input"
	"sbx/internal/jobspec"
	"sbx/internal/lazy"
	"sbx/jobs"
)

const fileKind = "batch file"

// Options are the flags that change how a batch is read. The zero value reads
// the file as it stands.
type Options struct {
	// Capability is the path of a capability file that replaces the batch's
	// own. A job's keys are still merged over it.
	Capability string
	// Tier, unless empty, wins over every file and counts as stated.
	Tier capability.Tier
	// Image, unless empty, wins over every file. A path starts at the current folder.
	Image string
	// Set gives template fields that win over vars and over a row's own.
	Set map[string]string
	// Name, unless empty, replaces the batch's name.
	Name string
	// Limit, unless zero, keeps only the first jobs, counted before samples.
	// The rows after them are not read.
	Limit int
	// Admit, unless nil, is called once for each distinct merged capability,
	// before any job that has it is written. It may change c.Tier and nothing
	// else. Its error stops the load.
	Admit func(c *capability.Capability) error
	// Check, unless nil, is called for each valid job. Its error stops the load.
	Check func(job *jobs.Job) error
}

// Load reads a batch: a YAML or JSON file, or a .jsonl file with one job a line.
// Unless the file or o names the batch, it takes the file's name without the
// extension. The caller must close the Bundle.
func Load(path string, o Options) (*Bundle, error) {
	return build(o, filepath.Dir(path), func(l *loader) error {
		l.settings.Name = stem(path)
		l.bundle.noteInput(path)
		read := l.readDocument
		if isJobLines(path) {
			read = l.readJobLines
		}
		if err := read(path); err != nil {
			return err
		}
		if l.jobs == 0 {
			return &input.Error{File: path, Msg: "the batch has no jobs", Hint: "list jobs under `jobs`, or give `job` and a `dataset` that has rows"}
		}
		return nil
	})
}

// Command returns a batch of one job that runs argv as it stands, with no
// templates. Unless o names it, it takes the program's name. The caller must
// close the Bundle.
func Command(argv []string, o Options) (*Bundle, error) {
	if len(argv) == 0 {
		return nil, &input.Error{Msg: "command must not be empty", Hint: "put the command after --, as in `sbx submit -- python3 -V`"}
	}
	return build(o, ".", func(l *loader) error {
		if name := filepath.Base(argv[0]); jobspec.ValidateSettings(jobs.Settings{Name: name}) == nil {
			l.settings.Name = name
		}
		if err := l.begin(nil); err != nil {
			return err
		}
		c, err := l.capabilities.forJob(nil, nil)
		if err != nil {
			return err
		}
		job := &jobs.Job{ID: "1", Task: "1", Command: argv, Capability: c}
		if err := jobspec.Validate(job); err != nil {
			return err
		}
		l.warnUnusedSet(nil)
		return l.write(job)
	})
}

// build runs read on a new loader, and leaves nothing open if that fails.
func build(o Options, dir string, read func(*loader) error) (*Bundle, error) {
	if o.Limit < 0 {
		return nil, &input.Error{Msg: "--limit must not be negative", Hint: "give the number of jobs to run, or leave the flag out to run all"}
	}
	l, err := newLoader(o, dir)
	if err != nil {
		return nil, err
	}
	if err = read(l); err == nil {
		err = l.finish()
	}
	if err != nil {
		_ = l.bundle.Close() // nothing was kept, so err is all that matters
		return nil, err
	}
	return l.bundle, nil
}

func isJobLines(path string) bool {
	format := input.Format(path)
	return format == ".jsonl" || format == ".ndjson"
}

// stem returns a file's name without its folder and its extensions for format
// and compression.
func stem(path string) string {
	name := filepath.Base(path)
	if strings.EqualFold(filepath.Ext(name), ".gz") {
		name = name[:len(name)-len(".gz")]
	}
	if short := strings.TrimSuffix(name, filepath.Ext(name)); short != "" {
		return short
	}
	return name
}

// telltaleKeys mark a batch file: no capability or policy file has them.
var telltaleKeys = []string{"job", "jobs", "dataset", "join", "vars", "samples", "budget", "capability", "max_running", "command", "shell"}

var telltaleText = lazy.Regexp(`(?m)(^|[{,\s]")(` + strings.Join(telltaleKeys, "|") + `)"?\s*:`)

// IsBatch reports whether a file looks like a batch file, even a faulty one,
// rather than a capability file. It is false for a file that cannot be read, and
// for a pipe, which reading would drain.
func IsBatch(path string) bool {
	if isJobLines(path) {
		return true
	}
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		return false
	}
	f, err := os.Open(path)
	if err != nil {
		return false
	}
	text, err := input.ReadText(fileKind, path, f)
	if errors.Join(err, f.Close()) != nil {
		return false
	}
	// Searching all of a large file would take seconds, and so would parsing it. Only a batch may be so large.
	head := text[:min(len(text), 1<<20)]
	if len(head) < len(text) && telltaleText().Match(head) {
		return true
	}
	v, err := input.Parse(fileKind, path, bytes.NewReader(text))
	if err != nil {
		return telltaleText().Match(head)
	}
	return slices.ContainsFunc(telltaleKeys, func(key string) bool { return v.Get(key) != nil })
}
