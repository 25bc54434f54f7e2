package scheduler

import (
	"context"
	"errors"
	"io"
	"net/http"
	"slices"
	"time"

	"sbx/internal/api"
	"sbx/internal/queue"
)

type readerFunc func([]byte) (int, error)

func (f readerFunc) Read(p []byte) (int, error) { return f(p) }

// A roomReader fails once the store is short of space.
type roomReader struct {
	from      io.Reader
	room      func() error
	unchecked int // bytes read since the last look
	noRoom    error
}

func (s *Scheduler) whileRoom(ctx context.Context, from io.Reader) *roomReader {
	return &roomReader{from: from, room: func() error { return s.room(ctx) }}
}

func (r *roomReader) Read(p []byte) (int, error) {
	const between = 1 << 20
	if r.unchecked >= between {
		if r.unchecked, r.noRoom = 0, r.room(); r.noRoom != nil {
			return 0, r.noRoom
		}
	}
	n, err := r.from.Read(p)
	r.unchecked += n
	return n, err
}

// holdObject keeps an object for a request that is about to refer to it.
func (s *Scheduler) holdObject(ctx context.Context, name string) error {
	for {
		o, err := s.Queue.Object(ctx, name)
		if err == nil && o.SHA256 == "" { // it is being removed
			err = queue.ErrNotFound
		}
		if err == nil && time.Until(o.Until) < queue.ObjectHold/2 {
			err = s.Queue.HoldObject(ctx, o, queue.ObjectHold)
		}
		if !errors.Is(err, queue.ErrConflict) {
			return err
		}
	}
}

// holdUploads returns the names of the objects that have some digests.
func (s *Scheduler) holdUploads(ctx context.Context, digests []string) (map[string]string, error) {
	objects, err := s.Queue.Objects(ctx)
	if err != nil {
		return nil, err
	}
	names := map[string]string{}
	for _, sum := range digests {
		err = queue.ErrNotFound
		if i := slices.IndexFunc(objects, func(o *queue.Object) bool { return o.SHA256 == sum && sum != "" }); i >= 0 {
			names[sum] = objects[i].Name
			err = s.holdObject(ctx, objects[i].Name)
		}
		if errors.Is(err, queue.ErrNotFound) {
			return nil, fail(http.StatusNotFound, "send it to /v1/uploads first", "there is no upload %q", sum)
		} else if err != nil {
			return nil, err
		}
	}
	return names, nil
}

// getUpload says whether a part of an image is here, and holds it.
func (s *Scheduler) getUpload(w *response, r *http.Request) error {
	if _, err := s.holdUploads(r.Context(), []string{r.PathValue("sha256")}); err != nil {
		return err
	}
	return w.json(api.Empty{})
}

func (s *Scheduler) putUpload(w *response, r *http.Request) error {
	ctx, sum := r.Context(), r.PathValue("sha256")
	if err := s.room(ctx); err != nil {
		return err
	}
	o, err := s.Queue.PutObject(ctx, s.whileRoom(ctx, r.Body))
	if err != nil {
		return err
	}
	if o.SHA256 != sum {
		_ = s.Queue.DropObject(ctx, o) // or else a sweep does
		return invalid("the upload %q has other content than its name says", sum)
	}
	return w.json(api.Empty{})
}

// sweepObjects removes those that nothing holds or refers to.
func (s *Scheduler) sweepObjects(ctx context.Context) error {
	objects, err := s.Queue.Objects(ctx) // first: one that is held after this is left alone
	if objects = slices.DeleteFunc(objects, func(o *queue.Object) bool { return time.Now().Before(o.Until) }); len(objects) == 0 {
		return err
	}
	used, err := s.objectsInUse(ctx)
	for _, o := range objects {
		if err == nil && !used[o.Name] {
			if err = s.Queue.DropObject(ctx, o); errors.Is(err, queue.ErrConflict) {
				err = nil
			}
		}
	}
	return err
}

func (s *Scheduler) objectsInUse(ctx context.Context) (map[string]bool, error) {
	// Parts pass from a sandbox to a checkpoint and back, so sandboxes are read before and after.
	before, badBefore := s.Queue.Boxes(ctx, false)
	all, badSaved := s.Queue.AllSaved(ctx)
	after, badAfter := s.Queue.Boxes(ctx, false)
	batches, badBatches := s.Queue.Batches(ctx)
	used := map[string]bool{}
	note := func(h queue.Heritage) {
		for _, name := range h.Parts {
			used[name] = true
		}
	}
	for _, box := range append(before, after...) {
		note(box.Heritage)
	}
	for _, saved := range all {
		used[saved.Object] = true
		note(saved.Heritage)
	}
	for _, batch := range batches {
		for _, start := range batch.Starts {
			used[start.Object] = true
		}
	}
	return used, errors.Join(badBefore, badSaved, badAfter, badBatches)
}
