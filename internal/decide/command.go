package decide

import (
	"path"
	"slices"
	"strings"

	"sbx/capability"
	"sbx/internal/match"
)

var shells = strings.Fields("sh bash dash ash zsh ksh mksh csh tcsh fish rbash cmd powershell pwsh")

// Command decides on running a program, given by its name or its path. A pattern
// without a slash is compared with the last part of the path.
func Command(c *capability.Capability, program string) Verdict {
	name := path.Base(program)
	matches := func(pattern string) bool {
		if strings.Contains(pattern, "/") {
			return match.Glob(pattern, path.Clean(program))
		}
		return match.Glob(pattern, name)
	}
	p := c.Process
	if i := slices.IndexFunc(p.DeniedCommands, matches); i >= 0 {
		return Verdict{Reason: "process_config.denied_commands has " + p.DeniedCommands[i]}
	}
	if !allowed(p.AllowShell) && slices.Contains(shells, name) {
		return Verdict{Reason: name + " is a shell, and process_config.allow_shell is false"}
	}
	if i := slices.IndexFunc(p.AllowedCommands, matches); i >= 0 {
		return Verdict{Allowed: true, Reason: "process_config.allowed_commands has " + p.AllowedCommands[i]}
	} else if len(p.AllowedCommands) > 0 {
		return Verdict{Reason: "nothing in process_config.allowed_commands matches " + name}
	}
	return Verdict{Allowed: true, Reason: "process_config does not deny it"}
}

// allowed reads a switch that is on unless it was turned off.
func allowed(flag *bool) bool { return flag == nil || *flag }

// RestrictsCommands reports whether Command refuses any program.
func RestrictsCommands(c *capability.Capability) bool {
	return !allowed(c.Process.AllowShell) || len(c.Process.AllowedCommands)+len(c.Process.DeniedCommands) > 0
}

// ForbidsSubprocess reports whether a command may start threads only.
func ForbidsSubprocess(c *capability.Capability) bool {
	return !allowed(c.Process.AllowSubprocess)
}
