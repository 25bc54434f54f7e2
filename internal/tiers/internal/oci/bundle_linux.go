package oci

import (
	"encoding/json"
	"slices"

	"github.com/opencontainers/runtime-spec/specs-go"

	"sbx/internal/tiers/internal/guest"
	"sbx/internal/tiers/internal/jail"
)

const bundleFolder = "/bundle"

// The agent's capabilities hold only in the jail's user namespace. It needs them
// to give the job namespaces and a user of its own, and to see its processes; commands keep none of them
// but what jail.Confinement leaves to root.
var agentCapabilities = []string{
	"CAP_CHOWN", "CAP_DAC_OVERRIDE", "CAP_FOWNER", "CAP_FSETID", "CAP_KILL", "CAP_SETGID", "CAP_SETUID", "CAP_NET_BIND_SERVICE",
	"CAP_SETPCAP", "CAP_SETFCAP", "CAP_SYS_ADMIN", "CAP_SYS_PTRACE",
}

// bundle returns config.json. It is the same for every job with these mounts:
// limits are the jail's, and the rest goes to the agent.
func bundle(agent guest.Binary, writable bool, mounts []jail.Mount, ownKernel bool) string {
	inert := []string{"nosuid", "noexec"}
	capabilities := agentCapabilities
	dev := []string{"nosuid", "noexec", "mode=755", "size=64k", "ro"}
	if ownKernel {
		dev = dev[:len(dev)-1] // the agent sees to that
		capabilities = append(slices.Clip(capabilities), "CAP_NET_ADMIN")
	}
	// The jail has sealed the root. crun would undo that unless told, and runsc fails if told.
	readOnly := !writable && !ownKernel
	spec := specs.Spec{
		Version: "1.0.2", Hostname: jail.Hostname, Root: &specs.Root{Path: jail.InnerRoot, Readonly: readOnly},
		Process: &specs.Process{
			Args: agent.Args, Env: append([]string{"HOME=/"}, agent.Env...), Cwd: "/", NoNewPrivileges: true,
			Capabilities: &specs.LinuxCapabilities{Bounding: capabilities, Effective: capabilities, Permitted: capabilities},
		},
		Mounts: []specs.Mount{
			{Destination: "/proc", Type: "proc", Source: "proc", Options: append(inert, "nodev")},
			{Destination: "/dev", Type: "tmpfs", Source: "tmpfs", Options: dev},
			{Destination: guest.Folder, Type: "bind", Source: agentFolder, Options: []string{"rbind", "nosuid", "nodev", "ro"}},
			{Destination: "/dev/pts", Type: "devpts", Source: "devpts", Options: append(inert, "newinstance", "ptmxmode=0666", "mode=0620", "max=32")},
		},
		// The jail's network namespace is the job's own, and has only a loopback.
		Linux: &specs.Linux{Namespaces: []specs.LinuxNamespace{
			{Type: specs.PIDNamespace}, {Type: specs.MountNamespace}, {Type: specs.IPCNamespace}, {Type: specs.UTSNamespace},
		}},
	}
	// On the host's kernel the others come with the root. Another kernel must be
	// told of them, or it would cache what the worker changes, and put /tmp in memory.
	for _, m := range mounts {
		if !ownKernel && m.Path != "/dev/shm" {
			continue
		}
		options := []string{"rbind", "nosuid", "nodev"}
		if !m.Writable {
			options = append(options, "ro")
		}
		spec.Mounts = append(spec.Mounts, specs.Mount{Destination: m.Path, Type: "bind", Source: m.Source, Options: options})
	}
	text, _ := json.Marshal(spec) // plain fields cannot fail
	return string(text)
}
