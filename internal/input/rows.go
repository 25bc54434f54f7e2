package input

import (
	"errors"
	"fmt"
	"io"
	"iter"
)

// Row is one record of a data set: a Map, and its number from 1.
type Row struct {
	*Value
	Number int
}

// Locate returns err at the row's place, keeping its hint. If err is already at
// a line of the same file, it only gains the row's number.
func (r Row) Locate(err error) error {
	var e *Error
	if errors.As(err, &e) && e.File == r.File {
		e.Row = r.Number
		return err
	}
	return &Error{File: r.File, Line: r.Line, Row: r.Number, Err: err}
}

// RowOptions help to read a table that was made for people.
type RowOptions struct {
	// Wanted are the fields that the caller expects. They tell a table's header
	// from a title above it, and rename a column whose name differs from one of
	// them only as Fold allows.
	Wanted []string
	// Optional are fields that the caller uses if they are there. They only rename.
	Optional []string
	// Warn hears of lines that were skipped though not blank, or that do not
	// look like data. It may be nil.
	Warn func(string)
}

// Rows streams the rows of a .jsonl, .json, .csv or .tsv file, which may be
// gzipped. An error ends the sequence. Errors call the file what.
func Rows(what, path string, o RowOptions) iter.Seq2[Row, error] {
	return func(yield func(Row, error) bool) {
		f, err := Open(what, path)
		if err != nil {
			yield(Row{}, err)
			return
		}
		defer func() { _ = f.Close() }()
		next, err := rowReader(path, f, o)
		for number := 1; err == nil; number++ {
			var v *Value
			if v, err = next(); err == nil && !yield(Row{Value: v, Number: number}, nil) {
				return
			}
		}
		if !errors.Is(err, io.EOF) {
			yield(Row{}, err)
		}
	}
}

// rowReader returns a function that gives each row in turn, then io.EOF.
func rowReader(name string, r io.Reader, o RowOptions) (func() (*Value, error), error) {
	switch format := Format(name); format {
	case ".jsonl", ".ndjson", ".json":
		rows := &jsonRows{jsonParser: jsonParser{name: name, in: decode(name, r), line: 1}}
		return rows.row, nil
	case ".csv", ".tsv":
		t, err := openTable(name, decode(name, r), format == ".tsv", o)
		return t.row, err
	}
	return nil, &Error{File: name, Msg: "the name does not say what format the rows have", Hint: "use a name that ends in .jsonl, .json, .csv or .tsv, with or without .gz; export a spreadsheet as \"CSV UTF-8\""}
}

// jsonRows reads objects that follow one another, or that one list holds.
type jsonRows struct {
	jsonParser
	started, inList bool
}

func (r *jsonRows) row() (*Value, error) {
	if err := r.advance(); err != nil {
		return nil, err
	}
	v, err := r.next()
	var e *Error
	if errors.As(err, &e) && e.Line > r.start && !r.inList {
		// A row that was cut short shows only where the next one starts.
		e.Msg, e.Line = fmt.Sprintf("%s on line %d", e.Msg, e.Line), r.start
	}
	if err != nil {
		return nil, WithPrefix("JSON parse error", err)
	}
	if v.Kind != Map {
		return nil, v.Errorf(`write each row as an object, such as {"id": 1}`, "a row must be an object, got %s", v.Describe())
	}
	return v, nil
}

// advance moves to the start of the next row, or returns io.EOF.
func (r *jsonRows) advance() error {
	first := !r.started
	r.started = true
	if first {
		r.inList = r.accept('[')
	}
	if r.inList {
		if !r.accept(']') {
			if first || r.accept(',') {
				return nil
			}
			return WithPrefix("JSON parse error", r.unexpected("',' or ']'"))
		}
		if _, err := r.peek(); err != nil {
			return err
		}
		return &Error{File: r.name, Line: r.line, Msg: "more text follows the list of rows", Hint: `write one list of objects, or one object a line, such as {"id": 1}`}
	}
	_, err := r.peek()
	return err
}
