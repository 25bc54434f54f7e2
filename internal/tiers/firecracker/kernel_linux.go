package firecracker

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"sbx/internal/lazy"
	"sbx/internal/packed"
	"sbx/internal/tiers"
)

// wantedModules are what a guest needs, unless its kernel has them built in.
var wantedModules = []string{"virtio_mmio", "virtio_blk", "vmw_vsock_virtio_transport", "crc32c_generic", "ext4", "overlay"}

var (
	kernelVersion = lazy.Regexp(`Linux version (\d[^\s/]*) `)
	moduleFile    = lazy.Regexp(`^(.+)\.ko(\.\w+)?$`)
	moduleNeeds   = lazy.Regexp(`\x00depends=([^\x00]*)`)
)

// findKernel returns the kernel that this machine runs, or else the last installed.
func findKernel() (string, error) {
	var names unix.Utsname
	_ = unix.Uname(&names) // then no pattern with the release matches
	for _, release := range []string{unix.ByteSliceToString(names.Release[:]), "*"} {
		for _, pattern := range []string{"/boot/vmlinuz-" + release, "/lib/modules/" + release + "/vmlinuz"} {
			if found, _ := filepath.Glob(pattern); len(found) > 0 {
				return slices.MaxFunc(found, byAge), nil
			}
		}
	}
	return "", &tiers.Refusal{
		Reason: "there is no kernel in /boot",
		Hint:   "name one with --kernel, or install your distribution's, as with: sudo apt-get install linux-image-cloud-amd64",
	}
}

func byAge(a, b string) int {
	first, errA := os.Stat(a)
	second, errB := os.Stat(b)
	if errA != nil || errB != nil {
		return 0
	}
	return first.ModTime().Compare(second.ModTime())
}

// readKernel returns a kernel as Firecracker loads it: an ELF file, or on arm64 an Image.
func readKernel(path string) (kernel []byte, version string, _ error) {
	file, err := os.ReadFile(path)
	if err != nil {
		return nil, "", &tiers.Refusal{Reason: "cannot read the kernel: " + err.Error(), Hint: "name one that you can read with --kernel; some distributions let only root read theirs"}
	}
	kernel, err = unpack(payload(file))
	match := kernelVersion().FindSubmatch(kernel)
	if loadable := has(kernel, 0, "\x7fELF") || has(kernel, 0x38, "ARM\x64"); err != nil || !loadable || match == nil {
		return nil, "", &tiers.Refusal{
			Reason: path + " is not a Linux kernel that sbx can unpack",
			Hint:   "give a vmlinux or an Image, or a vmlinuz that is packed with gzip, xz, zstd, LZ4 or bzip2",
		}
	}
	return kernel, string(match[1]), nil
}

func has(file []byte, at int, text string) bool {
	return len(file) > at && bytes.HasPrefix(file[at:], []byte(text))
}

// payload returns the packed kernel inside one that unpacks itself, or else the file.
func payload(file []byte) []byte {
	number := func(at int) int { return int(binary.LittleEndian.Uint32(file[at:])) }
	var start, size int
	switch {
	case len(file) > 0x250 && has(file, 0x202, "HdrS"): // x86's boot protocol
		start, size = (int(file[0x1f1])+1)*512+number(0x248), number(0x24c)
		if !has(file, start, "\x1f\x8b") { // the others have the plain size after them
			size -= 4
		}
	case len(file) > 16 && has(file, 4, "zimg"): // EFI zboot
		start, size = number(8), number(12)
	}
	if size <= 0 || start+size > len(file) {
		return file
	}
	return file[start : start+size]
}

func unpack(file []byte) ([]byte, error) {
	plain, err := packed.Open(bytes.NewReader(file))
	if err != nil {
		return nil, err
	}
	defer plain.Close()
	return io.ReadAll(plain)
}

// findModules returns the folder of a kernel's modules, or "".
func findModules(kernel, version string) string {
	dir := filepath.Dir(kernel)
	for _, modules := range []string{dir + "/../lib/modules", dir + "/../usr/lib/modules", "/lib/modules"} {
		if found, err := filepath.EvalSymlinks(modules + "/" + version); err == nil {
			return found
		}
	}
	return ""
}

// readModules returns those of wantedModules that a folder has, each after the
// ones that it needs.
func readModules(dir string) (ordered [][]byte, _ error) {
	paths := map[string]string{}
	err := filepath.WalkDir(dir+"/", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && moduleFile().MatchString(entry.Name()) {
			paths[moduleName(moduleFile().FindStringSubmatch(entry.Name())[1])] = path
		}
		return err
	})
	var add func(name string)
	add = func(name string) {
		path := paths[name]
		if delete(paths, name); path == "" {
			return
		}
		file, readErr := os.ReadFile(path)
		module, unpackErr := unpack(file)
		if failure := errors.Join(readErr, unpackErr); failure != nil {
			err = errors.Join(err, fmt.Errorf("%s: %w", path, failure))
		}
		if match := moduleNeeds().FindSubmatch(module); match != nil {
			for need := range strings.SplitSeq(string(match[1]), ",") {
				add(moduleName(need))
			}
		}
		ordered = append(ordered, module)
	}
	for _, name := range wantedModules {
		add(name)
	}
	return ordered, err
}

func moduleName(name string) string { return strings.ReplaceAll(name, "-", "_") }
