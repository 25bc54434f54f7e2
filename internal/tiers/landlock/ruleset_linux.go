package landlock

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"sbx/internal/tiers/internal/hostview"
	"sbx/internal/visible"
)

// abi is a version of Landlock.
type abi int

const (
	abiRefer    abi = 2
	abiTruncate abi = 3
	abiScopes   abi = 6
	newestABI       = abiScopes // the filter closes all that later ones add
)

const (
	readFile  = unix.LANDLOCK_ACCESS_FS_EXECUTE | unix.LANDLOCK_ACCESS_FS_READ_FILE
	read      = readFile | unix.LANDLOCK_ACCESS_FS_READ_DIR
	writeFile = unix.LANDLOCK_ACCESS_FS_WRITE_FILE | unix.LANDLOCK_ACCESS_FS_TRUNCATE
	devices   = unix.LANDLOCK_ACCESS_FS_MAKE_CHAR | unix.LANDLOCK_ACCESS_FS_MAKE_BLOCK
	write     = read | writeFile | unix.LANDLOCK_ACCESS_FS_REMOVE_DIR | unix.LANDLOCK_ACCESS_FS_REMOVE_FILE |
		unix.LANDLOCK_ACCESS_FS_MAKE_DIR | unix.LANDLOCK_ACCESS_FS_MAKE_REG | unix.LANDLOCK_ACCESS_FS_MAKE_SOCK |
		unix.LANDLOCK_ACCESS_FS_MAKE_FIFO | unix.LANDLOCK_ACCESS_FS_MAKE_SYM | unix.LANDLOCK_ACCESS_FS_REFER
)

// handled returns the rights that this version can withhold.
func (a abi) handled() uint64 {
	rights := uint64(write | devices)
	if a < abiRefer {
		rights &^= unix.LANDLOCK_ACCESS_FS_REFER
	}
	if a < abiTruncate {
		rights &^= unix.LANDLOCK_ACCESS_FS_TRUNCATE
	}
	return rights
}

// ruleset builds the rules for the command with the given pid.
func (g grants) ruleset(version abi, pid int) (*os.File, error) {
	attr := unix.LandlockRulesetAttr{Handled_access_fs: version.handled()}
	if version >= abiScopes {
		attr.Scoped = unix.LANDLOCK_SCOPE_SIGNAL | unix.LANDLOCK_SCOPE_ABSTRACT_UNIX_SOCKET
	}
	fd, err := createRuleset(&attr)
	if err != nil {
		return nil, os.NewSyscallError("landlock_create_ruleset", err)
	}
	r := rules{fd: fd, handled: attr.Handled_access_fs, hidden: g.view.Hidden}

	readable := slices.Concat(visible.SystemFolders, hostview.Etc(!g.sealed, false), visible.MachineFiles, []string{fmt.Sprint("/proc/", pid)})
	if !g.sealed {
		readable = append(readable, visible.AccountFiles...)
	}
	for _, share := range g.view.Toolchains {
		readable = append(readable, share.Source)
	}
	if g.folders.Readable != "" {
		readable = append(readable, g.folders.Readable)
	}
	for _, path := range readable {
		r.allowAround(path)
	}
	for _, path := range visible.Devices {
		r.allow(path, readFile|writeFile, 0)
	}
	for _, path := range g.scratch {
		r.allow(path, read, 0)
	}
	for _, path := range g.writable() {
		r.allow(path, write, 0)
	}
	ruleset := os.NewFile(uintptr(fd), "ruleset")
	if r.err != nil {
		return nil, errors.Join(r.err, ruleset.Close())
	}
	return ruleset, nil
}

type rules struct {
	fd      int
	handled uint64
	hidden  []string
	err     error
}

// allowAround makes a tree readable, except for the hidden folders in it. The
// folders above one can be listed, so the names in it show but nothing else.
func (r *rules) allowAround(path string) {
	if !slices.ContainsFunc(r.hidden, func(hidden string) bool { return hostview.Within(path, hidden) }) {
		r.allow(path, read, 0)
		return
	}
	r.allow(path, unix.LANDLOCK_ACCESS_FS_READ_DIR, 0)
	entries, _ := os.ReadDir(path)
	for _, entry := range entries {
		child := filepath.Join(path, entry.Name())
		switch {
		case slices.Contains(r.hidden, child):
		case entry.IsDir():
			r.allowAround(child)
		default:
			r.allow(child, read, unix.O_NOFOLLOW) // a link grants nothing
		}
	}
}

// allow adds a rule. A path that the worker cannot reach grants nothing.
func (r *rules) allow(path string, rights uint64, flags int) {
	fd, err := unix.Open(path, unix.O_PATH|unix.O_CLOEXEC|flags, 0)
	if err != nil {
		return
	}
	defer unix.Close(fd)
	var st unix.Stat_t
	if unix.Fstat(fd, &st) != nil || st.Mode&unix.S_IFMT != unix.S_IFDIR {
		rights &= readFile | writeFile
	}
	if rights &= r.handled; rights == 0 {
		return
	}
	if err := addRule(r.fd, &unix.LandlockPathBeneathAttr{Allowed_access: rights, Parent_fd: int32(fd)}); err != nil {
		r.err = errors.Join(r.err, fmt.Errorf("allow %s: %w", path, err))
	}
}
