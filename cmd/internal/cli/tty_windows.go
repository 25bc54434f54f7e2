package cli

import "sbx/cmd/internal/embedded"

func stayAwake() {}

func suspendAside(*embedded.Member) {}
