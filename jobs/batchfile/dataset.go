package batchfile

import (
	"maps"
	"slices"

	"sbx/internal/input"
	"sbx/jobs"
)

const datasetKind = "data set"

// fields are the values that a template can name, as input.Value.Data gives them.
type fields = map[string]any

// readTemplated makes the job once for each row of the data set, or just once if
// there is none.
func (l *loader) readTemplated(doc, job *input.Value) error {
	if job.Kind == input.List {
		return job.Errorf("a list of jobs goes under `jobs`", "must be a mapping, got a list")
	}
	if err := checkJobKeys(job); err != nil {
		return err
	}
	if err := checkJobSize(job); err != nil {
		return err
	}
	t, err := compile(job)
	if err != nil {
		return err
	}
	// A capability that is the same for every row is no row's fault.
	if own, timeout := given(job, "capability"), given(job, "timeout"); !t.varies(own) && !t.varies(timeout) {
		c, err := l.capabilities.forJob(own, timeout)
		if err != nil {
			return placed(job, err)
		}
		if err := l.checkBudget(&jobs.Job{Capability: c}); err != nil {
			return err
		}
	}
	l.warnUnusedSet(t.fields)
	vars := fields{}
	if v := given(doc, "vars"); v != nil {
		if _, err := v.Entries(); err != nil {
			return err
		}
		vars = v.Data().(fields)
	}
	// Later layers win: vars, then the caller's, then --set.
	add := func(at position, layers ...fields) error {
		all := maps.Clone(vars)
		for _, layer := range layers {
			maps.Copy(all, layer)
		}
		for name, value := range l.options.Set {
			all[name] = value
		}
		v, err := t.expand(all)
		if err != nil {
			return err
		}
		return l.add(v, at)
	}
	if given(doc, "dataset") == nil {
		return add(position{"line", job.Line})
	}
	wanted := slices.DeleteFunc(slices.Clone(t.fields), func(name string) bool {
		_, isVar := vars[name]
		_, isSet := l.options.Set[name]
		return isVar || isSet
	})
	return l.readDataset(doc, input.RowOptions{Wanted: wanted, Optional: t.fields, Warn: l.warn}, add)
}

// readDataset calls add with the fields of each row, after those that the join
// gives it.
func (l *loader) readDataset(doc *input.Value, o input.RowOptions, add func(position, ...fields) error) error {
	var table *joinTable
	if v := given(doc, "join"); v != nil {
		var err error
		if table, err = l.readJoin(v, o); err != nil {
			return err
		}
		defer func() { _ = table.spool.Close() }()
		o.Wanted = append(slices.DeleteFunc(o.Wanted, func(name string) bool { return table.gives[name] }), table.on)
	}
	return l.eachRow(doc.Get("dataset"), o, func(row input.Row) (bool, error) {
		joined, err := table.match(row)
		if err == nil {
			err = add(position{"row", row.Number}, joined, row.Data().(fields))
		}
		return !l.full(), err
	})
}

// eachRow calls visit on the rows of the file that v names until it returns
// false, and puts its error at the row's place. A file with no rows is an error.
func (l *loader) eachRow(v *input.Value, o input.RowOptions, visit func(input.Row) (more bool, err error)) error {
	name, err := v.Str()
	if err != nil {
		return input.WithHint(err, "name a .jsonl, .json, .csv or .tsv file")
	}
	empty := true
	l.bundle.noteInput(l.local(name))
	for row, err := range input.Rows(datasetKind, l.local(name), o) {
		if err != nil && empty {
			return v.Wrap(err)
		} else if err != nil {
			return err
		}
		empty = false
		if more, err := visit(row); err != nil {
			return row.Locate(err)
		} else if !more {
			break
		}
	}
	if empty {
		return v.Errorf("add rows to it; the first line of a table holds the names of its columns", "%s has no rows", l.local(name))
	}
	return nil
}
