package decide

import (
	"cmp"
	"path"
	"slices"
	"strings"

	"sbx/capability"
	"sbx/internal/match"
	"sbx/internal/visible"
)

// What the tiers make themselves. An end-to-end test keeps these in step with them.
var (
	scratchFolders = strings.Fields("/tmp /var/tmp /dev/shm")
	nameFiles      = strings.Fields("/etc/hosts /etc/hostname /etc/resolv.conf")
	devices        = append(strings.Fields("/dev/tty /dev/ptmx /dev/pts /dev/fd /dev/stdin /dev/stdout /dev/stderr"), visible.Devices...)
)

// Access decides on reading or writing a path in the sandbox of a submitted job,
// and says where sbx run, the machine or the image could change the answer. A
// relative path starts in the workspace, and ~ is HOME. It follows no link.
func Access(c *capability.Capability, name string, write bool) Verdict {
	if c.Tier == capability.TierProcess {
		return Verdict{Allowed: true, Reason: "the process tier keeps a job from no file that the worker's user may use"}
	}
	p, mode := inside(c, name), c.Filesystem.Mode
	if !SeesHost(c.Tier) {
		return accessAway(c, p, write)
	}
	if pattern, denied := DeniesPath(c, p); denied {
		return Verdict{Reason: "filesystem_config.denied_paths has " + pattern}
	}
	if i := slices.IndexFunc(c.Filesystem.Mounts, func(m capability.Mount) bool { return beneath(m.Path, p) }); i >= 0 {
		return accessMount(c, c.Filesystem.Mounts[i], p, write)
	}
	switch {
	case beneathAny(devices, p):
		return Verdict{Allowed: true, Reason: "every sandbox has this device"}
	case write && mode == capability.NoFiles:
		return Verdict{Reason: "nothing is writable in mode none"}
	case c.Tier == capability.TierLandlock && path.IsAbs(name) && isScratch(c, p):
		return Verdict{Reason: "on the landlock tier this is the host's; a job's own folders are $SBX_WORKSPACE, $TMPDIR and $HOME"}
	case isScratch(c, p):
		return Verdict{Allowed: true, Reason: "it is in the sandbox's private scratch space, not the host's" + underRun(c, name, p, write)}
	}
	if grant, ok := writableGrant(c, p); ok && grant != "/" {
		return Verdict{Allowed: true, Reason: "filesystem_config.writable_paths has " + grant + ", which is private to a submitted job and the host's under sbx run"}
	} else if !write {
		return accessReadOnly(c, p)
	} else if ok {
		return Verdict{Allowed: true, Reason: "mode read_write gives a submitted job a private, writable root, which needs an image or a worker that is root; " +
			"on the host, sbx run writes only to the folder that it starts in"}
	}
	if mode == capability.ReadOnly {
		return Verdict{Reason: "in mode read_only, only scratch space and writable mounts can be written"}
	}
	return Verdict{Reason: p + " is not under any writable_paths, scratch space or writable mount"}
}

// accessAway is Access on a tier that has nothing of the host's.
func accessAway(c *capability.Capability, p string, write bool) Verdict {
	switch {
	case c.Tier == capability.TierAzure && (isScratch(c, p) || beneathAny(devices, p)):
		return Verdict{Allowed: true, Reason: "it is in the sandbox's scratch space, or a device that every sandbox has"}
	case c.Tier == capability.TierAzure && write:
		return Verdict{Reason: "on the azure tier only scratch space can be written"}
	case c.Tier == capability.TierAzure:
		return Verdict{Allowed: true, Reason: "it is on the operator's disk image, not the host's, if that has it and lets nobody read it"}
	case !beneathAny([]string{"/input", "/output", "/workspace"}, p):
		return Verdict{Reason: "a snippet on the hyperlight tier sees only its working folder, which is also at /input and /output"}
	case write && c.Filesystem.Mode == capability.NoFiles:
		return Verdict{Reason: "nothing is writable in mode none"}
	case write && beneath("/input", p):
		return Verdict{Reason: "/input shows the working folder read-only; write to /output"}
	}
	return Verdict{Allowed: true, Reason: "it is in the sandbox's private working folder"}
}

func workspace(c *capability.Capability) string { return cmp.Or(c.Workdir, visible.Workspace) }

func home(c *capability.Capability) string {
	if user, _, _ := strings.Cut(c.User, ":"); user == "root" || user == "0" {
		return "/root"
	}
	return visible.Home
}

// inside returns the clean absolute path that a name stands for in a sandbox.
func inside(c *capability.Capability, name string) string {
	switch {
	case path.IsAbs(name):
		return path.Clean(name)
	case beneath("~", name):
		return path.Join(home(c), name[1:])
	}
	return path.Join(workspace(c), name)
}

func isScratch(c *capability.Capability, p string) bool {
	return beneath(workspace(c), p) || beneath(home(c), p) || beneathAny(scratchFolders, p)
}

// writableGrant returns the entry of writable_paths that holds a path, or / if the whole root is writable.
func writableGrant(c *capability.Capability, p string) (string, bool) {
	f := c.Filesystem
	if f.Mode != capability.ReadWrite || beneathAny(visible.KernelFolders, p) {
		return "", false
	}
	if i := slices.IndexFunc(f.WritablePaths, func(grant string) bool { return beneath(inside(c, grant), p) }); i >= 0 {
		return f.WritablePaths[i], true
	}
	return "/", len(f.WritablePaths) == 0
}

// underRun says how a relative path differs for a command that starts in its caller's folder.
func underRun(c *capability.Capability, name, p string, write bool) string {
	if path.IsAbs(name) || beneath("~", name) {
		return ""
	}
	const lead = "; under sbx run a relative path is in the caller's folder, where this is "
	if _, granted := writableGrant(c, p); c.Filesystem.Mode == capability.NoFiles || write && !granted {
		return lead + "denied"
	} else if HidesDotFiles(c) && strings.Contains(p, "/.") {
		return lead + "subject to allow_hidden"
	}
	return lead + "allowed too"
}

func accessMount(c *capability.Capability, m capability.Mount, p string, write bool) Verdict {
	switch {
	case slices.Contains(visible.TooWide, m.Host) || beneath("/proc", m.Host) || beneath("/sys", m.Host):
		return Verdict{Reason: "the mount of " + m.Host + " is refused, as it holds too much of the host"}
	case HidesDotFiles(c) && strings.Contains(strings.TrimPrefix(p, m.Path), "/."):
		return Verdict{Reason: "filesystem_config.allow_hidden is false, which hides dot files in the mount at " + m.Path}
	case write && !m.Writable:
		return Verdict{Reason: "the mount at " + m.Path + " is not writable"}
	}
	return Verdict{Allowed: true, Reason: "filesystem_config.mounts has " + m.Host + " at " + m.Path + ", if the worker has that path and allows it"}
}

// accessReadOnly decides on reading what the capability itself does not grant.
func accessReadOnly(c *capability.Capability, p string) Verdict {
	sealed, networked := c.Filesystem.Mode == capability.NoFiles, len(c.Egress)+len(c.ModelProviders) > 0
	etc, inEtc := strings.CutPrefix(p, "/etc/")
	switch {
	case c.Tier == capability.TierLandlock && (beneath("/proc", p) || beneath("/sys", p)):
		return Verdict{Allowed: beneath("/proc/self", p) || beneathAny(visible.MachineFiles, p), Reason: "the landlock tier shows only a command's own entry in /proc, and a few facts about the machine"}
	case beneath("/proc", p):
		return Verdict{Allowed: true, Reason: "the sandbox has a /proc of its own, with only its processes"}
	case p == "/dev" || p == "/" || p == "/etc":
		return Verdict{Allowed: c.Tier != capability.TierLandlock, Reason: "a sandbox with a root of its own can list this folder, which holds only what it may see"}
	case beneathAny(visible.KernelFolders, p):
		return Verdict{Reason: "a sandbox has only basic devices, and not the host's /sys"}
	case c.Image != "":
		return Verdict{Allowed: true, Reason: "it is the image's, not the host's, if the image has it and lets the job's user read it"}
	case beneathAny(visible.SystemFolders, p):
		return Verdict{Allowed: true, Reason: "the system folders are readable, if the worker has the path"}
	case !sealed && c.Tier == capability.TierLandlock && beneathAny(visible.AccountFiles, p):
		return Verdict{Allowed: true, Reason: "the landlock tier shows the host's accounts"}
	case !sealed && c.Tier != capability.TierLandlock && (beneathAny(visible.AccountFiles, p) || beneathAny(nameFiles, p)):
		return Verdict{Allowed: true, Reason: "the sandbox has one of its own, not the host's"}
	case inEtc && beneathAny(visible.Etc(!sealed, networked), etc):
		return Verdict{Allowed: true, Reason: "it is among the host's settings that programs need, if the worker has it"}
	case sealed:
		return Verdict{Reason: "mode none shows only the job's own files, the system folders and the toolchains on the worker's PATH"}
	}
	return Verdict{Reason: "a sandbox does not see this part of the host, unless it is in a toolchain on the worker's PATH or in the folder that sbx run starts in"}
}

// beneath reports whether a path is a folder or lies in it.
func beneath(dir, p string) bool { return dir == "/" || strings.HasPrefix(p+"/", dir+"/") }

func beneathAny(globs []string, p string) bool {
	return slices.ContainsFunc(globs, func(glob string) bool { return match.Glob(glob, p) || match.Glob(glob+"/*", p) })
}
