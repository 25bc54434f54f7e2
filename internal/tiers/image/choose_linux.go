package image

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"sbx/internal/tiers"
)

const (
	ownPlatform = "linux/" + runtime.GOARCH
	// deepestIndex bounds indexes that list indexes.
	deepestIndex = 4
	mostLayers   = 512
)

// chosen is the image for this worker's platform.
type chosen struct {
	tiers.Image
	layers []v1.Descriptor
}

// choose follows an index to the manifest for this platform, and reads its configuration.
func choose(ctx context.Context, from source, digest v1.Hash) (*chosen, error) {
	for range deepestIndex {
		var either struct {
			Manifests, Layers []v1.Descriptor
			Config            *v1.Descriptor
		}
		if err := fetchRecord(ctx, from.manifest, digest, &either); err != nil {
			return nil, err
		}
		if either.Config != nil {
			return describe(ctx, from, digest, *either.Config, either.Layers)
		}
		var others []string
		i := slices.IndexFunc(either.Manifests, func(d v1.Descriptor) bool {
			if d.Platform == nil || platform(d.Platform.OS, d.Platform.Architecture) == ownPlatform {
				return true
			}
			if d.Platform.OS != "unknown" { // which marks an attestation
				others = append(others, platform(d.Platform.OS, d.Platform.Architecture))
			}
			return false
		})
		if i < 0 && len(others) > 0 {
			return nil, otherPlatform(others...)
		} else if i < 0 {
			break
		}
		digest = either.Manifests[i].Digest
	}
	return nil, unusable{errors.New("it is not an OCI image, nor one of Docker's with a manifest of version 2")}
}

func describe(ctx context.Context, from source, digest v1.Hash, config v1.Descriptor, layers []v1.Descriptor) (*chosen, error) {
	if !config.MediaType.IsConfig() && config.MediaType != "" || len(layers) > mostLayers {
		return nil, unusable{fmt.Errorf("it is not an image that can be run, but %q with %d layers", config.MediaType, len(layers))}
	}
	var file struct {
		OS, Architecture string
		Config           struct {
			Env              []string
			User, WorkingDir string
		}
	}
	if err := fetchRecord(ctx, from.blob, config.Digest, &file); err != nil {
		return nil, err
	}
	if its := platform(file.OS, file.Architecture); its != ownPlatform && file.Architecture != "" {
		return nil, otherPlatform(its)
	}
	return &chosen{tiers.Image{Digest: digest.String(), Env: file.Config.Env, User: file.Config.User, Workdir: file.Config.WorkingDir}, layers}, nil
}

func platform(os, architecture string) string { return os + "/" + architecture }

func otherPlatform(its ...string) error {
	return unusable{fmt.Errorf("it is for %s, and this worker is %s", strings.Join(slices.Compact(its), ", "), ownPlatform)}
}
