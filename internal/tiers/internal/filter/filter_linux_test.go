package filter

import (
	"encoding/binary"
	"go/ast"
	"go/parser"
	"go/token"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/elastic/go-seccomp-bpf/arch"
	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"
)

// verdict runs a program as the kernel would.
func verdict(t *testing.T, program Program, audit arch.AuditArch, number int, args ...uint64) action {
	t.Helper()
	var instructions []bpf.Instruction
	for _, f := range program {
		instructions = append(instructions, bpf.RawInstruction{Op: f.Code, Jt: f.Jt, Jf: f.Jf, K: f.K}.Disassemble())
	}
	vm, err := bpf.NewVM(instructions)
	if err != nil {
		t.Fatal(err)
	}
	data := make([]byte, 64) // this machine reads each word big-endian
	binary.BigEndian.PutUint32(data[offsetNumber:], uint32(number))
	binary.BigEndian.PutUint32(data[offsetArch:], uint32(audit))
	for i, arg := range args {
		binary.BigEndian.PutUint64(data[offsetArgs+8*i:], arg<<32|arg>>32)
	}
	result, err := vm.Run(data)
	if err != nil {
		t.Fatal(err)
	}
	return action(result)
}

func TestVerdicts(t *testing.T) {
	info, _ := arch.GetInfo("")
	own, err := Namespaced(Options{SetID: unix.S_ISUID})
	if err != nil {
		t.Fatal(err)
	}
	shared, err := Shared(Gaps{Truncate: true, Signals: true, Memory: true}, false)
	if err != nil {
		t.Fatal(err)
	}
	refused, missing := fail(unix.EPERM), fail(unix.ENOSYS)
	for _, c := range []struct {
		call        string
		args        []uint64
		own, shared action
	}{
		{"ioctl", []uint64{0, unix.TCGETS}, allow, allow},
		{"ioctl", []uint64{0, unix.TIOCSTI}, refused, fail(unix.ENOTTY)},
		{"ioctl", []uint64{0, 1<<32 | unix.TIOCSTI}, refused, fail(unix.ENOTTY)},
		{"clone", []uint64{uint64(unix.SIGCHLD)}, allow, allow},
		{"clone", []uint64{unix.CLONE_NEWUSER}, refused, refused},
		{"clone3", nil, missing, missing},
		{"io_uring_setup", nil, missing, missing},
		{"socket", []uint64{unix.AF_INET6}, allow, fail(unix.EACCES)},
		{"socket", []uint64{unix.AF_VSOCK}, fail(unix.EAFNOSUPPORT), fail(unix.EACCES)},
		{"socket", []uint64{unix.AF_NETLINK, 0, unix.NETLINK_NETFILTER}, fail(unix.EAFNOSUPPORT), fail(unix.EACCES)},
		{"connect", nil, allow, missing},
		{"openat", []uint64{0, 0, unix.O_CREAT | unix.O_WRONLY, 0o755}, allow, allow},
		{"openat", []uint64{0, 0, unix.O_CREAT | unix.O_WRONLY, 0o4755}, refused, refused},
		{"openat", []uint64{0, 0, unix.O_TMPFILE | unix.O_WRONLY, 0o4755}, refused, refused},
		{"openat", []uint64{0, 0, unix.O_DIRECTORY, 0o4755}, allow, allow}, // the mode is then unused
		{"openat", []uint64{0, 0, unix.O_TRUNC}, allow, refused},
		{"fchmod", []uint64{0, 0o4755}, refused, notify},
		{"kill", []uint64{1}, refused, notify},
		{"kill", []uint64{2}, allow, notify},
		{"shmget", []uint64{0, 1 << 30}, allow, fail(unix.ENOMEM)},
	} {
		for i, program := range []Program{own, shared} {
			if got, want := verdict(t, program, info.ID, info.SyscallNames[c.call], c.args...), []action{c.own, c.shared}[i]; got != want {
				t.Errorf("filter %d, %s%#x: got %#x, want %#x", i, c.call, c.args, got, want)
			}
		}
	}
	for _, program := range []Program{own, shared} {
		for list, want := range map[string]action{privileged: refused, "read write mmap futex execve exit_group rseq": allow} {
			for name := range strings.FieldsSeq(list) {
				if number, ok := info.SyscallNames[name]; ok && verdict(t, program, info.ID, number) != want {
					t.Errorf("%s: want %#x", name, want)
				}
			}
		}
		const x32 = 1 << 30
		if verdict(t, program, arch.I386.ID, unix.SYS_READ) != missing || verdict(t, program, info.ID, x32|unix.SYS_READ) != missing {
			t.Error("a call of another ABI passes")
		}
	}
}

// The compiler passes over names that an architecture lacks, and would over a typo.
func TestEveryNameIsASystemCall(t *testing.T) {
	file, err := parser.ParseFile(token.NewFileSet(), "policy_linux.go", nil, 0)
	if err != nil {
		t.Fatal(err)
	}
	checked := 0
	ast.Inspect(file, func(node ast.Node) bool {
		if literal, ok := node.(*ast.BasicLit); ok && literal.Kind == token.STRING {
			text, _ := strconv.Unquote(literal.Value)
			for _, name := range regexp.MustCompile(`\S+`).FindAllString(text, -1) {
				_, onAMD := arch.X86_64.SyscallNames[name]
				_, onARM := arch.AARCH64.SyscallNames[name]
				if checked++; !onAMD && !onARM {
					t.Errorf("%q is no system call", name)
				}
			}
		}
		_, isImport := node.(*ast.ImportSpec)
		return !isImport
	})
	if checked < 300 {
		t.Errorf("found only %d names", checked)
	}
}
