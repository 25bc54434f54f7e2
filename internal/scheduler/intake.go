package scheduler

import (
	"bufio"
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/bits"
	"mime/multipart"
	"net/http"
	"slices"
	"strings"

	"sbx/capability"
	"sbx/internal/api"
	"sbx/internal/decide"
	"sbx/internal/fit"
	"sbx/internal/jobspec"
	"sbx/internal/match"
	"sbx/internal/queue"
	"sbx/internal/wire"
	"sbx/jobs"
)

const (
	// mostClasses and largestClasses bound a batch's distinct needs, in number and as JSON.
	mostClasses    = 256
	largestClasses = 256 << 10
	// mostStarts bounds the checkpoints that it names.
	mostStarts = 1000
	// exactClasses is how many are made before memory is rounded.
	exactClasses = 32
)

// An intake checks the content of one submission and stores it in a draft.
type intake struct {
	*Scheduler
	ctx   context.Context // io.Reader has no place for one
	draft *queue.Draft
	batch *queue.Batch

	uploads    map[string]bool
	saved      map[string]*queue.Saved
	order      order
	classes    map[string]int // by the JSON of their needs
	classBytes int
	offered    []capability.Tier // those that auto may mean; nil until a job asks

	part *roomReader
}

// store saves the uploads and the jobs, and fills in the batch's total and classes.
func (in *intake) store(parts *multipart.Reader) error {
	in.uploads, in.classes = map[string]bool{}, map[string]int{}
	in.part = in.whileRoom(in.ctx, nil)
	in.saved, in.batch.Starts = map[string]*queue.Saved{}, map[string]queue.Start{}
	for {
		part, err := parts.NextPart()
		if err != nil {
			return invalid("the part %q is missing: %w", api.PartJobs, err)
		}
		if in.part.from = part; part.FormName() == api.PartJobs {
			if err := in.storeJobs(); err != nil {
				return err
			}
			if _, err := parts.NextPart(); !errors.Is(err, io.EOF) {
				return invalid("the part %q must be the last", api.PartJobs)
			}
			return in.order.check()
		}
		name, sum := part.FileName(), sha256.New()
		if part.FormName() != api.PartUpload || !digest().MatchString(name) || in.uploads[name] {
			return invalid("unexpected part %q with file name %q", part.FormName(), name)
		}
		if err := in.draft.PutUpload(in.ctx, name, io.TeeReader(in.part, sum)); err != nil {
			return err
		}
		if hex.EncodeToString(sum.Sum(nil)) != name {
			return invalid("the upload %s has other content than its name says", name)
		}
		in.uploads[name] = true
	}
}

func (in *intake) storeJobs() error {
	lines := bufio.NewScanner(in.part)
	lines.Buffer(nil, wire.MaxJobBytes+1)
	lines.Split(scanLongLines(bufio.ScanLines))
	return in.draft.PutManifest(in.ctx, func() (line []byte, class int, err error) {
		more := lines.Scan()
		switch {
		case in.part.noRoom != nil:
			return nil, 0, in.part.noRoom
		case errors.Is(lines.Err(), bufio.ErrTooLong):
			return nil, 0, fail(http.StatusBadRequest, "send large files as uploads", "job %d: it is larger than %d MiB", in.batch.Total+1, wire.MaxJobBytes>>20)
		case lines.Err() != nil:
			return nil, 0, invalid("job %d: %s", in.batch.Total+1, lines.Err().Error())
		case !more && in.batch.Total == 0:
			return nil, 0, invalid("the batch has no jobs")
		case !more:
			return nil, 0, io.EOF
		}
		in.batch.Total++
		if class, err = in.check(lines.Bytes()); errors.Is(err, io.EOF) {
			err = errors.New("the line is empty") // which must not pass for the end of the jobs
		}
		if errors.Is(err, queue.ErrUnavailable) || errors.Is(err, queue.ErrFull) { // which is no fault of the job's
			return nil, 0, err
		} else if err != nil {
			return nil, 0, invalid("job %d: %w", in.batch.Total, err)
		}
		return lines.Bytes(), class, nil
	})
}

// check returns the class of a valid job.
func (in *intake) check(line []byte) (int, error) {
	job := &jobs.Job{}
	if err := decodeStrictly(bytes.NewReader(line), wire.MaxJobBytes, job); err != nil {
		return 0, err
	}
	if err := jobspec.Validate(job); err != nil {
		return 0, err
	}
	if err := in.order.add(job, in.batch.Total); err != nil {
		return 0, err
	}
	for _, step := range jobspec.Steps(job) {
		if err := decide.Refusal(step.Capability); err != nil {
			return 0, err
		}
		for _, upload := range step.Uploads {
			if !in.uploads[upload.SHA256] {
				return 0, fmt.Errorf("the upload %s was not sent", upload.SHA256)
			}
		}
	}
	if err := in.checkStart(job); err != nil {
		return 0, err
	}
	if !in.batch.Settings.Budget.Covers(jobspec.Cap(job)) {
		return 0, errors.New("its max_cost_usd or max_tokens is above the batch's budget")
	}
	if c := job.Capability; match.ImagePath(c.Image) || match.ImageDigest(c.Image) && !in.uploads[strings.TrimPrefix(c.Image, "sha256:")] {
		return 0, fmt.Errorf("the image %s was not sent", c.Image)
	}
	needs := fit.WithoutTools(in.batch.Toolbox, fit.Needs(job))
	if needs.Tier == capability.TierAuto {
		needs.Tier = in.strongestTier(job.Capability)
	}
	return in.classify(needs)
}

// classify counts a job into its class. Once there are many, jobs whose memory is
// within a quarter of each other may share one, which asks for the largest.
func (in *intake) classify(needs jobs.Needs) (int, error) {
	batch := in.batch
	key, err := json.Marshal(needs)
	class, known := in.classes[string(key)]
	if shift := bits.Len64(uint64(needs.MemoryMB-1)) - 3; !known && shift > 0 && len(batch.Classes) >= exactClasses {
		rounded := needs
		rounded.MemoryMB = -((needs.MemoryMB-1)>>shift + 1) << shift // which no exact class has
		key, err = json.Marshal(rounded)
		class, known = in.classes[string(key)]
	}
	if err != nil {
		return 0, err
	}
	if !known {
		class = len(batch.Classes)
		if in.classBytes += len(key); class == mostClasses || in.classBytes > largestClasses {
			return 0, fmt.Errorf("the batch needs more than %d kinds of worker, by tier, memory, labels, providers and mounts; split it", class)
		}
		in.classes[string(key)] = class
		batch.Classes, batch.Round.Sizes = append(batch.Classes, needs), append(batch.Round.Sizes, 0)
	}
	batch.Classes[class].MemoryMB = max(batch.Classes[class].MemoryMB, needs.MemoryMB)
	batch.Round.Sizes[class]++
	return class, nil
}

// strongestTier settles what auto means. It looks at the workers once, so that
// like jobs of a batch get the same.
func (in *intake) strongestTier(c *capability.Capability) capability.Tier {
	if in.offered == nil {
		_ = in.roster.Settle(in.ctx) // storing fails anyway if the request has ended
		in.offered = offered(serving(in.batch, in.roster.Workers()))
	}
	return strongest(c, in.offered)
}

// offered returns those of the tiers that auto may mean which some worker has.
func offered(workers []jobs.Worker) []capability.Tier {
	return slices.DeleteFunc(decide.Strongest(), func(tier capability.Tier) bool {
		return !slices.ContainsFunc(workers, func(w jobs.Worker) bool { return slices.Contains(w.Tiers, tier) })
	})
}

func strongest(c *capability.Capability, offered []capability.Tier) capability.Tier {
	for _, tier := range offered {
		if decide.Refusal(c.WithTier(tier)) == nil {
			return tier
		}
	}
	return capability.TierSeccomp
}

// checkStart ties the batch to the checkpoint that a job names, as that is now.
func (in *intake) checkStart(job *jobs.Job) (err error) {
	if job.From == "" {
		return nil
	}
	saved := in.saved[job.From]
	if saved == nil {
		if len(in.saved) == mostStarts {
			return fmt.Errorf("the batch starts from more than %d checkpoints; split it", mostStarts)
		}
		if saved, err = in.findSaved(in.ctx, job.From); err == nil {
			err = in.holdObject(in.ctx, saved.Object)
		}
		if err != nil {
			return err
		}
		in.saved[job.From], in.batch.Starts[job.From] = saved, saved.Start()
	}
	return sameImage(saved, job.Capability)
}
