package native

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"

	"golang.org/x/sys/unix"

	"sbx/internal/tiers/internal/launch"
)

// A hand is a stub that is confined as a command is, and opens files for the
// worker. So a path means what it does to the job, and reaches no more.
type hand struct {
	stub  *launch.Stub
	ctx   context.Context
	close func()
}

func (r *Runner) openHand(ctx context.Context, user string) (*hand, error) {
	who, err := r.identify(ctx, user)
	if err != nil {
		return nil, err
	}
	stub, _, err := r.fork()
	if err != nil {
		return nil, err
	}
	stop := context.AfterFunc(ctx, stub.Close) // the job can stop it
	h := &hand{stub, ctx, func() {
		stop()
		stub.Close()
	}}
	s := stub.Script()
	r.enter(s)
	if s, err = who.Confine(stub, s); err == nil {
		s.Try(unix.SYS_GETPID) // so that it is not empty
		err = stub.Run(s)
	}
	if err != nil {
		h.close()
		return nil, err
	}
	return h, nil
}

// about says which path a script failed on.
func (h *hand) about(name string, err error) error {
	step := (*launch.StepError)(nil)
	switch {
	case errors.As(err, &step):
		return &fs.PathError{Op: step.Step, Path: name, Err: step.Errno}
	case err != nil && h.ctx.Err() != nil:
		return h.ctx.Err()
	case errors.Is(err, launch.ErrGone):
		return fmt.Errorf("the process that was copying %s was killed", name)
	}
	return err
}

func (h *hand) open(name string, flags, mode int) (*os.File, fs.FileInfo, error) {
	s := h.stub.Script()
	s.Open("open", unix.SYS_OPENAT, unix.AT_FDCWD, name, flags|unix.O_CLOEXEC, mode)
	file, err := h.stub.Fetch(s)
	if err != nil {
		return nil, nil, h.about(name, err)
	}
	info, err := file.Stat()
	if err != nil {
		return nil, nil, errors.Join(err, file.Close())
	}
	return file, info, nil
}

// openPlain opens only a regular file or a folder, and nothing in /proc, where the
// worker's own rights would count.
func (h *hand) openPlain(name string, flags, mode int) (*os.File, fs.FileInfo, error) {
	file, info, err := h.open(name, flags|unix.O_NONBLOCK|unix.O_NOCTTY, mode)
	if err != nil {
		return nil, nil, err
	}
	var system unix.Statfs_t
	err = control(file, func(fd int) error { return unix.Fstatfs(fd, &system) })
	if err == nil && (system.Type == unix.PROC_SUPER_MAGIC || !info.IsDir() && !info.Mode().IsRegular()) {
		err = fmt.Errorf("%s is a special file: %w", name, fs.ErrInvalid)
	}
	if err != nil {
		return nil, nil, errors.Join(err, file.Close())
	}
	return file, info, nil
}

// look describes what is at a path, and gives the target if that is a link.
func (h *hand) look(name string) (target string, _ fs.FileInfo, _ error) {
	file, info, err := h.open(name, unix.O_PATH|unix.O_NOFOLLOW, 0)
	if err != nil {
		return "", nil, err
	}
	defer file.Close()
	if info.Mode()&fs.ModeSymlink != 0 {
		err = control(file, func(fd int) error {
			buffer := make([]byte, unix.PathMax)
			n, err := unix.Readlinkat(fd, "", buffer)
			target = string(buffer[:max(n, 0)])
			return err
		})
	}
	return target, info, err
}

func (h *hand) isFolder(name string) bool {
	file, _, err := h.open(name, unix.O_PATH|unix.O_DIRECTORY, 0)
	return err == nil && file.Close() == nil
}

func (h *hand) makeFolders(name string, mode int) error {
	if h.isFolder(name) {
		return nil
	}
	if parent := path.Dir(path.Clean(name)); parent != name {
		if err := h.makeFolders(parent, 0o755); err != nil {
			return err
		}
	}
	s := h.stub.Script()
	s.Call("make the folder", unix.SYS_MKDIRAT, unix.AT_FDCWD, name, mode)
	err := h.about(name, h.stub.Run(s))
	switch {
	case !errors.Is(err, fs.ErrExist):
		return err
	case h.isFolder(name): // another was quicker
		return nil
	}
	return &fs.PathError{Op: "make the folder", Path: name, Err: unix.ENOTDIR}
}
