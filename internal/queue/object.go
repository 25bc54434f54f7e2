package queue

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io"
	"time"
)

// ObjectHold is how long an object that nothing refers to is kept, once someone has said that they need it.
const ObjectHold = time.Hour

// An Object is a blob that belongs to no batch: a checkpoint's archive, or a part of
// an image. It lasts while something refers to it, or holds it.
type Object struct {
	Name   string    `json:"name"`
	SHA256 string    `json:"sha256,omitempty"` // empty until it is whole
	Size   int64     `json:"size"`
	Until  time.Time `json:"until"`

	revision uint64
}

func objectBlob(name string) blobName { return blobName("sbx.blob.kept." + name) }

// PutObject stores and holds all of r.
func (q *Queue) PutObject(ctx context.Context, r io.Reader) (_ *Object, err error) {
	o := &Object{Name: rand.Text(), Until: time.Now().Add(DraftLife)}
	if o.revision, err = q.swapKey(ctx, control, "object."+o.Name, o, 0); err != nil {
		return nil, err
	}
	sum, w := sha256.New(), q.newBlobWriter(ctx, objectBlob(o.Name))
	if o.Size, err = io.Copy(io.MultiWriter(sum, w), r); err == nil {
		err = w.Close()
	}
	if err == nil {
		o.SHA256 = hex.EncodeToString(sum.Sum(nil))
		err = q.HoldObject(ctx, o, ObjectHold)
	}
	if err != nil {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), tryTimeout)
		defer cancel()
		_ = q.DropObject(ctx, o) // or else a sweep does
		return nil, err
	}
	return o, nil
}

// HoldObject keeps an object for so long from now, whatever it was held for. It
// returns ErrConflict if that has changed since it was read.
func (q *Queue) HoldObject(ctx context.Context, o *Object, d time.Duration) (err error) {
	o.Until = time.Now().Add(d)
	o.revision, err = q.swapKey(ctx, control, "object."+o.Name, o, o.revision)
	return err
}

// Object returns one by its name, or ErrNotFound.
func (q *Queue) Object(ctx context.Context, name string) (_ *Object, err error) {
	o := &Object{}
	o.revision, err = q.getKey(ctx, control, "object."+name, o)
	return o, err
}

// Objects lists all.
func (q *Queue) Objects(ctx context.Context) ([]*Object, error) {
	return values(ctx, q, "object.*", func(o *Object, revision uint64) { o.revision = revision })
}

// OpenObject reads one.
func (q *Queue) OpenObject(ctx context.Context, name string) io.Reader {
	if !token().MatchString(name) {
		r, w := io.Pipe()
		_ = w.CloseWithError(errors.New("it was not sent"))
		return r
	}
	return q.readBlob(ctx, objectBlob(name))
}

// DropObject removes one. It returns ErrConflict if that was held since it was read.
func (q *Queue) DropObject(ctx context.Context, o *Object) error {
	if _, err := q.swapKey(ctx, control, "object."+o.Name, Object{Name: o.Name}, o.revision); err != nil {
		return err
	}
	if err := q.purge(ctx, streamBlobs, string(objectBlob(o.Name))+".*"); err != nil {
		return err
	}
	return q.dropKeys(ctx, control, "object."+o.Name)
}
