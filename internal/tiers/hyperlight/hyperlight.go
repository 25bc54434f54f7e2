// Package hyperlight is the tier that runs snippets in a Hyperlight micro-VM.
//
// The makers' Python package holds the machine, in a bridge process. That is the one
// command of a jail like the seccomp tier's, which also has /dev/kvm. So files,
// checkpoints, the gateway and the host's limits are that tier's, and code that
// broke out of the machine would still be in it.
package hyperlight

// Config is the operator's say on the tier.
type Config struct {
	// Python is the interpreter that has the hyperlight-sandbox package, by name or
	// path. Empty means python3.
	Python string
	// Guest is the language that the machine runs: python, the default, or javascript.
	Guest string
	// Module is the guest: a Python package that holds one, or the path of its file.
	// Empty means the makers' own for the language.
	Module string
}

// Remedy says what would make the tier work on this machine.
func Remedy() string {
	return "it needs hardware virtualization (a nested one may not do) and what the seccomp tier needs"
}
