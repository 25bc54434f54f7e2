package gvisor

import (
	"testing"

	"sbx/internal/tiers/internal/conformance"
)

func TestConformance(t *testing.T) {
	conformance.Run(t, conformance.Subject{Name: "gvisor", New: New, Program: "runsc"})
}
