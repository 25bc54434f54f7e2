package layer

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	bed "sbx/internal/testbed"
	"sbx/internal/tiers"
	"sbx/internal/tiers/internal/ids"
)

// archiveOf has an entry for each line: a type, a name, and perhaps a space and a target.
// Should a name get out, it stays in the test's folder: @ is the victim's, and no other way leads far.
func archiveOf(script, outside string) []byte {
	const mostSteps = 2
	var archive bytes.Buffer
	out := tar.NewWriter(&archive)
	if strings.Count(script, "..") > mostSteps {
		return nil
	}
	place := func(name string) string {
		if rest, ok := strings.CutPrefix(name, "@"); ok {
			return outside + "/" + rest
		}
		return strings.TrimLeft(name, "/")
	}
	for line := range strings.SplitSeq(script, "\n") {
		if name, target, _ := strings.Cut(line, " "); name != "" {
			header := &tar.Header{Typeflag: name[0], Name: place(name[1:]), Linkname: place(target), Mode: 0o6777}
			if header.Typeflag == tar.TypeReg {
				header.Size = 1
			}
			if out.WriteHeader(header) == nil && header.Size > 0 {
				_, _ = out.Write([]byte("x"))
			}
		}
	}
	return archive.Bytes()
}

// state changes with anything in a folder but the count of a file's names.
func state(t *testing.T, dir string) string {
	all := list(t, dir)
	must(t, filepath.Walk(dir, func(at string, info fs.FileInfo, err error) error {
		if err == nil {
			all += fmt.Sprint(info.Mode(), info.ModTime(), IsOpaque(at))
		}
		return err
	}))
	return all
}

// FuzzUnpackers gives one archive, cut short by some bytes, to each way of unpacking. None may
// reach outside, pass its room, or take a fault of the archive for one of the worker.
func FuzzUnpackers(f *testing.F) {
	for _, script := range []string{
		"5work\n0work/a\n1work/b work/a\n2work/c a\n6work/d\n0work/.wh.a\n0work/.wh..wh..opq",
		"5work\n2work/l @\n0work/l/victim\n1work/h work/l/victim", "2a ../outside\n5a/victim\n0a/.wh.victim", "5work\n1work/h bin/sh\n0work/h\n0bin/sh",
		"5work\n5work/a\n1work/b work/a\n1work/c work/c", "0a\n0a/.wh..wh..opq", "0" + strings.Repeat("d/", 40) + "f",
	} {
		f.Add(script, uint16(0))
	}
	f.Add("5work\n0work/a", uint16(1))
	f.Fuzz(func(t *testing.T, script string, cut uint16) {
		const room = 32 * tiers.SmallestFile
		base, outside := site(t, ids.One)
		must(t, unpack(t, base, checkpointOf(bed.Tar(t, bed.Dir("bin"), bed.File("bin/sh", "real")))))
		dir, archive := filepath.Dir(outside), archiveOf(script, outside)
		archive = archive[:max(len(archive)-int(cut), 0)]
		must(t, os.WriteFile(dir+"/layer", archive, 0o600))
		before := state(t, outside) + state(t, base.Root)
		for name, run := range map[string]func(*Tree) error{
			"image":      func(tree *Tree) error { return errors.Join(tree.Begin(), tree.ApplyFile(t.Context(), dir+"/layer")) },
			"checkpoint": func(tree *Tree) error { return tree.Unpack(t.Context(), checkpointOf(archive)) },
			"handover": func(tree *Tree) error {
				return tree.Inherit(t.Context(), base.Root, &tiers.Handover{From: forger{archive: archive}, Folders: []string{"/work"}})
			},
		} {
			tree := &Tree{Root: dir + "/" + name, IDs: ids.One, Room: room}
			err := run(tree)
			if err != nil && !errors.Is(err, ErrMalformed) && !errors.Is(err, ErrNoRoom) && !errors.Is(err, tiers.ErrBadCheckpoint) {
				t.Errorf("%s: %v", name, err)
			}
			entries := 0
			must(t, filepath.WalkDir(tree.Root, func(at string, entry fs.DirEntry, _ error) error {
				entries++
				inWork := strings.HasPrefix(at+"/", tree.Root+"/work/")
				if name == "handover" && !inWork && at != tree.Root && at != tree.Root+"/bin" && at != tree.Root+"/bin/sh" {
					t.Errorf("a handover has %s", at)
				}
				if info, err := entry.Info(); name != "image" && err == nil && info.Mode()&fs.ModeSetuid != 0 {
					t.Errorf("%s is %s", at, info.Mode())
				}
				return nil
			}))
			const borrowed = 2
			if entries > room/tiers.SmallestFile+borrowed || err == nil && tree.Size > room {
				t.Errorf("%s has %d entries and %d bytes: %v", name, entries, tree.Size, err)
			}
		}
		victim, err := os.Stat(outside + "/victim")
		must(t, err)
		beside, _ := os.ReadDir(dir)
		if after := state(t, outside) + state(t, base.Root); after != before || len(beside) != 6 || victim.Sys().(*syscall.Stat_t).Nlink != 1 {
			t.Errorf("%s became %s, beside %v", before, after, beside)
		}
	})
}

func TestHeadersAloneCannotUnpackWithoutEnd(t *testing.T) {
	entry := bed.File("f", "")
	entry.PAXRecords = map[string]string{"comment": strings.Repeat("x", 500<<10)}
	whole := bed.Tar(t, entry)
	var header bytes.Buffer
	packer := gzip.NewWriter(&header)
	_, err := packer.Write(whole[:len(whole)-3*512]) // less the file's own header, and the end
	must(t, errors.Join(err, packer.Close()))
	tree, _ := site(t, ids.One)
	file := filepath.Dir(tree.Root) + "/layer"
	must(t, os.WriteFile(file, bytes.Repeat(header.Bytes(), 100), 0o600))
	if err := tree.ApplyFile(t.Context(), file); !errors.Is(err, ErrNoRoom) {
		t.Errorf("got %v", err)
	}
}

// Only the length of its archive bounds a handover.
func TestAHandoverHasNoSparseFile(t *testing.T) {
	entry := bed.File("work/holes", "")
	// The writer leaves out the records of a sparse file, so they go by another name.
	entry.PAXRecords = map[string]string{"GNU.spares.size": "10000000", "GNU.spares.numblocks": "1", "GNU.spares.map": "0,0"}
	archive := bytes.ReplaceAll(bed.Tar(t, bed.Dir("work"), entry), []byte("spares"), []byte("sparse"))
	tree, _ := site(t, ids.One)
	tree.Room = 1 << 60
	err := tree.Inherit(t.Context(), "", &tiers.Handover{From: forger{archive: archive}, Folders: []string{"/work"}})
	if left := list(t, tree.Root); !errors.Is(err, tiers.ErrBadCheckpoint) || left != "work/" {
		t.Errorf("%d bytes left %d: %v", len(archive), len(left), err)
	}
}
