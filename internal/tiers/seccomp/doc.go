// Package seccomp is the default tier: each sandbox gets fresh user, PID, mount,
// network, IPC and UTS namespaces, a root made of allowlisted folders or an image,
// a user without privileges on the host, and a system call filter.
package seccomp
