package layer

import (
	"archive/tar"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	bed "sbx/internal/testbed"
	"sbx/internal/tiers/internal/ids"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// site returns a tree, and a folder beside it that holds a victim.
func site(t *testing.T, have ids.Map) (tree *Tree, outside string) {
	dir, err := filepath.EvalSymlinks(t.TempDir())
	must(t, err)
	tree, outside = &Tree{Root: dir + "/root", IDs: have, Room: 1 << 20}, dir+"/outside"
	must(t, errors.Join(tree.Begin(), os.Mkdir(outside, 0o755), os.WriteFile(outside+"/victim", []byte("whole"), 0o644)))
	return tree, outside
}

func apply(t *testing.T, tree *Tree, entries ...bed.Entry) error {
	file := filepath.Dir(tree.Root) + "/layer"
	must(t, os.WriteFile(file, bed.Tar(t, entries...), 0o600))
	return tree.ApplyFile(t.Context(), file)
}

// list gives each path, with the content of a file or the target of a link.
func list(t *testing.T, root string) string {
	var all []string
	must(t, fs.WalkDir(os.DirFS(root), ".", func(name string, entry fs.DirEntry, err error) error {
		if target, notLink := os.Readlink(root + "/" + name); notLink == nil {
			all = append(all, name+">"+target)
		} else if err == nil && entry.Type().IsRegular() {
			content, _ := os.ReadFile(root + "/" + name)
			all = append(all, name+"="+string(content))
		} else if name != "." {
			all = append(all, name+"/")
		}
		return err
	}))
	return strings.Join(all, " ")
}

func TestLayersAddUp(t *testing.T) {
	lower := []bed.Entry{bed.File("d/a", "1"), bed.File("d/sub/b", "2"), bed.HardLink("h", "d/a"), bed.Symlink("l", "/d")}
	for want, upper := range map[string][]bed.Entry{
		"d/ d/sub/ d/sub/b=2 h=1 l>/d":             {bed.File("d/.wh.a", "")},
		"h=1 l>/d":                                 {bed.File(".wh.d", "")},
		"d/ d/a=1 d/sub/ d/sub/b=2 h=1":            {bed.File(".wh.l", "")},
		"d/ d/sub/ d/sub/c=3 h=1 l>/d":             {bed.File("d/sub/c", "3"), bed.File("d/.wh..wh..opq", "")},
		"d/ d/a=new d/sub/ d/sub/b=2 h=1 l>/d":     {bed.File("./d/a", "new"), bed.File("d/.wh.a", "")},
		"d=file h=1 l>/d":                          {bed.File("d", "file")},
		"d/ d/a=1 d/n=4 d/sub/ d/sub/b=2 h=1 l>/d": {bed.File("l/n", "4")},
		"d/ d/a=1 d/sub/ d/sub/b=2 h=1 l/":         {bed.Dir("l"), {Header: tar.Header{Name: "sda", Typeflag: tar.TypeBlock}}},
	} {
		tree, _ := site(t, ids.One)
		must(t, errors.Join(apply(t, tree, lower...), apply(t, tree, upper...)))
		if got := list(t, tree.Root); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestOwnersAreKeptAndNoneIsTheHostsRoot(t *testing.T) {
	own, _ := ids.Own()
	for _, have := range []ids.Map{ids.One, own} {
		tree, _ := site(t, have)
		must(t, apply(t, tree, bed.File("sudo", "").With(0o4755, 0), bed.Dir("closed").With(0o500, 1000), bed.File("closed/f", "").With(0, 1000)))
		for name, want := range map[string]Owner{"sudo": {0, 0, 0o4755}, "closed": {1000, 1000, 0o500}, "closed/f": {1000, 1000, 0}} {
			info, err := os.Lstat(tree.Root + "/" + name)
			must(t, err)
			if got := OwnerOf(tree.Root+"/"+name, info); got != want {
				t.Errorf("%s under map %d: got %v, want %v", name, have, got, want)
			}
			if have != ids.One && info.Sys().(*syscall.Stat_t).Uid == 0 {
				t.Errorf("%s is the host's root's", name)
			}
		}
	}
}

func TestWhatIsMalformedOrTooLargeIsRefused(t *testing.T) {
	for _, entries := range [][]bed.Entry{
		{bed.File("d/.wh..", "")}, {bed.File(".wh...", "")}, {bed.File(".", "")}, {bed.HardLink("a", "missing")},
		{bed.Symlink("loop", "loop"), bed.File("loop/f", "")}, {bed.File("f", ""), bed.File("f/g", "")},
	} {
		if tree, _ := site(t, ids.One); !errors.Is(apply(t, tree, entries...), ErrMalformed) {
			t.Errorf("%s was taken", entries[len(entries)-1].Name)
		}
	}
	var many []bed.Entry
	for i := range 300 {
		many = append(many, bed.File(fmt.Sprint(i), ""))
	}
	for _, entries := range [][]bed.Entry{many, {bed.File("large", strings.Repeat("x", 2<<20))}} {
		if tree, _ := site(t, ids.One); !errors.Is(apply(t, tree, entries...), ErrNoRoom) {
			t.Errorf("%d entries fit", len(entries))
		}
	}
}

// Each seed is a few layers made of names and links that aim at the victim.
func TestNoLayerReachesOutside(t *testing.T) {
	have, _ := ids.Own()
	for seed := range uint64(400) {
		tree, outside := site(t, have)
		state := func() string {
			dir, _ := os.Stat(outside)
			victim, err := os.Stat(outside + "/victim")
			must(t, err)
			// Any change to a file, even another name for it, moves its ctime.
			return fmt.Sprint(list(t, outside), dir.Sys().(*syscall.Stat_t).Ctim, victim.Sys().(*syscall.Stat_t).Ctim, victim.Sys().(*syscall.Stat_t).Nlink)
		}
		before, random := state(), rand.New(rand.NewPCG(seed, 0))
		pick := func(from ...string) string { return from[random.IntN(len(from))] }
		name := func() string {
			return pick("", "", "a/", "a/", "b/", "a/b/", "../outside/", outside+"/") + pick("a", "a", "b", "victim", "outside", "..", ".wh.victim", ".wh..wh..opq", ".wh.a")
		}
		for range 6 {
			var entries []bed.Entry
			for range 4 {
				target := pick(outside, outside+"/victim", "../outside", "../../outside", "..", name())
				kinds := []bed.Entry{bed.File(name(), "x"), bed.Dir(name()).With(0o777, 7), bed.Symlink(name(), target), bed.Symlink(pick("a", "b"), target), bed.HardLink(name(), target)}
				entries = append(entries, kinds[random.IntN(len(kinds))])
			}
			if err := apply(t, tree, entries...); err != nil && !errors.Is(err, ErrMalformed) {
				t.Errorf("seed %d: %v", seed, err)
			}
		}
		if beside, _ := os.ReadDir(filepath.Dir(outside)); state() != before || len(beside) != 3 {
			t.Fatalf("seed %d: %s became %s, beside %v", seed, before, state(), beside)
		}
	}
}
