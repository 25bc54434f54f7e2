package layer

import (
	"archive/tar"
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"testing"
	"testing/iotest"

	"golang.org/x/sys/unix"

	bed "sbx/internal/testbed"
	"sbx/internal/tiers"
	"sbx/internal/tiers/internal/ids"
)

func checkpointOf(archive []byte) *tiers.Checkpoint {
	return &tiers.Checkpoint{SHA256: fmt.Sprintf("%x", sha256.Sum256(archive)), Open: func() io.Reader { return bytes.NewReader(archive) }}
}

func unpack(t *testing.T, tree *Tree, c *tiers.Checkpoint) error {
	must(t, os.Remove(tree.Root))
	return tree.Unpack(t.Context(), c)
}

func TestACheckpointWritesNothingOutsideItsTree(t *testing.T) {
	for name, entries := range map[string]func(outside string) []bed.Entry{
		"dots": func(string) []bed.Entry { return []bed.Entry{bed.File("../outside/victim", "")} },
		"a link on the way": func(outside string) []bed.Entry {
			return []bed.Entry{bed.Symlink("a", outside), bed.File("a/victim", ""), bed.File("a/.wh.victim", ""), bed.File("a/.wh..wh..opq", "")}
		},
		"a link at the end": func(outside string) []bed.Entry {
			return []bed.Entry{bed.Symlink("a", outside+"/victim"), bed.File("a", "")}
		},
		"a hard link":   func(outside string) []bed.Entry { return []bed.Entry{bed.HardLink("a", outside+"/victim")} },
		"a whiteout up": func(string) []bed.Entry { return []bed.Entry{bed.File(".wh...", "")} },
	} {
		tree, outside := site(t, ids.One)
		if err := unpack(t, tree, checkpointOf(bed.Tar(t, entries(outside)...))); err != nil && !errors.Is(err, tiers.ErrBadCheckpoint) {
			t.Errorf("%s: %v", name, err)
		}
		var st unix.Stat_t
		if must(t, unix.Stat(outside+"/victim", &st)); list(t, outside) != "victim=whole" || st.Nlink != 1 || IsOpaque(outside) {
			t.Errorf("%s left %s", name, list(t, outside))
		}
	}
}

func TestACheckpointBringsNoDeviceAttributeOrSetID(t *testing.T) {
	tree, _ := site(t, ids.One)
	steered := bed.Dir("steered")
	steered.PAXRecords = map[string]string{"SCHILY.xattr.user.overlay.redirect": "/secret"}
	must(t, unpack(t, tree, checkpointOf(bed.Tar(t, steered, bed.File("program", "").With(0o6755, 0),
		bed.Entry{Header: tar.Header{Name: "disk", Typeflag: tar.TypeBlock, Devmajor: 8}}, bed.Entry{Header: tar.Header{Name: "pipe", Typeflag: tar.TypeFifo}},
		bed.File("dev/null", ""), bed.Symlink("way", "/proc"), bed.File("way/1", ""), bed.File(".wh.sys", "")))))
	entries, err := os.ReadDir(tree.Root)
	must(t, err)
	if got := fmt.Sprint(entries); got != "[- program d steered/ L way]" {
		t.Errorf("got %s", got)
	}
	if info, _ := os.Stat(tree.Root + "/program"); info.Mode() != 0o755 || OwnerOf(tree.Root+"/program", info).Mode != 0o755 {
		t.Errorf("the program has mode %v", info.Mode())
	}
	if _, err := unix.Getxattr(tree.Root+"/steered", "user.overlay.redirect", nil); err == nil {
		t.Error("the folder is redirected")
	}
}

func TestWhatIsWrongWithACheckpointIsToldApart(t *testing.T) {
	whole, errBroke := bed.Tar(t, bed.File("a", strings.Repeat("a", 2000)), bed.File("b", "")), errors.New("broke off")
	reading := func(r io.Reader) *tiers.Checkpoint {
		return &tiers.Checkpoint{SHA256: checkpointOf(whole).SHA256, Open: func() io.Reader { return r }}
	}
	for name, c := range map[string]struct {
		*tiers.Checkpoint
		want error
	}{
		"cut in a file":    {reading(bytes.NewReader(whole[:1000])), tiers.ErrCheckpointDigest},
		"cut after a file": {reading(bytes.NewReader(whole[:2560])), tiers.ErrCheckpointDigest},
		"a failed read":    {reading(io.MultiReader(bytes.NewReader(whole[:1000]), iotest.ErrReader(errBroke))), errBroke},
		"no archive":       {checkpointOf(bytes.Repeat([]byte("x"), 1000)), tiers.ErrBadCheckpoint},
		"too large":        {checkpointOf(bed.Tar(t, bed.File("a", strings.Repeat("a", 2<<20)))), tiers.ErrBadCheckpoint},
		"a long tail":      {checkpointOf(make([]byte, 2<<20)), tiers.ErrBadCheckpoint},
		"too deep":         {checkpointOf(bed.Tar(t, bed.File(strings.Repeat("a/", deepest)+"f", ""))), tiers.ErrBadCheckpoint},
	} {
		tree, _ := site(t, ids.One)
		if err := unpack(t, tree, c.Checkpoint); !errors.Is(err, c.want) {
			t.Errorf("%s: got %v", name, err)
		}
	}
	if _, err := CacheKey("x", &tiers.Checkpoint{SHA256: "../../x"}); !errors.Is(err, tiers.ErrBadCheckpoint) {
		t.Errorf("a path for a digest: %v", err)
	}
}

func TestAFileThatShrinksLeavesTheArchiveWhole(t *testing.T) {
	tree, outside := site(t, ids.One)
	file, err := os.Open(outside + "/victim")
	must(t, err)
	defer file.Close()
	info, err := file.Stat()
	must(t, errors.Join(err, os.Truncate(file.Name(), 2)))
	var archive, copied bytes.Buffer
	w := NewWriter(t.Context(), &archive, 1<<20)
	must(t, errors.Join(w.File("/f", Owner{Mode: 0o644}, file, info), w.Close()))
	must(t, unpack(t, tree, checkpointOf(archive.Bytes())))
	if got := list(t, tree.Root); got != "f=wh\x00\x00\x00" {
		t.Errorf("got %q", got)
	}
	if size, err := Copy(t.Context(), &copied, checkpointOf(archive.Bytes()), 1<<20); err != nil || size != tiers.SmallestFile+5 || copied.String() != archive.String() {
		t.Errorf("its copy unpacks to %d bytes: %v", size, err)
	}
}
