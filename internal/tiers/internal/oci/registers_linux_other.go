//go:build linux && !amd64 && !arm64

package oci

import "golang.org/x/sys/unix"

// statFlags is never called here, as there is no filter for this architecture.
func statFlags(*unix.PtraceRegs) *uint64 { return new(uint64) }
