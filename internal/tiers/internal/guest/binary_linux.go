package guest

import (
	"debug/elf"
	"fmt"
	"io"
	"os"
	"path"
	"slices"
	"strings"
)

// Folder is where a guest has the agent. No job or image can put anything in /dev.
const Folder = "/dev/sbx-agent"

// A Binary is what it takes to run this program in any root.
type Binary struct {
	// Files maps names in Folder to the host's files.
	Files     map[string]string
	Args, Env []string
	// Steering names files of the root that would have a say in how it starts.
	Steering []string
}

// Self describes this program as an agent of the given name. One that was built
// with cgo takes along its loader and libraries, as an image may have others or none.
func Self(name string) (Binary, error) {
	const exe = "/proc/self/exe"
	b := Binary{Files: map[string]string{name: exe}, Args: []string{path.Join(Folder, name)}, Env: []string{"GOMAXPROCS=2"}}
	for queue := []string{exe}; len(queue) > 0; queue = queue[1:] {
		loader, libraries, err := needs(queue[0])
		if err != nil {
			return b, err
		}
		if loader != "" && queue[0] == exe {
			b.Files[path.Base(loader)], b.Steering = loader, []string{"/etc/ld.so.preload"}
			b.Args, b.Env = slices.Insert(b.Args, 0, path.Join(Folder, path.Base(loader))), append(b.Env, "LD_LIBRARY_PATH="+Folder)
		}
		for _, library := range libraries {
			if b.Files[library] != "" {
				continue
			}
			if b.Files[library] = loaded(library); b.Files[library] == "" {
				return b, fmt.Errorf("cannot find %s, which this binary needs; build sbx with CGO_ENABLED=0", library)
			}
			queue = append(queue, b.Files[library])
		}
	}
	return b, nil
}

// IsAgent reports whether this process was started as Self(name) describes.
func IsAgent(name string) bool { return len(os.Args) > 0 && os.Args[0] == path.Join(Folder, name) }

func needs(program string) (loader string, libraries []string, _ error) {
	f, err := elf.Open(program)
	if err != nil {
		return "", nil, err
	}
	defer f.Close() //nolint:errcheck // it was only read
	for _, segment := range f.Progs {
		if segment.Type == elf.PT_INTERP {
			name, _ := io.ReadAll(segment.Open())
			loader = strings.TrimRight(string(name), "\x00")
		}
	}
	libraries, err = f.ImportedLibraries()
	return loader, libraries, err
}

// loaded finds a library beside those that this process has mapped.
func loaded(library string) string {
	maps, _ := os.ReadFile("/proc/self/maps")
	for line := range strings.Lines(string(maps)) {
		if _, file, ok := strings.Cut(line, " /"); ok && strings.Contains(file, ".so") {
			candidate := path.Join("/", path.Dir(file), library)
			if _, err := os.Stat(candidate); err == nil {
				return candidate
			}
		}
	}
	return ""
}
