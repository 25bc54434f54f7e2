package match

import (
	"path"
	"path/filepath"

	"sbx/internal/lazy"
)

var imageDigest = lazy.Regexp(`^sha256:[0-9a-f]{64}$`)

// ImagePath reports whether a capability's image is a path. Whoever reads the file
// must send that along and name it by its digest: no worker opens such a path.
func ImagePath(image string) bool { return path.IsAbs(image) || filepath.IsAbs(image) }

// ImageDigest reports whether a capability's image is a digest alone, as that of
// one that travels with the batch.
func ImageDigest(image string) bool { return imageDigest().MatchString(image) }
