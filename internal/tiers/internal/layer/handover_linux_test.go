package layer

import (
	"context"
	"io"
	"os"
	"testing"

	bed "sbx/internal/testbed"
	"sbx/internal/tiers"
	"sbx/internal/tiers/internal/ids"
)

// A forger is a sandbox whose job wrote the archive, as root in a virtual machine can.
type forger struct {
	tiers.Sandbox
	archive []byte
}

func (f forger) Leave(_ context.Context, _ []string, archive io.Writer) error {
	_, err := archive.Write(f.archive)
	return err
}

func TestAHandoverChangesNothingOutsideItsFolders(t *testing.T) {
	base, _ := site(t, ids.One)
	must(t, unpack(t, base, checkpointOf(bed.Tar(t, bed.Dir("bin"), bed.File("bin/sh", "real"), bed.Dir("work"), bed.File("work/old", "")))))
	pristine := list(t, base.Root)
	for name, entries := range map[string][]bed.Entry{
		"a file":            {bed.Dir("bin"), bed.File("bin/sh", "fake")},
		"a whiteout":        {bed.File(".wh.bin", ""), bed.File(".wh..wh..opq", "")},
		"dots":              {bed.File("work/../bin/sh", "fake")},
		"a like name":       {bed.Dir("works"), bed.File("works/a", "")},
		"through a link":    {bed.Symlink("work/b", "/bin"), bed.File("work/b/sh", "fake"), bed.File("work/b", "")},
		"a hard link":       {bed.HardLink("work/b", "bin/sh")},
		"a link to /grader": {bed.Symlink("work/b", "/grader/expected"), bed.Symlink("work/c", "../proc/self/root")},
	} {
		tree, _ := site(t, ids.One)
		must(t, os.Remove(tree.Root))
		archive := bed.Tar(t, append([]bed.Entry{bed.Dir("work"), bed.File("work/answer", "42")}, entries...)...)
		must(t, tree.Inherit(t.Context(), base.Root, &tiers.Handover{From: forger{archive: archive}, Folders: []string{"/work"}}))
		if name == "through a link" {
			must(t, os.Remove(tree.Root+"/work/b"))
		}
		if got, want := list(t, tree.Root), "bin/ bin/sh=real work/ work/answer=42"; got != want || IsOpaque(tree.Root) || list(t, base.Root) != pristine {
			t.Errorf("%s: got %s, want %s", name, got, want)
		}
	}
}
