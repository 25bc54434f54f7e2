package jobs

import (
	"sbx/capability"
)

// Setup is a step that runs once for all jobs of a batch that have the same.
// They start from the files that it leaves. Its fields are as in Job.
type Setup struct {
	Command    []string               `json:"command,omitempty"`
	Shell      string                 `json:"shell,omitempty"`
	Env        map[string]string      `json:"env,omitempty"`
	Files      map[string]string      `json:"files,omitempty"`
	Uploads    []Upload               `json:"uploads,omitempty"`
	Capability *capability.Capability `json:"capability"`
}
