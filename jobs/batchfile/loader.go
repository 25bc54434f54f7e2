package batchfile

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"hash"
	"maps"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/klauspost/compress/s2"

	"sbx/internal/input"
	"sbx/internal/jobspec"
	"sbx/internal/spool"
	"sbx/internal/wire"
	"sbx/jobs"
)

const (
	maxJobs             = 10_000_000 // with samples expanded
	maxBatchBytes int64 = 64 << 30   // likewise
	maxWarnings         = 100
)

// fingerprint stands for a text in the tables that grow with the batch. At
// 96 bits, the odds of a clash in the largest batch are below 1 in 10^15.
type fingerprint [12]byte

func fingerprintOf(text []byte) fingerprint {
	sum := sha256.Sum256(text)
	return fingerprint(sum[:12])
}

// position is where a job came from: a "row" of the data set, or a "line" of the
// batch file. All the jobs of a batch have the same unit.
type position struct {
	unit   string
	number int
}

// loader gathers the jobs of one batch into a Bundle.
type loader struct {
	options  Options
	dir      string // where the batch's relative paths start
	settings jobs.Settings
	samples  int
	budget   *input.Value // the batch's budget key, if it has one

	capabilities *capabilities
	ids          map[fingerprint]uint32 // the number of each id's position
	jobs         int                    // before samples
	bytes        int64                  // of the lines written

	bundle *Bundle
	lines  *s2.Writer
	key    hash.Hash
	line   bytes.Buffer
}

func newLoader(o Options, dir string) (*loader, error) {
	lines, err := spool.New()
	if err != nil {
		return nil, err
	}
	uploads, err := newArchives()
	if err != nil {
		return nil, errors.Join(err, lines.Close())
	}
	return &loader{
		options: o, dir: dir, samples: 1, ids: map[fingerprint]uint32{},
		bundle: &Bundle{lines: lines, archives: uploads},
		lines:  s2.NewWriter(lines, s2.WriterConcurrency(1)),
		key:    sha256.New(),
	}, nil
}

// begin fixes the name and the batch's capability, which the batch file's key
// gives unless that is nil. It comes before the first job.
func (l *loader) begin(batchCapability *input.Value) (err error) {
	l.settings.Name = cmp.Or(l.options.Name, l.settings.Name)
	if err := jobspec.ValidateSettings(l.settings); err != nil {
		return err
	}
	l.capabilities, err = newCapabilities(l, batchCapability)
	return err
}

// local returns the path on this machine of a file that the batch names.
func (l *loader) local(name string) string {
	if filepath.IsAbs(name) {
		return filepath.Clean(name)
	}
	return filepath.Join(l.dir, name)
}

func (l *loader) warn(warning string) {
	if w := &l.bundle.Warnings; len(*w) < maxWarnings && !slices.Contains(*w, warning) {
		*w = append(*w, warning)
	}
}

// warnUnusedSet points out each --set that is not among the fields in use.
func (l *loader) warnUnusedSet(used []string) {
	for _, name := range slices.Sorted(maps.Keys(l.options.Set)) {
		if slices.Contains(used, name) {
			continue
		}
		warning := fmt.Sprintf("--set %s: no template names this field", name)
		if len(used) > 0 {
			warning += "; the nearest is " + input.Nearest(name, used)
		}
		l.warn(warning)
	}
}

// full reports whether the batch has all the jobs that Options.Limit allows.
func (l *loader) full() bool { return l.options.Limit > 0 && l.jobs >= l.options.Limit }

// add checks and writes the job that v describes, which came from at.
func (l *loader) add(v *input.Value, at position) error {
	if err := checkJobSize(v); err != nil {
		return err
	}
	job, err := l.readJob(v, strconv.Itoa(l.jobs+1))
	if err != nil {
		return err
	}
	id := fingerprintOf([]byte(job.ID))
	if first, taken := l.ids[id]; taken {
		return cmp.Or(v.Get("id"), v).Errorf(
			"give each job an id of its own, or leave id out to number them; `task` groups jobs",
			"duplicate id %s, first used by the job of %s %d", input.Quote(job.ID), at.unit, first)
	}
	l.ids[id] = uint32(at.number)
	if err := l.checkBudget(job); err != nil {
		return err
	}
	return placed(v, l.write(job))
}

// write appends a line for each sample of a valid job.
func (l *loader) write(job *jobs.Job) error {
	if check := l.options.Check; check != nil {
		if err := check(job); err != nil {
			return err
		}
	}
	if l.bundle.Count+l.samples > maxJobs {
		return &input.Error{Msg: fmt.Sprintf("the batch has more than %d jobs", maxJobs), Hint: "split it into several batches, or take fewer samples"}
	}
	encoder := json.NewEncoder(&l.line)
	encoder.SetEscapeHTML(false)
	for job.Sample = range l.samples {
		l.line.Reset()
		if err := encoder.Encode(job); err != nil {
			return err
		}
		if l.line.Len() > wire.MaxJobBytes {
			return errJobTooLarge()
		}
		size := int64(l.line.Len())
		if l.bytes+size*int64(l.samples-job.Sample) > maxBatchBytes {
			return &input.Error{Msg: fmt.Sprintf("the batch's jobs are larger than the limit of %d GiB", maxBatchBytes>>30), Hint: "take fewer samples, or keep the text that jobs share in files named by `upload`"}
		}
		l.bytes += size
		l.key.Write(l.line.Bytes())
		if _, err := l.lines.Write(l.line.Bytes()); err != nil {
			return err
		}
	}
	l.jobs++
	l.bundle.Count += l.samples
	return nil
}

// checkJobSize refuses a mapping that is sure to make too large a job, before
// what its aliases share is copied.
func checkJobSize(v *input.Value) error {
	if _, size := v.Size(); size > wire.MaxJobBytes {
		return placed(v, errJobTooLarge())
	}
	return nil
}

func errJobTooLarge() error {
	return &input.Error{Msg: fmt.Sprintf("the job is larger than the limit of %d MiB", wire.MaxJobBytes>>20), Hint: "keep large data in files named by `upload`"}
}

// finish completes the Bundle after the last job.
func (l *loader) finish() error {
	if err := json.NewEncoder(l.key).Encode(l.settings); err != nil {
		return err
	}
	l.bundle.Settings, l.bundle.Key = l.settings, hex.EncodeToString(l.key.Sum(nil))
	return l.lines.Close()
}

// placed returns err at v's place, unless it names a file already.
func placed(v *input.Value, err error) error {
	if e := (*input.Error)(nil); err == nil || errors.As(err, &e) && e.File != "" {
		return err
	}
	return &input.Error{File: v.File, Line: v.Line, Err: err}
}
