package keeper

import (
	"fmt"
	"io/fs"
	"syscall"
)

// A Failure is an error of the sandbox's system. It wraps the same one of the worker's, if there is one.
type Failure struct {
	Errno string // its name, since the numbers differ among systems
	Why   string
	Name  []byte // of the file that it is about, if any
	// Step is set for a command that did not start: "confine", "folder" or "program".
	Step string
}

func (f *Failure) Error() string {
	why := fmt.Sprintf("%.100q", f.Why)
	if known := f.Unwrap(); known != nil {
		why = known.Error()
	}
	if len(f.Name) == 0 {
		return why
	}
	return fmt.Sprintf("%.200q: %s", f.Name, why)
}

func (f *Failure) Unwrap() error {
	return map[string]error{
		"EACCES": syscall.EACCES, "EADDRINUSE": syscall.EADDRINUSE, "EAGAIN": syscall.EAGAIN, "E2BIG": syscall.E2BIG,
		"ECONNREFUSED": syscall.ECONNREFUSED, "EDQUOT": syscall.EDQUOT, "EEXIST": syscall.EEXIST, "EINVAL": fs.ErrInvalid,
		"EISDIR": syscall.EISDIR, "ELOOP": syscall.ELOOP, "ENAMETOOLONG": syscall.ENAMETOOLONG, "ENOENT": syscall.ENOENT,
		"ENOEXEC": syscall.ENOEXEC, "ENOSPC": syscall.ENOSPC, "ENOTDIR": syscall.ENOTDIR, "ENOTEMPTY": syscall.ENOTEMPTY,
		"ENXIO": syscall.ENXIO, "EPERM": syscall.EPERM, "EROFS": syscall.EROFS, "ETXTBSY": syscall.ETXTBSY,
	}[f.Errno]
}
