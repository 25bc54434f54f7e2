// Package jail builds what a sandbox on the host's kernel lives in: fresh user,
// PID, mount, network, IPC and UTS namespaces, and a root made of allowlisted
// folders or an image.
//
// A root is built once for each distinct layout, in a template: a stub with a
// mount namespace of its own. A jail is a fork of a template, and adds only the
// mounts that are private to it.
package jail

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"sync"

	"golang.org/x/sys/unix"

	"sbx/capability"
	"sbx/internal/decide"
	"sbx/internal/tiers"
	"sbx/internal/tiers/host"
	"sbx/internal/tiers/internal/ids"
	"sbx/internal/tiers/internal/launch"
	"sbx/internal/tiers/internal/layer"
	"sbx/internal/tiers/internal/native"
)

// mostTemplates is how many templates are kept once no sandbox uses them.
const mostTemplates = 8

// A Builder makes jails. It is safe for concurrent use.
type Builder struct {
	// Extra may be set before the first Build.
	Extra Extra

	host     *host.Host
	id       *identity
	runtime  *Runtime
	findings findings

	mu        sync.Mutex
	templates map[string]*template
}

// NewBuilder returns a builder of jails for jobs or, unless it is nil, for a runtime.
func NewBuilder(h *host.Host, runtime *Runtime) (*Builder, error) {
	have, err := ids.Own()
	id := &identity{Map: have, shifted: map[[2]string]*os.File{}}
	return &Builder{host: h, id: id, runtime: runtime, templates: map[string]*template{}}, err
}

// Build returns a jail, less its Confine, and what its job's commands must give
// up. The caller passes the config on, or calls Abandon.
func (b *Builder) Build(ctx context.Context, spec tiers.Spec) (native.Config, Confinement, error) {
	saved, err := b.startFiles(ctx, spec)
	if err != nil {
		return native.Config{}, Confinement{}, err
	}
	template, err := b.acquire(spec, saved)
	if err != nil {
		saved.release()
		return native.Config{}, Confinement{}, err
	}
	job := b.confinement(spec, template.layout)
	config := native.Config{
		Host: b.host, Limits: spec.Capability.Limits, Info: template.info, Dir: template.start,
		CapsTasks: job.CapsTasks(), Sacrificed: true, Release: func() { b.release(template); saved.release() },
	}
	if config.Scratch, err = b.host.NewScratch(b.id.owner(job.UID, job.GID)); err == nil {
		config.Scratch.Mounted, config.Scratch.Covered, config.Scratch.Check = template.inWorkspace, template.covered, template.checkWrite
		limit := spec.Capability.Limits.MaxDiskMB << 20
		config.Save = func(ctx context.Context, archive io.Writer) error {
			return template.save(ctx, config.Scratch, limit+saved.size, []string{"/"}, archive)
		}
		config.Leave = func(ctx context.Context, folders []string, archive io.Writer) error {
			return template.save(ctx, config.Scratch, layer.LeaveRoom(limit)+saved.size, folders, archive)
		}
		err = template.fillScratch(b.id, config.Scratch)
	}
	if err == nil {
		config.Init, config.Loopback, err = template.startInit(b.id, config.Scratch, job)
	}
	if errors.Is(err, launch.ErrGone) {
		b.forget(template)
	}
	if err != nil {
		return native.Config{}, job, config.Abandon(err)
	}
	return config, job, nil
}

func (b *Builder) confinement(spec tiers.Spec, l *layout) Confinement {
	job := Confinement{User: l.user, OneID: b.id.Map == ids.One, IDs: b.id.Map}
	job.AnyUser = spec.Lasting && !job.OneID && spec.Capability.Permits(capability.PermExecAsRoot)
	job.Filter.SoleRoot = job.OneID && job.UID == 0
	job.Filter.NoProcesses = decide.ForbidsSubprocess(spec.Capability)
	job.Covered = len(l.lids) > 0 || l.has(blank) && l.has(writable)
	if b.host.Cgroups == nil {
		job.MaxTasks, job.Filter.Polled = spec.Capability.Limits.MaxPIDs, true
	}
	// Through an idmapped mount, a program would be root's. An ordinary user's
	// shared folders often are set-group-ID, and must stay so.
	if l.has(writable) {
		if job.Filter.SetID = unix.S_ISUID; !job.OneID {
			job.Filter.SetID |= unix.S_ISGID
		}
	}
	return job
}

// templateKey has all of a spec that a layout depends on. It is empty if the template
// is not to be kept: that of a local command or a grader, or with mounts, holds the
// host's state of the moment and what one spec was allowed.
func templateKey(spec tiers.Spec, saved checkpoint) string {
	c := spec.Capability
	files, process := c.Filesystem, c.Process
	if spec.Caller != nil || spec.Handover != nil || len(files.Mounts) > 0 {
		return ""
	}
	key := fmt.Sprintf("%q %q %q %q %q %t %q", files.Mode, files.WritablePaths, files.DeniedPaths, c.Workdir, c.User, spec.Networked(), saved.root)
	key += fmt.Sprintf(" %q %q %t", process.AllowedCommands, process.DeniedCommands, process.AllowShell == nil || *process.AllowShell)
	if spec.Image != nil {
		key += fmt.Sprintf(" %q %q", spec.Image.Root, spec.Image.Digest)
	}
	for _, name := range slices.Sorted(maps.Keys(spec.Provided)) {
		key += fmt.Sprintf(" %q %x", name, sha256.Sum256([]byte(spec.Provided[name])))
	}
	return key
}

// acquire returns the template for a spec, and builds it if need be. Release it.
func (b *Builder) acquire(spec tiers.Spec, saved checkpoint) (*template, error) {
	key := templateKey(spec, saved)
	b.mu.Lock()
	defer b.mu.Unlock()
	var l *layout
	var err error
	if b.templates[key] == nil { // a walk for denied paths must not hold up other jobs
		b.mu.Unlock()
		l, err = b.newLayout(spec, saved)
		if b.mu.Lock(); err != nil {
			return nil, err
		}
	}
	template := b.templates[key]
	if template == nil {
		if template, err = newTemplate(b.host, b.id, l); err != nil {
			return nil, err
		}
		if template.key = key; key != "" {
			b.templates[key] = template
		}
	}
	template.users++
	return template, nil
}

// release closes a template that is neither used nor worth keeping.
func (b *Builder) release(template *template) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if template.users--; template.users > 0 {
		return
	}
	if b.templates[template.key] == template && len(b.templates) > mostTemplates {
		delete(b.templates, template.key)
	}
	if b.templates[template.key] != template {
		_ = template.close() // closing the host removes what this could not
	}
}

// forget keeps later sandboxes from a template whose stub has died.
func (b *Builder) forget(template *template) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.templates[template.key] == template {
		delete(b.templates, template.key)
	}
}

// Close releases the templates. Their jails must be gone.
func (b *Builder) Close() error {
	b.mu.Lock()
	defer b.mu.Unlock()
	var errs []error
	for _, template := range b.templates {
		errs = append(errs, template.close())
	}
	clear(b.templates)
	b.id.close()
	return errors.Join(errs...)
}
