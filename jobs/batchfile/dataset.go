package batchfile

import (
	"bytes"
	"encoding/json"
	"io"
	"maps"
	"slices"

	"sbx/internal/input"
	"sbx/internal/spool"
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

// joinTable finds the row of the joined file that has a given key. The rows are
// on disk.
type joinTable struct {
	file, on string
	gives    map[string]bool // the fields of its first row
	spool    *spool.File
	rows     map[fingerprint]uint32 // the number of the row that has each key
	ends     []int64                // row n lies in the spool from ends[n-1] to ends[n]
}

func (l *loader) readJoin(v *input.Value, o input.RowOptions) (*joinTable, error) {
	if _, err := v.Fields("file", "on"); err != nil {
		return nil, err
	}
	if err := v.Require("file", "on"); err != nil {
		return nil, err
	}
	on, err := v.Get("on").Scalar()
	if err != nil {
		return nil, input.WithHint(err, "name one field that both files have")
	}
	t := &joinTable{file: v.Get("file").Text, on: on, gives: map[string]bool{}, rows: map[fingerprint]uint32{}, ends: []int64{0}}
	if t.spool, err = spool.New(); err != nil {
		return nil, err
	}
	o.Wanted = append(slices.Clone(o.Wanted), on)
	err = l.eachRow(v.Get("file"), o, func(row input.Row) (bool, error) { return true, t.add(row) })
	if err != nil {
		_ = t.spool.Close() // nothing was kept, so err is all that matters
		return nil, err
	}
	return t, nil
}

func (t *joinTable) add(row input.Row) error {
	key, err := t.key(row)
	if err != nil {
		return err
	}
	id := fingerprintOf([]byte(key))
	if first, taken := t.rows[id]; taken {
		return row.Errorf("the joined file needs one row for each key; the file with several goes under `dataset`",
			"duplicate %s %s, first used by row %d", t.on, input.Quote(key), first)
	}
	if row.Number == 1 {
		for _, field := range row.Items {
			t.gives[field.Key] = true
		}
	}
	text, err := json.Marshal(row.Data())
	if err != nil {
		return err
	}
	_, err = t.spool.Write(text)
	t.rows[id], t.ends = uint32(row.Number), append(t.ends, t.spool.Size)
	return err
}

// key returns a row's join field as text, so that 7 in JSON matches 7 in CSV.
func (t *joinTable) key(row input.Row) (string, error) {
	v := given(row.Value, t.on)
	if v == nil {
		return "", row.Errorf(fieldsHint(t.on, row.Data().(fields)), "no field %s to join on", input.Quote(t.on))
	}
	return v.Scalar()
}

// match returns the fields that the table adds to a row. A nil table adds none.
func (t *joinTable) match(row input.Row) (fields, error) {
	if t == nil {
		return nil, nil
	}
	key, err := t.key(row)
	if err != nil {
		return nil, err
	}
	n, ok := t.rows[fingerprintOf([]byte(key))]
	if !ok {
		return nil, row.Errorf("keys must match exactly, in letter case and spaces too", "no row of %s has the %s %s", t.file, t.on, input.Quote(key))
	}
	text := make([]byte, t.ends[n]-t.ends[n-1])
	if _, err := io.ReadFull(t.spool.Section(t.ends[n-1], int64(len(text))), text); err != nil {
		return nil, err
	}
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	var joined fields
	err = decoder.Decode(&joined)
	return joined, err
}
