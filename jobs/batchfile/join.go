package batchfile

import (
	"bytes"
	"encoding/json"
	"io"
	"slices"

	"sbx/internal/input"
	"sbx/internal/spool"
)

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
