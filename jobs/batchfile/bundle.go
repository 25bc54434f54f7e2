package batchfile

import (
	"errors"
	"io"
	"io/fs"
	"iter"
	"os"
	"slices"

	"github.com/klauspost/compress/s2"

	"sbx/internal/spool"
	"sbx/jobs"
)

// Bundle is a checked batch, ready to submit. Its content lies in temporary
// files that have no name, so it goes with the process however that ends. Its
// readers are independent, may be used at once, and work until Close.
type Bundle struct {
	Settings jobs.Settings
	// Key is a SHA-256 in hex over the settings and the jobs, and through them
	// the uploaded bytes. It does not depend on how the files were encoded.
	Key string
	// Count is the number of jobs, with samples expanded.
	Count int
	// Warnings are distinct, and in the order in which they arose.
	Warnings []string

	lines    *spool.File // compressed, since every line repeats its capability
	archives *archives
	images   images
	inputs   []fs.FileInfo
}

// Reads reports whether a file is the batch file or one of its data sets, under
// whatever name, so that a caller can avoid writing over it.
func (b *Bundle) Reads(file fs.FileInfo) bool {
	return slices.ContainsFunc(b.inputs, func(input fs.FileInfo) bool { return os.SameFile(input, file) })
}

func (b *Bundle) noteInput(path string) {
	if info, err := os.Stat(path); err == nil {
		b.inputs = append(b.inputs, info)
	}
}

// Jobs returns a new reader of the jobs: one jobs.Job a line as JSON, in input
// order, with the samples of a job together.
func (b *Bundle) Jobs() io.Reader {
	// Hiding the decoder's other methods keeps io.Copy on its plain Read.
	return struct{ io.Reader }{s2.NewReader(b.lines.Section(0, b.lines.Size))}
}

// Uploads yields each distinct archive, and each part of an image on disk, once,
// under its SHA-256 in hex. See jobs.Upload for the format of the archives.
func (b *Bundle) Uploads() iter.Seq2[string, io.Reader] {
	return func(yield func(string, io.Reader) bool) {
		for _, a := range b.archives.distinct {
			if !yield(a.digest, b.archives.spool.Section(a.offset, a.size)) {
				return
			}
		}
		sent := map[string]bool{}
		for sum, content := range b.images.parts {
			if !sent[sum] && b.archives.sources[sum] == "" && !yield(sum, content) {
				return
			}
			sent[sum] = true
		}
	}
}

// Close frees the temporary files.
func (b *Bundle) Close() error {
	return errors.Join(b.lines.Close(), b.archives.spool.Close(), b.images.close())
}
