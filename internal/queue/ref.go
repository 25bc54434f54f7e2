package queue

import (
	"strconv"
	"strings"

	"sbx/internal/lazy"
)

var (
	idForm = lazy.Regexp(`^[0-9a-f]{12}$`)
	// token matches what is safe as one part of a subject.
	token = lazy.Regexp(`^[A-Za-z0-9_-]{1,128}$`)
)

// ValidID reports whether id is twelve hexadecimal digits, as those of batches and
// persistent sandboxes are. Only such an id may be passed to this package, which
// puts it in subjects and keys.
func ValidID(id string) bool { return idForm().MatchString(id) }

// Ref names a job by its batch and its place in the manifest.
type Ref struct {
	Batch string
	Index int
}

// String returns the job's unique id, which is safe as a subject token.
func (r Ref) String() string { return r.Batch + "-" + strconv.Itoa(r.Index) }

// ParseRef is the inverse of Ref.String.
func ParseRef(id string) (Ref, bool) {
	batch, index, _ := strings.Cut(id, "-")
	n, err := strconv.Atoi(index)
	ref := Ref{batch, n}
	return ref, err == nil && n >= 0 && ValidID(batch) && ref.String() == id
}

func (r Ref) tokens() string { return r.Batch + "." + strconv.Itoa(r.Index) }

func (r Ref) stateSubject() string { return "sbx.job." + r.tokens() }

// stateSubjects matches those of all jobs of a batch.
func stateSubjects(batch string) string { return "sbx.job." + batch + ".*" }

// indexOf reads the last token of a work or state subject.
func indexOf(subject string) (int, bool) {
	index, err := strconv.Atoi(subject[strings.LastIndexByte(subject, '.')+1:])
	return index, err == nil && index >= 0
}
