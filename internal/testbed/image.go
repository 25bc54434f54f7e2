package testbed

import (
	"archive/tar"
	"bytes"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
)

// An Entry is one of a layer.
type Entry struct {
	tar.Header
	Content string
}

// File returns a file that root owns.
func File(name, content string) Entry {
	return Entry{tar.Header{Typeflag: tar.TypeReg, Name: name, Mode: 0o644, Size: int64(len(content))}, content}
}

// Dir returns a folder that root owns.
func Dir(name string) Entry {
	return Entry{Header: tar.Header{Typeflag: tar.TypeDir, Name: name, Mode: 0o755}}
}

// Symlink returns a symbolic link.
func Symlink(name, target string) Entry {
	return Entry{Header: tar.Header{Typeflag: tar.TypeSymlink, Name: name, Linkname: target, Mode: 0o777}}
}

// HardLink returns another name for an earlier entry.
func HardLink(name, target string) Entry {
	return Entry{Header: tar.Header{Typeflag: tar.TypeLink, Name: name, Linkname: target}}
}

// With returns the entry with another mode, and one id as its user and group.
func (e Entry) With(mode int64, id int) Entry {
	e.Mode, e.Uid, e.Gid = mode, id, id
	return e
}

// Tar returns a layer.
func Tar(t testing.TB, entries ...Entry) []byte {
	t.Helper()
	var out bytes.Buffer
	archive := tar.NewWriter(&out)
	for _, e := range entries {
		must(t, archive.WriteHeader(&e.Header))
		_, err := io.WriteString(archive, e.Content)
		must(t, err)
	}
	must(t, archive.Close())
	return out.Bytes()
}

// Image returns one for this machine's architecture.
func Image(t testing.TB, config v1.Config, layers ...[]byte) v1.Image {
	t.Helper()
	image, err := mutate.ConfigFile(empty.Image, &v1.ConfigFile{OS: "linux", Architecture: runtime.GOARCH, Config: config, RootFS: v1.RootFS{Type: "layers"}})
	must(t, err)
	for _, content := range layers {
		layer, err := tarball.LayerFromOpener(func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(content)), nil })
		must(t, err)
		image, err = mutate.AppendLayers(image, layer)
		must(t, err)
	}
	return image
}

// Digest returns that of an image.
func Digest(t testing.TB, image v1.Image) string {
	t.Helper()
	digest, err := image.Digest()
	must(t, err)
	return digest.String()
}

const (
	tools = `sh cat chmod chown cp cut date dd dirname env grep head id kill ln ls mkdir mv perl printf prlimit
		mkfifo readlink rm seq setpriv setsid sleep sort stat stty touch tr true truncate uname unshare wc whoami yes`
	perlFiles = `print "$_\n" for values %INC, @DynaLoader::dl_shared_objects`
)

var (
	libraryPath = regexp.MustCompile(`(/\S+) \(0x`)
	base        struct {
		sync.Mutex
		layer []byte
	}
)

// Base returns a layer with a shell, common tools and Perl, copied from this
// machine. It has the user agent, 1000, who is also in the group staff, 50.
func Base(t testing.TB) []byte {
	t.Helper()
	base.Lock()
	defer base.Unlock()
	if base.layer == nil {
		modules, err := exec.Command(find(t, "perl"), "-MPOSIX", "-MSocket", "-MIO::Socket::INET", "-MErrno", "-e", perlFiles).Output()
		must(t, err)
		base.layer = Tar(t, append(Programs(t, strings.Fields(tools+" "+string(modules))...),
			Symlink("bin", "usr/bin"), Dir("tmp").With(0o1777, 0), Dir("root").With(0o700, 0), Dir("home/agent").With(0o755, 1000),
			File("etc/passwd", "root:x:0:0::/root:/bin/sh\nagent:x:1000:1000::/home/agent:/bin/sh\nnobody:x:65534:65534::/nonexistent:/bin/sh\n"),
			File("etc/group", "root:x:0:\nstaff:x:50:agent\nagent:x:1000:\nnogroup:x:65534:\n"),
			File("etc/protocols", "tcp 6 TCP\nudp 17 UDP\n"))...)
	}
	return base.layer
}

// Programs returns copies of this machine's programs, in /usr/bin, or of files that
// are named by their paths, and of the libraries that they need.
func Programs(t testing.TB, names ...string) (entries []Entry) {
	t.Helper()
	var seen, binaries []string
	add := func(at, source string) {
		if !slices.Contains(seen, at) {
			content, err := os.ReadFile(source)
			must(t, err)
			entries, seen = append(entries, File(at[1:], string(content)).With(0o755, 0)), append(seen, at)
			if bytes.HasPrefix(content, []byte("\x7fELF")) {
				binaries = append(binaries, source)
			}
		}
	}
	for _, name := range names {
		if filepath.IsAbs(name) {
			add(name, name)
		} else {
			add("/usr/bin/"+name, find(t, name))
		}
	}
	libraries, _ := exec.Command("ldd", binaries...).Output() // it fails for a static program
	for _, match := range libraryPath.FindAllStringSubmatch(string(libraries), -1) {
		add(match[1], match[1])
	}
	return entries
}

func find(t testing.TB, program string) string {
	t.Helper()
	for _, dir := range []string{"/usr/bin/", "/bin/", "/usr/sbin/", "/sbin/"} {
		if _, err := os.Stat(dir + program); err == nil {
			return dir + program
		}
	}
	Without(t, "%s is not installed, and the test's image needs it", program)
	return ""
}
