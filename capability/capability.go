// Package capability describes what a job may do: the capability file, and the
// pure decisions that follow from it. It enforces nothing by itself.
package capability

// Tier names an isolation back end.
type Tier string

// The tiers that a capability file may name.
const (
	TierSeccomp     Tier = "seccomp"
	TierGVisor      Tier = "gvisor"
	TierFirecracker Tier = "firecracker"
	TierContainer   Tier = "container"
	TierHyperlight  Tier = "hyperlight"
	TierAzure       Tier = "azure"
	TierLandlock    Tier = "landlock"
	TierProcess     Tier = "process"
	TierAuto        Tier = "auto"
)

// Mode says how much of the file system a job may read and write.
type Mode string

// The file system modes.
const (
	ReadOnly  Mode = "read_only"
	ReadWrite Mode = "read_write"
	NoFiles   Mode = "none"
)

// Capability is a capability file with every default filled in.
type Capability struct {
	Tier         Tier         `json:"sandbox_tier"`
	Egress       []EgressRule `json:"network_egress_rules"`
	Filesystem   Filesystem   `json:"filesystem_config"`
	Limits       Limits       `json:"resource_limits"`
	Permissions  []string     `json:"permissions"`
	EnvAllowlist []string     `json:"env_allowlist"` // nil allows every name; empty allows none
	Workdir      string       `json:"workdir,omitempty"`
	DeniedHosts  []string     `json:"denied_hosts,omitempty"`
}

// EgressRule grants TCP connections to the hosts that match Domain.
type EgressRule struct {
	Domain          string `json:"domain"`
	Ports           []int  `json:"ports"` // empty means any port
	RateLimitPerMin int    `json:"rate_limit_per_min"`
}

// Filesystem is the filesystem_config section.
type Filesystem struct {
	Mode          Mode     `json:"mode"`
	WritablePaths []string `json:"writable_paths"`
}

// Limits is the resource_limits section. Sizes in MB are MiB.
type Limits struct {
	MaxMemoryMB     int64   `json:"max_memory_mb"`
	MaxCPUSeconds   float64 `json:"max_cpu_seconds"`
	MaxCostUSD      float64 `json:"max_cost_usd"`
	MaxTokens       int64   `json:"max_tokens"`
	TimeoutSeconds  float64 `json:"timeout_seconds"`
	MaxPIDs         int64   `json:"max_pids"`
	MaxOutputBytes  int64   `json:"max_output_bytes"`
	MaxDiskMB       int64   `json:"max_disk_mb"`
	MaxCPUs         float64 `json:"max_cpus,omitempty"` // zero means no rate cap
	CPUShares       int64   `json:"cpu_shares"`
	ReserveMemoryMB int64   `json:"reserve_memory_mb,omitempty"` // zero means MaxMemoryMB
}
