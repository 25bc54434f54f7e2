package firecracker

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"

	"github.com/gofrs/flock"

	"golang.org/x/sys/unix"

	"sbx/internal/tiers"
	"sbx/internal/tiers/host"
	"sbx/internal/tiers/internal/hostview"
	"sbx/internal/tiers/internal/scratch"
	"sbx/internal/visible"
)

// In the data directory, folderName holds a folder for what was prepared, and a
// link to that. The folder has the kernel, its modules and the root disk.
const (
	folderName  = "firecracker"
	currentLink = "current"
	aboutFile   = "about.json"
	bootedFile  = "booted"
	modulesName = "modules"
)

// prepared is what Prepare has left.
type prepared struct {
	dir string
	// Root describes the root disk.
	Root tiers.Image
}

func loadPrepared(h *host.Host) (*prepared, error) {
	dir, err := filepath.EvalSymlinks(filepath.Join(h.DataDir, folderName, currentLink))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, &tiers.Refusal{Reason: "it has not been prepared in this data directory", Hint: "sbx prepare firecracker"}
	} else if err != nil {
		return nil, err
	}
	p := &prepared{dir: dir}
	about, err := os.ReadFile(filepath.Join(dir, aboutFile))
	return p, cmp.Or(err, json.Unmarshal(about, p))
}

// Booted reports whether a guest came up the last time that one was booted here.
func Booted(h *host.Host) bool {
	_, err := os.Stat(filepath.Join(h.DataDir, folderName, currentLink, bootedFile))
	return err == nil
}

// Prepare stores a guest kernel, and the root of jobs that name no image. It
// replaces what an earlier call stored, also for workers that are running.
func Prepare(ctx context.Context, h *host.Host, o Options) (err error) {
	if h.Find("firecracker") == "" {
		return errNoProgram
	}
	folder := filepath.Join(h.DataDir, folderName)
	if err := os.MkdirAll(folder, 0o700); err != nil {
		return err
	}
	lock := flock.New(filepath.Join(folder, "lock"))
	if free, err := lock.TryLock(); !free {
		return cmp.Or(err, errors.New("another sbx prepare is at work in this data directory"))
	}
	defer lock.Close()
	defer func() { err = errors.Join(err, removeOthers(folder)) }()

	name := rand.Text()[:10]
	p := prepared{dir: filepath.Join(folder, name)}
	if err := cmp.Or(os.MkdirAll(filepath.Join(p.dir, modulesName), 0o700), p.storeKernel(o)); err != nil {
		return err
	}
	if err := p.storeRoot(ctx, h, o); err != nil {
		return fmt.Errorf("make the root disk: %w", err)
	}
	about, _ := json.Marshal(p) // plain fields cannot fail
	link := filepath.Join(p.dir, currentLink)
	if err := cmp.Or(os.WriteFile(filepath.Join(p.dir, aboutFile), about, 0o600), os.Symlink(name, link), syncDisk(p.dir)); err != nil {
		return err
	}
	return os.Rename(link, filepath.Join(folder, currentLink))
}

func syncDisk(dir string) error {
	f, err := os.Open(dir)
	if err != nil {
		return err
	}
	defer f.Close()
	return unix.Syncfs(int(f.Fd()))
}

// removeOthers removes the folders that the link does not lead to.
func removeOthers(folder string) error {
	current, _ := os.Readlink(filepath.Join(folder, currentLink))
	entries, err := os.ReadDir(folder)
	for _, entry := range entries {
		if entry.IsDir() && entry.Name() != current {
			err = errors.Join(err, scratch.RemoveAll(filepath.Join(folder, entry.Name())))
		}
	}
	return err
}

func (p *prepared) storeKernel(o Options) (err error) {
	if o.Kernel == "" {
		if o.Kernel, err = findKernel(); err != nil {
			return err
		}
	}
	kernel, version, err := readKernel(o.Kernel)
	if err != nil {
		return err
	}
	var modules [][]byte
	if dir := cmp.Or(o.Modules, findModules(o.Kernel, version)); dir != "" {
		if modules, err = readModules(dir); err != nil {
			return fmt.Errorf("read the kernel's modules: %w", err)
		}
	}
	o.Step(fmt.Sprintf("kernel: Linux %s from %s, with %d modules", version, o.Kernel, len(modules)))
	for i, module := range modules {
		err = errors.Join(err, os.WriteFile(filepath.Join(p.dir, modulesName, fmt.Sprintf("%03d.ko", i)), module, 0o600))
	}
	at := filepath.Join(p.dir, kernelFile)
	return errors.Join(err, os.WriteFile(at, kernel, 0o644), os.Chmod(at, 0o644))
}

func (p *prepared) storeRoot(ctx context.Context, h *host.Host, o Options) error {
	fill := func(disk *packer) error { return addSystem(disk, h.View) }
	if p.Root = (tiers.Image{Env: []string{"PATH=" + h.View.Path}, Unowned: true}); o.Image != nil {
		p.Root, fill = *o.Image, func(disk *packer) error { return disk.addImage(o.Image.Root) }
		o.Step("root: copying the image " + o.Image.Digest)
	} else {
		o.Step("root: copying the system folders, and the toolchains on PATH")
	}
	size, err := writeDisk(ctx, filepath.Join(p.dir, rootDisk), largestDisk/4, h.View.Hidden, fill)
	if err == nil {
		o.Step(fmt.Sprintf("root: %d MB in %s", size>>20, filepath.Dir(p.dir)))
	}
	return err
}

// addSystem adds what the other tiers show of the host.
func addSystem(disk *packer, view *hostview.View) error {
	for _, system := range append(hostview.Etc(true, true), visible.SystemFolders...) {
		dir, err := filepath.EvalSymlinks(path.Dir(system))
		if err != nil {
			continue
		}
		if err := disk.addHost(path.Join(dir, path.Base(system)), path.Join(treeFolder, system), false); err != nil {
			return err
		}
	}
	for _, share := range view.Toolchains {
		if err := disk.addHost(share.Source, path.Join(treeFolder, share.Path), share.Private()); err != nil {
			return err
		}
	}
	return nil
}
