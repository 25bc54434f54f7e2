package launch

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// A Script is a list of system calls for a stub to make, in order, up to the
// first that fails.
type Script struct {
	address uint64 // where data will lie in the stub
	steps   []step
	names   []string
	data    []byte
	files   []int
	opens   int        // steps whose descriptor comes back
	keep    []*os.File // so that their descriptors outlive the collector
	err     error
}

// Value is a number that only the stub knows: the result of an earlier step, or
// the number that a descriptor got there.
type Value struct{ register int }

// StepError says which step of a script failed.
type StepError struct {
	Step  string
	Errno syscall.Errno
}

func (e *StepError) Error() string { return e.Step + ": " + e.Errno.Error() }

func (e *StepError) Unwrap() error { return e.Errno }

// Call adds a system call. The name says what it is for, in errors. An argument
// is an int, a uint64 or a Value; a string or a []byte, which is passed by
// address; a []string, passed as argv is; or an *os.File, which is open in the
// stub until the script ends.
func (s *Script) Call(name string, trap uintptr, args ...any) Value {
	return s.add(name, trap, 0, args)
}

// Try is like Call, but the script goes on if the call fails.
func (s *Script) Try(trap uintptr, args ...any) Value {
	return s.add("", trap, stepMayFail, args)
}

// Open is like Call for a system call that returns a descriptor, which
// Stub.Fetch then brings back.
func (s *Script) Open(name string, trap uintptr, args ...any) Value {
	s.opens++
	return s.add(name, trap, stepSendFile, args)
}

// WriteFile adds the steps that write text to an existing file.
func (s *Script) WriteFile(path, text string) {
	fd := s.Call("open "+path, unix.SYS_OPENAT, unix.AT_FDCWD, path, unix.O_WRONLY|unix.O_CLOEXEC)
	s.Call("write "+path, unix.SYS_WRITE, fd, text, len(text))
	s.Try(unix.SYS_CLOSE, fd)
}

// TryWriteFile is WriteFile for a file that may be missing or closed.
func (s *Script) TryWriteFile(path, text string) {
	fd := s.Try(unix.SYS_OPENAT, unix.AT_FDCWD, path, unix.O_WRONLY|unix.O_CLOEXEC)
	s.Try(unix.SYS_WRITE, fd, text, len(text))
	s.Try(unix.SYS_CLOSE, fd)
}

// FilterArg returns the argument for seccomp(2) that points at the program.
func (s *Script) FilterArg(program []unix.SockFilter) []byte {
	return Words(uint64(len(program)), s.place(bytesOf(&program[0], len(program))))
}

// Words lays out a kernel struct whose fields are all 64 bits wide.
func Words(fields ...uint64) []byte {
	b := make([]byte, 0, 8*len(fields))
	for _, f := range fields {
		b = binary.NativeEndian.AppendUint64(b, f)
	}
	return b
}

// execute adds the steps that run the first of the programs that exists.
func (s *Script) execute(programs, argv, env []string) {
	s.Call("unblock signals", unix.SYS_RT_SIGPROCMASK, unix.SIG_SETMASK, Words(0), 0, 8)
	argvAt, envAt := s.placeVector(argv), s.placeVector(env)
	for _, program := range programs {
		s.add("", unix.SYS_EXECVE, stepMayFail|stepNoteError, []any{program, argvAt, envAt})
	}
}

func (s *Script) add(name string, trap uintptr, flags uint32, args []any) Value {
	st := step{trap: uint64(trap), flags: flags}
	for i, arg := range args {
		if file, ok := arg.(*os.File); ok {
			arg = s.pass(file)
		}
		switch v := arg.(type) {
		case int:
			st.args[i] = uint64(v)
		case uint64:
			st.args[i] = v
		case Value:
			st.args[i] = uint64(v.register)
			st.indirect |= 1 << i
		case []byte:
			st.args[i] = s.place(v)
		case string:
			st.args[i] = s.placeString(v)
		case []string:
			st.args[i] = s.placeVector(v)
		default:
			s.err = fmt.Errorf("%s: argument %d has a type that no script takes", name, i)
		}
	}
	s.steps, s.names = append(s.steps, st), append(s.names, name)
	return Value{maxFiles + len(s.steps) - 1}
}

// pass sends a descriptor along. It avoids File.Fd, which changes the file's
// blocking mode.
func (s *Script) pass(file *os.File) (passed Value) {
	raw, err := file.SyscallConn()
	if err == nil {
		err = raw.Control(func(fd uintptr) { passed = s.passDescriptor(int(fd)) })
	}
	s.keep, s.err = append(s.keep, file), errors.Join(s.err, err)
	return passed
}

func (s *Script) passDescriptor(fd int) Value {
	s.files = append(s.files, fd)
	return Value{len(s.files) - 1}
}

func (s *Script) place(b []byte) uint64 {
	for len(s.data)%8 != 0 {
		s.data = append(s.data, 0)
	}
	at := s.address + uint64(len(s.data))
	s.data = append(s.data, b...)
	return at
}

func (s *Script) placeString(text string) uint64 {
	if strings.IndexByte(text, 0) >= 0 {
		s.err = fmt.Errorf("a NUL byte in %q: %w", text, unix.EINVAL)
	}
	at := s.address + uint64(len(s.data))
	s.data = append(append(s.data, text...), 0)
	return at
}

func (s *Script) placeVector(texts []string) uint64 {
	addresses := make([]uint64, len(texts)+1)
	for i, text := range texts {
		addresses[i] = s.placeString(text)
	}
	return s.place(Words(addresses...))
}

func (s *Script) encode() ([]byte, error) {
	switch {
	case s.err != nil:
		return nil, s.err
	case len(s.steps) == 0:
		return nil, errors.New("empty script")
	case len(s.steps) > maxSteps || len(s.data) > maxData || len(s.files) > maxFiles:
		return nil, unix.E2BIG
	}
	head := header{steps: uint32(len(s.steps)), data: uint32(len(s.data))}
	steps := bytesOf(&s.steps[0], len(s.steps))
	wire := make([]byte, 0, 8+len(steps)+len(s.data))
	return append(append(append(wire, bytesOf(&head, 1)...), steps...), s.data...), nil
}

func (s *Script) failure(reply message) error {
	if reply.step < 0 || int(reply.step) >= len(s.names) {
		return nil
	}
	return &StepError{Step: s.names[reply.step], Errno: syscall.Errno(reply.errno)}
}

// execFailure is failure for a script that was to execute a program, and has ended.
func (s *Script) execFailure(reply message) error {
	if err := s.failure(reply); err != nil {
		return err
	}
	return cmp.Or(syscall.Errno(reply.errno), unix.ENOENT)
}
