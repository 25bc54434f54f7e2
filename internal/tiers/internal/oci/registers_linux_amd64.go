package oci

import "golang.org/x/sys/unix"

// statFlags returns the flags of a stopped statx or fstatat.
func statFlags(r *unix.PtraceRegs) *uint64 {
	if r.Orig_rax == unix.SYS_STATX {
		return &r.Rdx
	}
	return &r.R10
}
