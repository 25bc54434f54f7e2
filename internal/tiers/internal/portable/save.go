package portable

import (
	"context"
	"io"

	"sbx/internal/tiers"
)

// Save implements tiers.Saver.
func (*sandbox) Save(context.Context, io.Writer) error { return tiers.NoCheckpoints() }
