package launch

import (
	"strconv"
	"strings"
)

// A region is a range of addresses.
type region struct {
	start, end uintptr
	// blank says to leave zeroes there, in place of nothing. With cgo the kernel
	// goes on writing to the thread's own data, and so does code built for coverage.
	blank bool
}

// toShed returns all of the address space that a stub has no use for, given the
// text of /proc/self/maps: everything but its own region, and code and constants.
// That keeps the worker's secrets from it, and makes it quick to fork. The gaps
// count too, as another thread may map something there before the fork.
func toShed(maps string, own region) (shed []region) {
	var at uintptr
	add := func(start, end uintptr, blank bool) {
		if last := len(shed) - 1; last >= 0 && shed[last].end == start && shed[last].blank == blank {
			shed[last].end = max(start, end)
		} else if start < end {
			shed = append(shed, region{start, end, blank})
		}
	}
	upTo := func(end uintptr, blank bool) {
		add(at, min(end, own.start), blank)
		add(max(at, own.end), end, blank)
		at = max(at, end)
	}
	for line := range strings.Lines(maps) {
		const span, mode, inode, name = 0, 1, 4, 5
		fields := append(strings.Fields(line), "")
		if len(fields) <= name {
			return nil
		}
		from, to, _ := strings.Cut(fields[span], "-")
		start, badStart := strconv.ParseUint(from, 16, strconv.IntSize)
		end, badEnd := strconv.ParseUint(to, 16, strconv.IntSize)
		if badStart != nil || badEnd != nil {
			return nil
		} else if fields[name] == "[vsyscall]" { // the kernel's, and beyond what may be unmapped
			continue
		}
		upTo(uintptr(start), false)
		// The kernel's own, such as [vvar], may be sealed. gVisor sends system calls through code that no file holds.
		needed := fields[inode] != "0" || strings.Contains(fields[mode], "x") || strings.HasPrefix(fields[name], "[v")
		if writable := strings.Contains(fields[mode], "w"); writable || !needed {
			upTo(uintptr(end), writable && fields[name] != "[stack]")
		}
		at = max(at, uintptr(end))
	}
	return shed
}
