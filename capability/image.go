package capability

import (
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"

	"sbx/internal/input"
	"sbx/internal/lazy"
	"sbx/internal/match"
)

var (
	// As skopeo and podman write an image on disk.
	localScheme = lazy.Regexp(`^(oci|oci-archive|docker-archive):`)
	localPath   = lazy.Regexp(`^\.\.?([/\\]|$)|\.(tar|tgz|tar\.(gz|zst|xz|bz2))$`)
)

// WithImage returns a copy of c with the image that a flag names.
func (c *Capability) WithImage(text string) (*Capability, error) {
	image, err := imageFrom(".", text)
	out := c.clone()
	out.Image, out.stated["image"] = image, place{file: "--image"}
	if err == nil {
		err = out.checkImage()
	}
	return out, err
}

func readImage(v *input.Value) (string, error) {
	text, err := readText(v)
	if err == nil {
		text, err = imageFrom(filepath.Dir(v.File), text)
	}
	return text, v.Wrap(err)
}

// imageFrom makes the name of an image on disk absolute, starting at dir.
func imageFrom(dir, text string) (string, error) {
	text = strings.TrimPrefix(text, "docker://")
	if strings.HasPrefix(text, "~") {
		return "", &input.Error{Msg: "~ is not expanded, got " + input.Quote(text), Hint: "write the whole path"}
	}
	bare := localScheme().ReplaceAllString(text, "")
	if path.IsAbs(bare) || filepath.IsAbs(bare) {
		return bare, nil
	}
	before, _, _ := strings.Cut(bare, ":")
	_, notLayout := os.Stat(filepath.Join(dir, before, "oci-layout"))
	if text == "" || bare == text && !localPath().MatchString(before) && notLayout != nil {
		return text, nil
	}
	return filepath.Abs(filepath.Join(dir, bare))
}

func (c *Capability) checkImage() error {
	if c.Image == "" || match.ImagePath(c.Image) || match.ImageDigest(c.Image) {
		return nil
	}
	if _, err := name.ParseReference(c.Image); err != nil {
		return &input.Error{
			Msg:  input.Quote(c.Image) + " is not the name of an image",
			Hint: "write one in lower case, such as python:3.12-slim or example.com/team/task:v1, or a path such as ./image.tar",
		}
	}
	return nil
}
