package cli

import (
	"context"

	"sbx/cmd/internal/embedded"
	"sbx/jobs"
)

func stayAwake() {}

func suspendAside(*embedded.Member) {}

func onResize(context.Context) <-chan jobs.Window { return nil }
