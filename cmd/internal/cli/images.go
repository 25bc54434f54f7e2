package cli

import (
	"context"
	"fmt"
	"io"
	"net"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"

	"sbx/capability"
	"sbx/cmd/internal/machine"
	"sbx/internal/display"
	"sbx/internal/imagefile"
	"sbx/internal/input"
	"sbx/internal/match"
	"sbx/internal/tiers"
	"sbx/internal/tiers/image"
)

// parseRegistry returns a registry's host as references to it have it.
func parseRegistry(text string) (string, error) {
	registry, err := name.NewRegistry(strings.ToLower(text), name.StrictValidation)
	if err != nil {
		return "", input.WithHint(fmt.Errorf("--allow-registry: %q is not the host of a registry", text), "write it as an image's name starts, such as registry.internal:5000")
	}
	return registry.RegistryStr(), nil
}

// images returns those of the command's worker.
func (o *outfit) images(m *machine.Machine, pulling func(reference string, bytes int64)) tiers.Images {
	return image.New(m.Host, image.Config{Pulling: pulling, Dial: func(ctx context.Context, registry, address string) (net.Conn, error) {
		return o.network.DialRegistry(ctx, registry, address, o.ownJobs || slices.Contains(o.registries, strings.ToLower(registry)))
	}})
}

func describePull(reference string, bytes int64) string {
	verb := "pulling "
	if strings.HasPrefix(reference, "sha256:") {
		verb = "unpacking"
	}
	return fmt.Sprintf("%s %s (%s)", verb, plain(reference), display.Size(bytes))
}

// withLocalImage names c's image by its digest, if it is one on disk, and lends its parts to a call.
func withLocalImage(c *capability.Capability, use func(parts func(sha256 string) io.Reader) error) error {
	if !match.ImagePath(c.Image) {
		return use(nil)
	}
	file, err := imagefile.Open(c.Image)
	if err != nil {
		return c.Locate("image", err)
	}
	defer file.Close()
	c.Image = file.Digest
	return use(file.Part)
}
