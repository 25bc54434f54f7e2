package batchfile

import (
	"errors"
	"io"

	"sbx/capability"
	"sbx/internal/imagefile"
	"sbx/internal/match"
)

// images holds those of a batch that are on disk, and so travel with it.
type images struct {
	bySource map[string]*imagefile.Image
	ordered  []*imagefile.Image
}

// take names a capability's image by its digest, if it is one on disk.
func (is *images) take(c *capability.Capability) error {
	if !match.ImagePath(c.Image) {
		return nil
	}
	image := is.bySource[c.Image]
	if image == nil {
		var err error
		if image, err = imagefile.Open(c.Image); err != nil {
			return c.Locate("image", err)
		}
		if is.bySource == nil {
			is.bySource = map[string]*imagefile.Image{}
		}
		is.bySource[c.Image], is.ordered = image, append(is.ordered, image)
	}
	c.Image = image.Digest
	return nil
}

// parts yields those of all images. Images may share some.
func (is *images) parts(yield func(string, io.Reader) bool) {
	for _, image := range is.ordered {
		for sum, content := range image.Parts() {
			if !yield(sum, content) {
				return
			}
		}
	}
}

func (is *images) close() (err error) {
	for _, image := range is.ordered {
		err = errors.Join(err, image.Close())
	}
	return err
}
