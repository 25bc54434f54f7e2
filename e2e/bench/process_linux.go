package main

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"sbx/client"
)

func need(programs ...string) error {
	for _, program := range programs {
		if _, err := exec.LookPath(program); err != nil {
			return fmt.Errorf("%w: it needs %s", errLacking, program)
		}
	}
	return nil
}

func (b *bench) path(name string) string { return filepath.Join(b.dir, name) }

func (b *bench) write(name, text string) error {
	return os.WriteFile(b.path(name), []byte(text), 0o644)
}

// command returns one that runs in the trial's folder, on its data directory and no other server.
func (b *bench) command(args ...string) *exec.Cmd {
	c := exec.CommandContext(b.ctx, args[0], args[1:]...)
	c.Env = slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "SBX_") || strings.HasPrefix(v, "OTEL_") })
	c.Dir, c.Env = b.dir, append(c.Env, "SBX_DATA_DIR="+b.path("data"))
	c.Cancel = func() error { return c.Process.Signal(syscall.SIGTERM) }
	return c
}

// finish runs a command that must succeed.
func finish(c *exec.Cmd) error {
	s, err := begin(c)
	if err != nil {
		return err
	}
	return s.wait()
}

// finishWatched is finish, and returns the command's largest resident size.
func finishWatched(c *exec.Cmd) (bytes float64, _ error) {
	s, err := begin(c)
	if err != nil {
		return 0, err
	}
	peak := watchMemory(s.Process.Pid)
	err = s.wait()
	return peak(), err
}

// whole is the side that times a command, from its start to its end.
func (b *bench) whole(args ...string) side {
	return timed(func() error { return finish(b.command(args...)) })
}

func (b *bench) output(args ...string) (string, error) {
	var out strings.Builder
	c := b.command(args...)
	c.Stdout = &out
	err := finish(c)
	return strings.TrimSpace(out.String()), err
}

// watchMemory follows a process's largest resident size, in bytes, until peak is called.
// The kernel's figure for a process that has ended would count its parent's size too.
func watchMemory(pid int) (peak func() float64) {
	stop, found := make(chan struct{}), make(chan float64)
	go func() {
		for kilobytes := 0.0; ; {
			status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
			if _, rest, ok := strings.Cut(string(status), "VmHWM:"); ok {
				_, _ = fmt.Sscan(rest, &kilobytes) // the kernel writes a number
			}
			select {
			case <-stop:
				found <- kilobytes * 1024
				return
			case <-time.After(20 * time.Millisecond):
			}
		}
	}()
	return func() float64 {
		close(stop)
		return <-found
	}
}

// A service is a process that runs beside a trial.
type service struct {
	*exec.Cmd
	words bytes.Buffer
}

func begin(c *exec.Cmd) (*service, error) {
	s := &service{Cmd: c}
	if s.Stderr = &s.words; s.Stdout == nil {
		s.Stdout = &s.words
	}
	return s, s.Start()
}

func (b *bench) start(args ...string) (*service, error) { return begin(b.command(args...)) }

// cpu returns the seconds of CPU time that it has used.
func (s *service) cpu() float64 {
	var used unix.Timespec
	const schedulingClock = 2                                              // as in clock_getcpuclockid(3)
	_ = unix.ClockGettime(int32(^s.Process.Pid<<3|schedulingClock), &used) // wait tells if it had ended
	return time.Duration(used.Nano()).Seconds()
}

func (s *service) wait() error {
	if err := s.Wait(); err != nil {
		return fmt.Errorf("%s: %w: %s", strings.Join(s.Args, " "), err, s.words.Bytes()[max(0, s.words.Len()-1000):])
	}
	return nil
}

func (s *service) stop() error {
	_ = s.Process.Signal(syscall.SIGTERM) // wait tells if it had ended
	return s.wait()
}

// until tries something for as long as a service may take to start.
func (b *bench) until(try func() error) (err error) {
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline) && b.ctx.Err() == nil; time.Sleep(50 * time.Millisecond) {
		if err = try(); err == nil {
			return nil
		}
	}
	return errors.Join(err, b.ctx.Err())
}

// serve starts sbx serve or sbx scheduler, and connects to its API as a user.
func (b *bench) serve(args ...string) (*service, *client.Client, error) {
	s, err := b.start(slices.Concat([]string{b.sbx}, args, []string{"--listen", "127.0.0.1:0"})...)
	if err != nil {
		return nil, nil, err
	}
	var c *client.Client
	err = b.until(func() error {
		token, err := b.output(b.sbx, "token", "user", "bench")
		if err == nil {
			c, err = client.Connect("", token)
		}
		return err
	})
	if err != nil {
		return nil, nil, errors.Join(err, s.stop())
	}
	return s, c, nil
}
