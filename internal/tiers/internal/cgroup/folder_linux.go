package cgroup

import (
	"errors"
	"fmt"
	"io/fs"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// A folder is a group in one hierarchy. Its methods skip package os, which would
// register each file with the poller.
type folder struct {
	// The kernel takes a lock for each part of a path here, so name is relative
	// to the descriptor at. path is for errors.
	at         int
	name, path string
}

func folderAt(path string) folder { return folder{unix.AT_FDCWD, path, path} }

func (f folder) open(file string, flags int) (int, error) {
	fd, err := unix.Openat(f.at, f.name+"/"+file, flags|unix.O_CLOEXEC, 0)
	return fd, f.about(file, err)
}

func (f folder) about(file string, err error) error {
	if err != nil {
		return &fs.PathError{Op: "cgroup", Path: f.path + "/" + file, Err: err}
	}
	return nil
}

func (f folder) use(file string, flags int, call func(fd int) (int, error)) (n int, err error) {
	fd, err := f.open(file, flags)
	if err != nil {
		return 0, err
	}
	defer unix.Close(fd)
	// Setting a memory limit gives way to any signal, such as the Go scheduler's.
	for n, err = call(fd); errors.Is(err, unix.EINTR); {
		n, err = call(fd)
	}
	return max(n, 0), f.about(file, err)
}

func (f folder) read(file string) (string, error) {
	var buf [4096]byte
	n, err := f.use(file, unix.O_RDONLY, func(fd int) (int, error) { return unix.Read(fd, buf[:]) })
	return string(buf[:n]), err
}

func (f folder) write(file, text string) error {
	_, err := f.use(file, unix.O_WRONLY, func(fd int) (int, error) { return unix.Write(fd, []byte(text)) })
	return err
}

func read(dir, file string) (string, error) { return folderAt(dir).read(file) }

func write(dir, file, text string) error { return folderAt(dir).write(file, text) }

// reader reads counters and keeps the first error.
type reader struct{ err error }

// field returns the number on the line that starts with key, or on the first
// line if key is empty.
func (r *reader) field(f folder, file, key string) int64 {
	text, err := f.read(file)
	for line := range strings.Lines(text) {
		if rest, ok := strings.CutPrefix(" "+line, " "+key); ok && (key == "" || rest[0] == ' ') {
			var n int64
			if n, err = strconv.ParseInt(strings.TrimSpace(rest), 10, 64); err == nil {
				return n
			}
			break
		}
	}
	if r.err == nil {
		r.err = errors.Join(fmt.Errorf("cannot read %q from %s/%s", key, f.path, file), err)
	}
	return 0
}
