// Package gvisor is the tier in which a job's system calls go to gVisor, a kernel
// that runs as an ordinary process, and not to the host's.
package gvisor
