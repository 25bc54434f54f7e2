package process

import (
	"testing"

	"sbx/tiers/internal/conformance"
)

func TestConformance(t *testing.T) {
	conformance.Run(t, conformance.Subject{New: New, TracksAll: true})
}

func TestMountsAreRefused(t *testing.T) {
	s := conformance.Open(t, New, false)
	s.AllowedPaths = []string{"/usr"}
	s.Refused(t, "filesystem_config: {mounts: [{host: /usr, path: /data}]}", nil)
}
