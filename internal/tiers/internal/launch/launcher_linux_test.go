package launch

import (
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func start(t *testing.T) *Launcher {
	l, err := Start()
	must(t, err)
	t.Cleanup(func() { must(t, l.Close()) })
	return l
}

// holds reports whether a text is anywhere in the memory of a process.
func holds(t *testing.T, pid int, text []byte) bool {
	maps, err := os.ReadFile(fmt.Sprintf("/proc/%d/maps", pid))
	must(t, err)
	memory, err := os.Open(fmt.Sprintf("/proc/%d/mem", pid))
	must(t, err)
	defer memory.Close()
	pagemap, err := os.Open(fmt.Sprintf("/proc/%d/pagemap", pid))
	must(t, err)
	defer pagemap.Close()
	size := int64(os.Getpagesize())
	for line := range strings.Lines(string(maps)) {
		var from, to int64
		if _, err := fmt.Sscanf(line, "%x-%x", &from, &to); err != nil || to-from > 1<<32 {
			continue // the kernel's own page, or addresses that are only reserved
		}
		entries, page := make([]byte, (to-from)/size*8), make([]byte, size+int64(len(text)))
		_, err := pagemap.ReadAt(entries, from/size*8)
		must(t, err)
		for i := int64(0); i < int64(len(entries)/8); i++ {
			const presentOrSwapped = 0xc0
			if entries[i*8+7]&presentOrSwapped == 0 {
				continue
			}
			if n, _ := memory.ReadAt(page, from+i*size); bytes.Contains(page[:n], text) {
				return true
			}
		}
	}
	return false
}

var global [32]byte

func TestTheLauncherHoldsNothingOfItsParent(t *testing.T) {
	var onStack [32]byte
	copy(onStack[:], rand.Text())
	copy(global[:], rand.Text())
	secrets := map[string][]byte{"heap": []byte(rand.Text()), "data": global[:20], "environment": []byte("PATH=" + os.Getenv("PATH")), "stack": bytes.Clone(onStack[:20])}
	file, err := os.Create(t.TempDir() + "/open")
	must(t, err)
	defer file.Close()
	inherited, err := unix.Dup(int(file.Fd())) // with no close-on-exec
	must(t, err)
	defer unix.Close(inherited)

	l := start(t)
	for where, secret := range secrets {
		if !holds(t, os.Getpid(), secret) {
			t.Errorf("the search does not find the secret in this process's own %s", where)
		}
		if holds(t, l.Pid(), secret) {
			t.Errorf("the launcher holds a secret from the %s", where)
		}
	}
	if onStack[0] == 0 {
		t.Error("the stack lost its secret")
	}
	folder := fmt.Sprintf("/proc/%d/fd/", l.Pid())
	descriptors, err := os.ReadDir(folder)
	must(t, err)
	sockets := 0
	for _, fd := range descriptors {
		if target, _ := os.Readlink(folder + fd.Name()); strings.HasPrefix(target, "socket:") {
			sockets++
		} else if target != os.DevNull && target != "anon_inode:[signalfd]" {
			t.Errorf("the launcher has %s open", target)
		}
	}
	if sockets != 1 {
		t.Errorf("the launcher has %d sockets, want its own", sockets)
	}
}

func TestSpawnTellsHowItsProgramEndedOrWhyItDidNotStart(t *testing.T) {
	l := start(t)
	spawn := func(dir string, programs ...string) (*Exit, error) {
		exit, err := l.Spawn(func(s *Script) error {
			s.Call("enter the folder", unix.SYS_CHDIR, dir)
			return nil
		}, programs, []string{"sh", "-c", "exit $CODE"}, []string{"CODE=7"})
		<-exit.Done
		return exit, err
	}
	var step *StepError
	if _, err := spawn("/no/such/folder", "/bin/sh"); !errors.As(err, &step) || step.Step != "enter the folder" || step.Errno != unix.ENOENT {
		t.Errorf("a failed step gave %v", err)
	}
	for program, want := range map[string]syscall.Errno{"/no/such/program": unix.ENOENT, "/dev/null": unix.EACCES} {
		if _, err := spawn("/", program); !errors.Is(err, want) || errors.As(err, &step) {
			t.Errorf("%s gave %v, want %v", program, err, want)
		}
	}
	if exit, err := spawn("/", "/no/such/program", "/bin/sh"); err != nil || exit.Status.ExitStatus() != 7 {
		t.Errorf("after those failures, a program gave %v and %+v", err, exit)
	}
}
