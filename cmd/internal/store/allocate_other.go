//go:build !linux

package store

import "os"

// allocate returns nil: only Linux can set space aside in a file without a name.
func allocate(string, int64) *os.File { return nil }
