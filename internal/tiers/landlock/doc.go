// Package landlock is the tier for hosts that block user namespaces. A job runs
// as the worker's user, with no capabilities, in the host's namespaces. Landlock
// confines its files, a seccomp filter leaves it no sockets but pairs, and a
// supervisor in the worker decides the calls that neither can.
package landlock
