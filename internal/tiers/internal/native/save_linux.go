package native

import (
	"context"
	"io"

	"sbx/internal/tiers"
)

// Save implements tiers.Saver.
func (b *Sandbox) Save(ctx context.Context, archive io.Writer) error {
	if b.config.Save == nil {
		return tiers.NoCheckpoints()
	}
	return b.config.Save(ctx, archive)
}

// Leave implements layer.Leaver.
func (b *Sandbox) Leave(ctx context.Context, folders []string, archive io.Writer) error {
	return b.config.Leave(ctx, folders, archive)
}
