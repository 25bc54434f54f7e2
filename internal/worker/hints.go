package worker

import (
	"path"
	"strings"

	"sbx/capability"
	"sbx/internal/tiers"
)

// startHint says what to check when a program could not be executed.
func (e *Execution) startHint(start *tiers.StartError) string {
	switch {
	case e.Job.Capability.Tier == capability.TierHyperlight:
		return "a worker's guest runs one language: python, or javascript with --hyperlight-guest javascript"
	case start.NotFound() && e.Job.Capability.Tier == capability.TierAzure && !strings.ContainsAny(start.Program, " /"):
		return "a job sees only the disk that the worker's --azure-disk names; check that the program is on that"
	case strings.Contains(start.Program, " "):
		return "no shell reads the command; for shell syntax run it as sh -c '...', or use the key shell in a batch"
	case start.NotFound() && strings.Contains(start.Program, "/") && !path.IsAbs(start.Program):
		if e.checkpoint != nil {
			return "check the path; if the set-up or checkpoint has it, this worker lacks the program that it links to or names after #!"
		}
		if e.Caller != nil && e.Job.Capability.Image != "" {
			return "check the path and the script's #! line; the command starts in the image's working folder, if that names one"
		}
		return "check the path and the script's #! line; a submitted job has only its own files and uploads"
	case start.NotFound() && e.Job.Capability.Image != "":
		return "a job sees only its image; check that the program and its interpreter are on that image's PATH"
	case start.NotFound():
		return "a sandbox sees the system folders and the toolchains on PATH; install the program or its interpreter there"
	}
	return "the file must be an executable program, or a script that starts with #!"
}

// imageHint names what a failed job may have expected from Docker.
func imageHint(c *capability.Capability, stderr string) string {
	switch {
	case c.Image == "":
	case c.Filesystem.Mode == capability.ReadOnly && strings.Contains(stderr, "Read-only file system"):
		return "an image is read-only unless filesystem_config.mode is read_write"
	case c.User == "" && strings.Contains(stderr, "Permission denied"):
		return "a job is nobody unless it or its image names a user; `user: root` may change the image's files"
	}
	return ""
}
