// Package imagefile reads an image that a user has on disk, as an OCI layout or
// an archive from docker save, into parts that are named by their digests. Those
// travel with a batch as uploads.
package imagefile

import (
	"bufio"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"

	"sbx/internal/input"
	"sbx/internal/spool"
)

const largestRecord = 4 << 20

// Image is an open one.
type Image struct {
	// Digest is that of its manifest, or of an index of them.
	Digest string

	files   files
	parts   map[string]part // by SHA-256 in hex
	visits  map[visit]error
	spooled *spool.File
}

// Open opens PATH, or PATH:NAME for one of several images there.
func Open(source string) (*Image, error) {
	i := &Image{parts: map[string]part{}}
	err := i.open(source)
	if err == nil {
		return i, nil
	}
	_ = i.Close() // nothing was kept, so err is all that matters
	if input.HintOf(err) == "" {
		err = input.WithHint(err, "name an OCI layout, or an archive from docker save or podman save")
	}
	return nil, fmt.Errorf("cannot read the image %s: %w", source, err)
}

// locate splits a source after its longest start that exists, since both a path and a name may have colons.
func locate(source string) (at, wanted string, info fs.FileInfo, err error) {
	at = source
	for info, err = os.Stat(at); err != nil && strings.Contains(at, ":"); info, err = os.Stat(at) {
		at = at[:strings.LastIndex(at, ":")]
	}
	if errors.Is(err, fs.ErrNotExist) {
		err = &input.Error{Msg: "no such file or folder", Hint: "check the path; it starts at the folder of the file that names it"}
	}
	return at, strings.TrimPrefix(source[len(at):], ":"), info, err
}

func (i *Image) open(source string) error {
	at, wanted, info, err := locate(source)
	if err != nil {
		return err
	}
	if info.IsDir() {
		i.files = folderFiles(at)
	} else if i.files, err = i.archiveFiles(at, info.Size()); err != nil {
		return err
	}
	return i.read(wanted)
}

// read prefers Docker's own list, which a new docker save has beside an index: it
// names the one platform whose layers are sure to be there.
func (i *Image) read(wanted string) error {
	if list, ok := i.files("manifest.json"); ok {
		return i.readSaved(list, wanted)
	}
	if index, ok := i.files("index.json"); ok {
		return i.readLayout(index, wanted)
	}
	return errors.New("it has neither index.json nor manifest.json")
}

// Parts yields each part under its SHA-256 in hex.
func (i *Image) Parts() iter.Seq2[string, io.Reader] {
	return func(yield func(string, io.Reader) bool) {
		for _, sum := range slices.Sorted(maps.Keys(i.parts)) {
			if !yield(sum, i.Part(sum)) {
				return
			}
		}
	}
}

// Part reads one part. One that the image lacks is empty.
func (i *Image) Part(sha256 string) io.Reader {
	const largeRead = 1 << 20 // as each opens the file
	p := i.parts[sha256]
	return bufio.NewReaderSize(p.open(), int(min(p.size, largeRead)))
}

// Close frees any temporary file.
func (i *Image) Close() error {
	if i.spooled == nil {
		return nil
	}
	return i.spooled.Close()
}

// add adds a part whose digest is not known yet, and returns that.
func (i *Image) add(p part) (string, error) {
	sum := sha256.New()
	_, err := io.CopyBuffer(sum, p.open(), make([]byte, 1<<20))
	hex := fmt.Sprintf("%x", sum.Sum(nil))
	i.parts[hex] = p
	return "sha256:" + hex, err
}

var errNotSHA256 = errors.New("sbx reads only sha256")

// checkDigest refuses one that cannot be the name of an upload.
func checkDigest(digest v1.Hash) error {
	if digest.Algorithm == "sha256" {
		return nil
	}
	return input.WithHint(fmt.Errorf("it has a digest of the kind %q, and %w", digest.Algorithm, errNotSHA256), "build or save the image with sha256 digests")
}

func decode(p part, what string, into any) error {
	if err := json.NewDecoder(io.LimitReader(p.open(), largestRecord)).Decode(into); err != nil {
		return fmt.Errorf("%s is not what an image has there: %w", what, err)
	}
	return nil
}

// pick returns which of some images is meant. Each has a list of names.
func pick(names [][]string, wanted string) (int, error) {
	if wanted == "" && len(names) == 1 {
		return 0, nil
	}
	full := func(text string) string {
		if tag, err := name.NewTag(text); err == nil {
			return tag.Name()
		}
		return text
	}
	var matches []int
	for n, its := range names {
		if slices.ContainsFunc(its, func(one string) bool { return full(one) == full(wanted) || strings.HasSuffix(one, ":"+wanted) }) {
			matches = append(matches, n)
		}
	}
	if len(matches) == 1 && wanted != "" {
		return matches[0], nil
	}
	err := &input.Error{Msg: fmt.Sprintf("it holds %d images", len(names)), Hint: "add a colon and the name of one to the path"}
	if wanted != "" {
		err.Msg = fmt.Sprintf("%d of its images are named %s", len(matches), input.Quote(wanted))
	}
	if all := slices.Concat(names...); len(all) > 0 {
		err.Hint += fmt.Sprintf("; it has %.300s", strings.Join(all, ", "))
	}
	return 0, err
}
