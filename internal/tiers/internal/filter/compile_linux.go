// Package filter holds the seccomp policies of the native tiers, as data, and
// compiles them to BPF.
package filter

import (
	"fmt"
	"runtime"
	"slices"

	"github.com/elastic/go-seccomp-bpf/arch"
	"golang.org/x/sys/unix"
)

// The compiler is ours because ioctl(2) and others ignore the high half of an
// argument, so a rule must too, and go-seccomp-bpf compares all 64 bits.

type action uint32

const (
	allow  action = unix.SECCOMP_RET_ALLOW
	notify action = unix.SECCOMP_RET_USER_NOTIF
	trace  action = unix.SECCOMP_RET_TRACE
)

func fail(errno unix.Errno) action { return unix.SECCOMP_RET_ERRNO | action(errno) }

// A rule decides the named calls when all of its tests hold. The first rule to
// do so wins, and a call that none decides does not exist (ENOSYS).
type rule struct {
	calls []string
	when  []test
	then  action
}

// A test compares the masked low 32 bits of an argument with a value.
type test struct {
	arg         uint32
	mask, value uint32
	negate      bool
	high        bool // test the other 32 bits
}

func is(arg, value uint32) test    { return test{arg: arg, mask: ^uint32(0), value: value} }
func hasAny(arg, bits uint32) test { return test{arg: arg, mask: bits, negate: true} }

// Program is a compiled policy.
type Program = []unix.SockFilter

// Offsets in struct seccomp_data.
const (
	offsetNumber = 0
	offsetArch   = 4
	offsetArgs   = 16
)

func load(offset uint32) unix.SockFilter {
	return unix.SockFilter{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, K: offset}
}

func ret(a action) unix.SockFilter {
	return unix.SockFilter{Code: unix.BPF_RET | unix.BPF_K, K: uint32(a)}
}

func jump(op uint16, k uint32, ifTrue, ifFalse int) unix.SockFilter {
	return unix.SockFilter{Code: unix.BPF_JMP | op | unix.BPF_K, K: k, Jt: uint8(ifTrue), Jf: uint8(ifFalse)}
}

// Name returns the name of a system call of this architecture.
func Name(number int) string {
	if info, err := arch.GetInfo(""); err == nil {
		return info.SyscallNumbers[number]
	}
	return ""
}

// A span is a run of system call numbers, up to the next span's first, that the
// same code decides.
type span struct {
	first uint32
	code  Program
}

func compile(rules []rule) (Program, error) {
	info, err := arch.GetInfo("")
	if err != nil || (runtime.GOARCH != "amd64" && runtime.GOARCH != "arm64") {
		return nil, fmt.Errorf("sbx has no seccomp filter for %s", runtime.GOARCH)
	}
	byNumber, last := map[int][]rule{}, 0
	for _, r := range rules {
		for _, name := range r.calls {
			if n, ok := info.SyscallNames[name]; ok { // arm64 lacks the older calls
				byNumber[n], last = append(byNumber[n], r), max(last, n)
			}
		}
	}
	// The span after the last known number takes all above it, x32 calls too.
	var spans []span
	for n := 0; n <= last+1; n++ {
		code := decide(byNumber[n])
		if n == 0 || !slices.Equal(code, spans[len(spans)-1].code) {
			spans = append(spans, span{uint32(n), code})
		}
	}
	return append(Program{
		load(offsetArch),
		jump(unix.BPF_JEQ, uint32(info.ID), 1, 0),
		ret(fail(unix.ENOSYS)),
		load(offsetNumber),
	}, search(spans)...), nil
}

// search emits a binary search for the span of the number in the accumulator.
func search(spans []span) Program {
	if len(spans) == 1 {
		return spans[0].code
	}
	middle := len(spans) / 2
	low, high := search(spans[:middle]), search(spans[middle:])
	branch := Program{jump(unix.BPF_JGE, spans[middle].first, len(low), 0)}
	if len(low) > 255 { // too far for a conditional jump
		branch = Program{jump(unix.BPF_JGE, spans[middle].first, 0, 1), jump(unix.BPF_JA, uint32(len(low)), 0, 0)}
	}
	return slices.Concat(branch, low, high)
}

// decide emits the rules of one system call.
func decide(rules []rule) Program {
	var code Program
	for _, r := range rules {
		for i, t := range r.when {
			toNextRule := 3*(len(r.when)-i-1) + 1
			compare := jump(unix.BPF_JEQ, t.value, 0, toNextRule)
			if t.negate {
				compare = jump(unix.BPF_JEQ, t.value, toNextRule, 0)
			}
			offset := offsetArgs + 8*t.arg
			if t.high {
				offset += 4
			}
			code = append(code, load(offset),
				unix.SockFilter{Code: unix.BPF_ALU | unix.BPF_AND | unix.BPF_K, K: t.mask}, compare)
		}
		code = append(code, ret(r.then))
		if len(r.when) == 0 {
			return code
		}
	}
	return append(code, ret(fail(unix.ENOSYS)))
}
