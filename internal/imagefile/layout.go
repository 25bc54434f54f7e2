package imagefile

import (
	"errors"
	"fmt"
	"slices"

	v1 "github.com/google/go-containerregistry/pkg/v1"
)

// deepestIndex bounds indexes that list indexes.
const deepestIndex = 4

// A record is an index or a manifest.
type record struct {
	Manifests, Layers []v1.Descriptor
	Config            *v1.Descriptor
}

// errAbsent means that a layout lacks a part.
var errAbsent = errors.New("it lacks its part")

func (i *Image) readLayout(index part, wanted string) error {
	var top record
	if err := decode(index, "index.json", &top); err != nil {
		return err
	}
	i.visits = map[visit]error{}
	var digests []v1.Hash
	var names [][]string
	platforms := map[string]bool{}
	for _, d := range top.Manifests {
		n := slices.Index(digests, d.Digest)
		if n < 0 {
			n, digests, names = len(digests), append(digests, d.Digest), append(names, nil)
		}
		for _, key := range []string{"org.opencontainers.image.ref.name", "io.containerd.image.name"} {
			if d.Annotations[key] != "" {
				names[n] = append(names[n], d.Annotations[key])
			}
		}
		if d.Platform != nil {
			platforms[d.Platform.String()] = true
		}
	}
	if wanted == "" && len(digests) > 1 && len(platforms) == len(digests) { // one image, for several platforms
		var err error
		if i.Digest, err = i.add(index); err != nil {
			return err
		}
		return i.addListed(top, 1)
	}
	n, err := pick(names, wanted)
	if err != nil {
		return err
	}
	i.Digest = digests[n].String()
	return i.addRecord(digests[n], 1)
}

func (i *Image) addBlob(digest v1.Hash) (part, error) {
	if err := checkDigest(digest); err != nil {
		return part{}, err
	}
	p, ok := i.files("blobs/sha256/" + digest.Hex)
	if !ok {
		return p, fmt.Errorf("%w %s", errAbsent, digest)
	}
	i.parts[digest.Hex] = p
	return p, nil
}

// A visit is a record at some depth.
type visit struct {
	digest v1.Hash
	depth  int
}

// addRecord reads each only once, since indexes that repeat their entries multiply.
func (i *Image) addRecord(digest v1.Hash, depth int) error {
	err, seen := i.visits[visit{digest, depth}]
	if !seen {
		err = i.readRecord(digest, depth)
		i.visits[visit{digest, depth}] = err
	}
	return err
}

func (i *Image) readRecord(digest v1.Hash, depth int) error {
	var r record
	p, err := i.addBlob(digest)
	if err == nil {
		err = decode(p, digest.String(), &r)
	}
	if err != nil {
		return err
	} else if r.Config == nil {
		return i.addListed(r, depth+1)
	}
	for _, d := range append(r.Layers, *r.Config) {
		if _, err := i.addBlob(d.Digest); err != nil {
			return err
		}
	}
	return nil
}

// addListed adds the images of an index. A layout often has only some of them,
// so those that are absent or cannot travel are passed over, unless all are.
func (i *Image) addListed(index record, depth int) error {
	missing := errors.New("it lists no image")
	for _, d := range index.Manifests {
		if depth > deepestIndex {
			break
		}
		switch err := i.addRecord(d.Digest, depth); {
		case err == nil:
			missing = nil
		case !errors.Is(err, errAbsent) && !errors.Is(err, errNotSHA256):
			return err
		case missing != nil:
			missing = err
		}
	}
	return missing
}
