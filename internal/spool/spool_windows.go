package spool

import (
	"os"

	"golang.org/x/sys/windows"
)

// createNameless creates a file that lasts only while it is open.
func createNameless(path string) (*os.File, error) {
	return os.OpenFile(path, os.O_RDWR|os.O_CREATE|os.O_EXCL|windows.O_FILE_FLAG_DELETE_ON_CLOSE, 0o600)
}
