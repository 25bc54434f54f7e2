package hostview

import (
	"bufio"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"sbx/internal/visible"
)

// Share is a host file or folder and the path at which a sandbox sees it.
type Share struct {
	Path   string
	Source string // with no links in it
}

// Private reports whether the source is closed to other users than its owner.
func (s Share) Private() bool {
	const public = 0o005
	info, err := os.Stat(s.Source)
	return err == nil && info.Mode()&public != public
}

// View is the part of the host that all sandboxes of a worker see, besides the
// system folders.
type View struct {
	Toolchains []Share
	// Path is the operator's PATH, less what is not visible.
	Path string
	// Hidden lists folders that no sandbox sees, whatever else is shared.
	Hidden []string

	home string
}

// mostLinks is how many links the kernel follows in one path.
const mostLinks = 40

var (
	standardPath = []string{"/usr/local/bin", "/usr/bin", "/bin"}
	// The package manager owns these, and their links stay in the system folders.
	packagedPath = []string{"/usr/bin", "/bin", "/usr/sbin", "/sbin"}
	// An installation that has one of these is a toolchain from top to bottom:
	// conda, Homebrew, a JDK, Go, pyenv and rbenv, asdf and mise.
	wholeMarkers = []string{"conda-meta", "Cellar", "lib/jvm.cfg", "pkg/tool", "shims"}
	// Of any other, only these are shared: ~/.cargo, say, also holds a token.
	prefixParts = []string{"lib", "lib64", "libexec", "include", "share", "pyvenv.cfg"}
)

// New finds the toolchains on a PATH. home is the operator's.
func New(path, home string, hidden []string) *View {
	v := &View{home: resolve(home)}
	for _, dir := range hidden {
		if dir = resolve(dir); dir != "" {
			v.Hidden = append(v.Hidden, dir)
		}
	}
	var visible []string
	for _, dir := range append(filepath.SplitList(path), standardPath...) {
		dir = filepath.Clean(dir)
		if !filepath.IsAbs(dir) || slices.Contains(visible, dir) || !v.addBin(dir) {
			continue
		}
		visible = append(visible, dir)
		if !slices.Contains(packagedPath, dir) {
			v.followLinks(dir)
		}
	}
	v.Path = strings.Join(visible, string(filepath.ListSeparator))
	return v
}

// WithProgram returns a view that also holds a program, its interpreter, and
// the toolchains that they belong to.
func (v *View) WithProgram(program string) *View {
	wider := *v
	wider.Toolchains = slices.Clone(v.Toolchains)
	if program != "" {
		wider.addProgram(program)
		if interpreter := interpreterOf(program); interpreter != "" {
			wider.addProgram(interpreter)
		}
	}
	return &wider
}

// addBin shares a folder of programs and what they need beside it. It reports
// whether the folder is now visible.
func (v *View) addBin(dir string) bool {
	if resolve(dir) == "" {
		return false
	}
	if v.sees(dir) && v.sees(resolve(dir)) {
		return true
	}
	prefix, name := filepath.Dir(dir), filepath.Base(dir)
	if (name == "bin" || name == "shims" || name == "condabin") && v.narrow(resolve(prefix)) {
		v.addPrefix(prefix)
	}
	return v.add(dir)
}

func (v *View) addPrefix(prefix string) {
	if filepath.Base(prefix) == ".local" { // its share folder holds users' data
		v.addPart(prefix, "lib")
		return
	}
	for _, marker := range wholeMarkers {
		if resolve(filepath.Join(prefix, marker)) != "" {
			v.add(prefix)
			return
		}
	}
	for _, part := range prefixParts {
		v.addPart(prefix, part)
	}
	if base := baseOfVenv(prefix); base != "" && v.addPart(prefix, "bin") {
		v.addBin(base)
	}
}

// addPart shares a part of an installation, unless it is a link to elsewhere. A
// checkout or an earlier job may have put it there.
func (v *View) addPart(prefix, part string) bool {
	path := filepath.Join(prefix, part)
	return Within(resolve(prefix), resolve(path)) && v.add(path)
}

// followLinks shares the programs that a folder's links lead to.
func (v *View) followLinks(dir string) {
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if entry.Type()&fs.ModeSymlink != 0 {
			v.addProgram(filepath.Join(dir, entry.Name()))
		}
	}
}

// addProgram shares an executable file and each link on the way to it.
func (v *View) addProgram(path string) {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() || info.Mode()&0o111 == 0 {
		return
	}
	for range mostLinks {
		dir := filepath.Dir(path)
		if name := filepath.Base(dir); name != "bin" && name != "shims" || !v.addBin(dir) {
			v.add(path)
		}
		target, err := os.Readlink(path)
		if err != nil {
			return
		}
		if !filepath.IsAbs(target) {
			target = filepath.Join(resolve(dir), target)
		}
		path = filepath.Clean(target)
	}
}

// add shares one path, under its own name and the one that links resolve it to.
func (v *View) add(path string) bool {
	source := resolve(path)
	if source == "" || !v.narrow(source) || WithinAny(v.Hidden, source) {
		return false
	}
	for _, at := range []string{source, path} {
		if v.sees(at) || Within("/etc/alternatives", at) {
			continue
		}
		v.Toolchains = slices.DeleteFunc(v.Toolchains, func(s Share) bool { return Within(at, s.Path) })
		v.Toolchains = append(v.Toolchains, Share{Path: at, Source: source})
	}
	return true
}

func (v *View) sees(path string) bool {
	return WithinAny(visible.SystemFolders, path) ||
		slices.ContainsFunc(v.Toolchains, func(s Share) bool { return Within(s.Path, path) })
}

// narrow reports whether a path can pass for part of a toolchain.
func (v *View) narrow(path string) bool {
	return !tooWide(path) && !Within(path, v.home) && filepath.Dir(path) != "/home" &&
		!slices.Contains([]string{"/tmp", "/var/tmp", "/dev/shm", "/root", "/opt"}, path)
}

// resolve returns a path without links, or "" if it does not exist.
func resolve(path string) string {
	if path == "" {
		return ""
	}
	resolved, err := filepath.EvalSymlinks(path)
	if err != nil {
		return ""
	}
	return resolved
}

// baseOfVenv returns the folder of the Python that a virtual environment was
// made from, if a Python is there.
func baseOfVenv(prefix string) string {
	config, _ := os.ReadFile(filepath.Join(prefix, "pyvenv.cfg"))
	for line := range strings.Lines(string(config)) {
		key, value, _ := strings.Cut(line, "=")
		if value = strings.TrimSpace(value); strings.TrimSpace(key) == "home" && filepath.IsAbs(value) {
			if _, err := os.Stat(filepath.Join(value, "python3")); err == nil {
				return filepath.Clean(value)
			}
		}
	}
	return ""
}

// interpreterOf returns the absolute path on a script's #! line.
func interpreterOf(script string) string {
	if info, err := os.Stat(script); err != nil || !info.Mode().IsRegular() {
		return ""
	}
	f, err := os.Open(script)
	if err != nil {
		return ""
	}
	defer f.Close()
	line, _, _ := bufio.NewReaderSize(f, 256).ReadLine()
	rest, ok := strings.CutPrefix(string(line), "#!")
	if words := strings.Fields(rest); ok && len(words) > 0 && filepath.IsAbs(words[0]) {
		return filepath.Clean(words[0])
	}
	return ""
}
