// Package seccomp is the default tier: each sandbox gets fresh user, PID, mount,
// network, IPC and UTS namespaces, a root made of allowlisted folders, a user
// without capabilities, and a system call filter.
//
// A root is built once for each distinct layout, in a template: a stub with a
// mount namespace of its own. A sandbox is a fork of a template, and adds only
// the mounts that are private to it.
package seccomp
