package queue

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"strings"

	"sbx/internal/records"
	"sbx/jobs"
)

// Phase is where a job stands.
type Phase string

// The phases. A job with no record is waiting too.
const (
	Started  Phase = "started"
	Released Phase = "released" // handed back, and waiting again
	Ended    Phase = "ended"    // only a retry's records follow, and only if it is no verdict
)

// Record is one step in a job's life.
type Record struct {
	Phase Phase `json:"phase"`
	Round int   `json:"round,omitempty"`
	Class int   `json:"class,omitempty"` // the job's
	// Attempts counts those so far, less any that a worker handed back untroubled.
	// Earlier is how many of them belong to earlier rounds.
	Attempts int `json:"attempts"`
	Earlier  int `json:"earlier,omitempty"`
	// Worker and Nonce name the last attempt, if there was one.
	Worker string `json:"worker,omitempty"`
	Nonce  string `json:"nonce,omitempty"`

	// Bill has the charges of the round's attempts so far, and Spend is their sum.
	Bill  jobs.Bill  `json:"bill,omitempty"`
	Spend jobs.Spend `json:"spend,omitzero"`
	// Held is what a running attempt may have spent beyond that.
	Held jobs.Spend `json:"held,omitzero"`

	// The rest is set when the job has ended.
	Status jobs.Status `json:"status,omitempty"`
	// Seconds is how long its command ran.
	Seconds float64 `json:"seconds,omitempty"`
	// Limit is as in the result, and so is Score if a grader gave it.
	Limit jobs.Limit `json:"limit,omitempty"`
	Score *float64   `json:"score,omitempty"`
	// Message explains an end that no attempt reported, such as a cancellation. Else
	// it is the start of the outcome's, with its last words.
	Message string `json:"message,omitempty"`
	// An attempt's Outcome is here, or in a blob if it is large.
	Outcome       json.RawMessage `json:"outcome,omitempty"`
	OutcomeStored bool            `json:"outcome_stored,omitempty"`

	// Seq is the record's number in the stream: an attempt's fencing token.
	Seq uint64 `json:"-"`
}

// tries counts the attempts of the record's own round.
func (r *Record) tries() int { return r.Attempts - r.Earlier }

// settled reports whether the record is the job's result in a round.
func (r *Record) settled(round int) bool {
	return r.Phase == Ended && (r.Round >= round || r.Status.Verdict())
}

// in returns the record as a round finds it. An end that a retry has lifted
// leaves only its count of attempts.
func (r *Record) in(round int) *Record {
	if r.Round >= round || r.settled(round) {
		return r
	}
	return &Record{Round: round, Class: r.Class, Attempts: r.Attempts, Earlier: r.Attempts, Seq: r.Seq}
}

// then returns a record that follows r and keeps its counts. What r holds, it counts as spent.
func (r *Record) then(phase Phase) *Record {
	next := &Record{Phase: phase, Round: r.Round, Class: r.Class, Attempts: r.Attempts, Earlier: r.Earlier, Worker: r.Worker, Nonce: r.Nonce}
	next.setBill(r.charges())
	return next
}

// charges returns what the job has spent if the attempt in r never settles.
func (r *Record) charges() jobs.Bill {
	if r.Held == (jobs.Spend{}) {
		return r.Bill
	}
	return r.Bill.Plus(jobs.Charge{Source: jobs.Unsettled, Spend: r.Held})
}

// mostCharges keeps a record within the size of a message. Those of further models share one.
const mostCharges = 40

func (r *Record) setBill(bill jobs.Bill) {
	r.Bill, r.Spend = bill[:min(len(bill), mostCharges)], bill.Total()
	for _, charge := range bill[len(r.Bill):] {
		charge.Provider, charge.Model = "", jobs.OtherModels
		r.Bill = r.Bill.Plus(charge)
	}
}

// end returns the record that ends a job.
func (r *Record) end(status jobs.Status, message string) *Record {
	record := r.then(Ended)
	record.Status, record.Message = status, message
	return record
}

// longestMessage is how much of a result's message its record repeats, in bytes.
const longestMessage = 160

// endWith returns the record that ends a job with a result, less its outcome.
func (r *Record) endWith(result *jobs.Result) *Record {
	message := strings.TrimSuffix(result.Message+"; "+records.LastWords(result), "; ")
	record := r.end(result.Status, strings.ToValidUTF8(message[:min(len(message), longestMessage)], ""))
	record.setBill(result.Charges)
	record.Seconds, record.Limit = result.Usage.ElapsedSeconds, result.Limit
	if result.Grader != nil {
		record.Score = result.Score
	}
	return record
}

// outcome is a result as stored. JSON strings would not keep output byte for byte.
type outcome struct {
	jobs.Result
	Stdout []byte `json:"stdout"`
	Stderr []byte `json:"stderr"`
}

// Record returns a job's last record as a round finds it. Its phase is empty if
// the job has yet to start.
func (q *Queue) Record(ctx context.Context, ref Ref, round int) (*Record, error) {
	record := &Record{}
	msg, err := q.last(ctx, streamState, ref.stateSubject())
	if err == nil {
		record.Seq, err = msg.Sequence, decode(msg.Subject, msg.Data, record)
	}
	if err != nil && !errors.Is(err, ErrNotFound) {
		return nil, err
	}
	return record.in(round), nil
}

// LastSeq returns the number of a batch's newest record, or zero.
func (q *Queue) LastSeq(ctx context.Context, batch string) (uint64, error) {
	msg, err := q.last(ctx, streamState, stateSubjects(batch))
	if errors.Is(err, ErrNotFound) {
		return 0, nil
	} else if err != nil {
		return 0, err
	}
	return msg.Sequence, nil
}

// write appends a record after the one numbered after, and sets its Seq.
func (q *Queue) write(ctx context.Context, ref Ref, record *Record, after uint64) error {
	data, err := json.Marshal(record)
	if err == nil {
		record.Seq, err = q.append(ctx, streamState, ref.stateSubject(), data, after)
	}
	return err
}

// Result returns what the attempt behind a record reported. It is nil if none
// did, or if a power cut took the blob and left the record.
func (q *Queue) Result(ctx context.Context, ref Ref, record *Record) (*jobs.Result, error) {
	data := []byte(record.Outcome)
	if record.OutcomeStored {
		var err error
		if data, err = io.ReadAll(q.readBlob(ctx, outcomeBlob(ref, record))); errors.Is(err, ErrNotFound) {
			return nil, nil
		} else if err != nil {
			return nil, err
		}
	}
	if len(data) == 0 {
		return nil, nil
	}
	var o outcome
	if err := decode("result of "+ref.String(), data, &o); err != nil {
		return nil, err
	}
	o.Result.Stdout, o.Result.Stderr = string(o.Stdout), string(o.Stderr)
	return &o.Result, nil
}

// CancelledMessage is the message of a cancelled job's result.
const CancelledMessage = "cancelled by a user"

// Cancel ends a job of a class unless it has its result in the round, and
// reports whether it did. The record fences out a running attempt, whose worker
// is then told to stop.
func (q *Queue) Cancel(ctx context.Context, ref Ref, round, class int) (bool, error) {
	for {
		last, err := q.Record(ctx, ref, round)
		if err != nil || last.Phase == Ended || last.Round > round {
			return false, err
		}
		record := last.end(jobs.Cancelled, CancelledMessage)
		record.Class = class
		if err = q.write(ctx, ref, record, last.Seq); errors.Is(err, ErrConflict) {
			continue
		}
		if err == nil && last.Phase == Started {
			q.hint(workerSubject(last.Worker, "kill"), last.Nonce)
		}
		return err == nil, err
	}
}
