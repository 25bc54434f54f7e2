package imagefile

import (
	"encoding/json"
	"fmt"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

// readSaved reads what docker save writes. That has no manifest, so one is made.
func (i *Image) readSaved(list part, wanted string) error {
	var saved []struct {
		Config           string
		RepoTags, Layers []string
	}
	if err := decode(list, "manifest.json", &saved); err != nil {
		return err
	}
	var names [][]string
	for _, one := range saved {
		names = append(names, one.RepoTags)
	}
	n, err := pick(names, wanted)
	if err != nil {
		return err
	}

	manifest := v1.Manifest{SchemaVersion: 2, MediaType: types.OCIManifestSchema1}
	if manifest.Config, err = i.addSaved(saved[n].Config, types.OCIConfigJSON, nil); err != nil {
		return err
	}
	var config struct{ RootFS v1.RootFS }
	if err := decode(i.parts[manifest.Config.Digest.Hex], saved[n].Config, &config); err != nil {
		return err
	}
	if len(config.RootFS.DiffIDs) != len(saved[n].Layers) {
		return fmt.Errorf("its configuration has %d layers, and manifest.json %d", len(config.RootFS.DiffIDs), len(saved[n].Layers))
	}
	for l, name := range saved[n].Layers {
		layer, err := i.addSaved(name, types.OCIUncompressedLayer, &config.RootFS.DiffIDs[l])
		if err != nil {
			return err
		}
		manifest.Layers = append(manifest.Layers, layer)
	}
	text, err := json.Marshal(manifest)
	if err == nil {
		i.Digest, err = i.add(part{text: string(text), size: int64(len(text))})
	}
	return err
}

// addSaved adds a file. plain, if set, is its digest unless it is compressed,
// which spares reading it here: whoever receives it checks.
func (i *Image) addSaved(name string, kind types.MediaType, plain *v1.Hash) (d v1.Descriptor, err error) {
	p, ok := i.files(name)
	if !ok {
		return d, fmt.Errorf("it lacks its file %q", name)
	}
	if d = (v1.Descriptor{MediaType: kind, Size: p.size}); plain != nil && !isPacked(p) {
		if err := checkDigest(*plain); err != nil {
			return d, err
		}
		d.Digest, i.parts[plain.Hex] = *plain, p
		return d, nil
	} else if plain != nil {
		d.MediaType = types.OCILayer
	}
	digest, err := i.add(p)
	if err == nil {
		d.Digest, err = v1.NewHash(digest)
	}
	return d, err
}
