package image

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"sync"
	"time"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"golang.org/x/sync/errgroup"

	"sbx/internal/tiers"
	"sbx/internal/tiers/host"
	"sbx/internal/tiers/internal/cache"
	"sbx/internal/tiers/internal/ids"
	"sbx/internal/tiers/internal/layer"
)

const (
	// failureLife is how long a failure is repeated to other jobs without another try.
	failureLife   = 3 * time.Second
	layersAtOnce  = 4
	aboutFile     = "image.json"
	rootFolder    = "root"
	layerFile     = "layer"
	largestRecord = 4 << 20 // of a manifest or a configuration
)

// A source has the parts of images. The store checks their digests.
type source interface {
	manifest(ctx context.Context, digest v1.Hash) (io.ReadCloser, error)
	blob(ctx context.Context, digest v1.Hash) (io.ReadCloser, error)
}

type store struct {
	Config
	cache *cache.Cache

	mu       sync.Mutex
	failures map[string]error
}

// New returns the images of a worker.
func New(h *host.Host, config Config) tiers.Images {
	return &store{Config: config, cache: h.Cache, failures: map[string]error{}}
}

func (s *store) Resolve(ctx context.Context, reference string) (digest string, err error) {
	err = s.attempt(ctx, reference, reference, func() error {
		r, err := s.registry(reference)
		if err == nil {
			digest, err = r.resolve(ctx)
		}
		return err
	})
	return digest, err
}

func (s *store) Open(ctx context.Context, wanted tiers.Wanted) (*tiers.Image, func(), error) {
	digest, err := v1.NewHash(wanted.Digest)
	if err != nil {
		return nil, nil, failure(wanted.Reference, unusable{err})
	}
	have, err := ids.Own()
	if err != nil {
		return nil, nil, err
	}
	key := fmt.Sprintf("image-%s-%s-%s-%d", digest.Hex, origin(wanted), runtime.GOARCH, have)
	entry, err := s.cache.Get(ctx, key, func(dir string) (size int64, err error) {
		err = s.attempt(ctx, wanted.Reference, wanted.Reference+" "+key, func() (err error) {
			size, err = s.pull(ctx, wanted, digest, layer.Tree{Root: filepath.Join(dir, rootFolder), IDs: have, Room: s.cache.Most})
			return err
		})
		return size, err
	})
	if err != nil {
		return nil, nil, err
	}
	image := &tiers.Image{}
	about, err := os.ReadFile(filepath.Join(entry.Dir, aboutFile))
	if err = errors.Join(err, json.Unmarshal(about, image)); err != nil {
		entry.Release()
		return nil, nil, err
	}
	image.Root = filepath.Join(entry.Dir, rootFolder)
	return image, entry.Release, nil
}

// origin tells registries and uploads apart in the cache. Otherwise one could hold up
// the pull of another's layer, or get that layer just by naming it.
func origin(wanted tiers.Wanted) string {
	reference, err := name.ParseReference(wanted.Reference)
	if err != nil || wanted.Reference == wanted.Digest {
		return "sent"
	}
	return fmt.Sprintf("%.8x", sha256.Sum256([]byte(reference.Context().RegistryStr())))
}

// attempt calls try, unless that has just failed under the same key.
func (s *store) attempt(ctx context.Context, reference, key string, try func() error) error {
	s.mu.Lock()
	err := s.failures[key]
	s.mu.Unlock()
	if err != nil {
		return err
	}
	if err = try(); err == nil || ctx.Err() != nil {
		return err
	}
	err = failure(reference, err)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.failures[key] = err
	time.AfterFunc(failureLife, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.failures, key)
	})
	return err
}

// pull unpacks an image, describes it in a file beside the tree, and returns its size.
func (s *store) pull(ctx context.Context, wanted tiers.Wanted, digest v1.Hash, tree layer.Tree) (size int64, err error) {
	var from source = uploads(wanted.Uploads)
	if wanted.Reference != wanted.Digest {
		if from, err = s.registry(wanted.Reference); err != nil {
			return 0, err
		}
	}
	chosen, err := choose(ctx, from, digest)
	if err != nil {
		return 0, err
	}
	var packed int64
	for _, l := range chosen.layers {
		if packed += l.Size; l.Size < 0 || l.Size > s.cache.Most || packed > s.cache.Most {
			return 0, cache.ErrTooLarge
		}
	}
	if s.Pulling != nil {
		s.Pulling(wanted.Reference, packed)
	}

	layers := make([]*cache.Entry, len(chosen.layers))
	group, fetching := errgroup.WithContext(ctx)
	group.SetLimit(layersAtOnce)
	for i, l := range chosen.layers {
		group.Go(func() (err error) {
			layers[i], err = s.cache.Get(fetching, "layer-"+l.Digest.Hex+"-"+origin(wanted), func(dir string) (int64, error) {
				return l.Size, fetchLayer(fetching, from, l, filepath.Join(dir, layerFile))
			})
			return err
		})
	}
	if err = group.Wait(); err == nil {
		err = tree.Begin()
	}
	for i, entry := range layers {
		if err == nil {
			if err = tree.ApplyFile(ctx, filepath.Join(entry.Dir, layerFile)); err != nil {
				err = fmt.Errorf("layer %d: %w", i+1, err)
			}
		}
		if entry != nil {
			entry.Release()
		}
	}
	about, _ := json.Marshal(chosen.Image) // plain fields cannot fail
	return tree.Size, errors.Join(err, os.WriteFile(filepath.Join(filepath.Dir(tree.Root), aboutFile), about, 0o600))
}

func fetchLayer(ctx context.Context, from source, l v1.Descriptor, path string) error {
	to, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	return errors.Join(fetch(ctx, from.blob, l.Digest, l.Size, to), to.Close())
}

type opener = func(context.Context, v1.Hash) (io.ReadCloser, error)

// fetch copies a part of at most so many bytes, and checks its digest.
func fetch(ctx context.Context, open opener, digest v1.Hash, most int64, to io.Writer) error {
	content, err := open(ctx, digest)
	if err != nil {
		return err
	}
	defer content.Close()
	sum := sha256.New()
	if _, err := io.Copy(io.MultiWriter(to, sum), io.LimitReader(content, most)); err != nil {
		return err
	}
	if fmt.Sprintf("sha256:%x", sum.Sum(nil)) != digest.String() {
		return unusable{fmt.Errorf("its part %s has other content than that digest says", digest)}
	}
	return nil
}

func fetchRecord(ctx context.Context, open opener, digest v1.Hash, into any) error {
	var text bytes.Buffer
	if err := fetch(ctx, open, digest, largestRecord, &text); err != nil {
		return err
	}
	if err := json.Unmarshal(text.Bytes(), into); err != nil {
		return unusable{fmt.Errorf("its part %s is not what an image has there: %w", digest, err)}
	}
	return nil
}

// uploads is the source of an image that came with its batch.
type uploads func(sha256 string) io.Reader

func (u uploads) manifest(ctx context.Context, digest v1.Hash) (io.ReadCloser, error) {
	return u.blob(ctx, digest)
}

func (u uploads) blob(_ context.Context, digest v1.Hash) (io.ReadCloser, error) {
	if u == nil {
		return nil, unusable{errors.New("a digest alone names an image that is sent with a batch, and none was")}
	}
	return io.NopCloser(u(digest.Hex)), nil
}
