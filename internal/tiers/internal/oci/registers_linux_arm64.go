package oci

import "golang.org/x/sys/unix"

// statFlags returns the flags of a stopped statx or fstatat.
func statFlags(r *unix.PtraceRegs) *uint64 {
	if r.Regs[8] == unix.SYS_STATX {
		return &r.Regs[2]
	}
	return &r.Regs[3]
}
