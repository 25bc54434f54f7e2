// Package capability reads and checks the capability file, which says what a job
// may do. It enforces nothing by itself.
package capability

import (
	"encoding/json"
	"slices"
)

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

// The permissions that a capability file may grant.
const (
	PermReadEnv    = "read_env"
	PermSpawn      = "spawn_subprocess"
	PermListen     = "listen"
	PermExecAsRoot = "exec_as_root"
)

// Unlimited is the highest value of most limits, and what .inf stands for in a file.
const Unlimited = 1e9

// Capability is a capability file with every default filled in. In a field that
// JSON may omit, the zero value stands for the default. Start from Default: the
// zero Capability is not valid.
type Capability struct {
	Tier         Tier         `json:"sandbox_tier"`
	Egress       []EgressRule `json:"network_egress_rules"`
	Filesystem   Filesystem   `json:"filesystem_config"`
	Limits       Limits       `json:"resource_limits"`
	Permissions  []string     `json:"permissions"`
	EnvAllowlist []string     `json:"env_allowlist"` // nil allows every name; empty allows none
	Workdir      string       `json:"workdir,omitempty"`
	DeniedHosts  []string     `json:"denied_hosts,omitempty"`

	Image          string   `json:"image,omitempty"`
	User           string   `json:"user,omitempty"`
	ModelProviders []string `json:"model_providers,omitempty"`
	Process        Process  `json:"process_config,omitzero"`
	CodeScan       string   `json:"code_scan,omitempty"`   // deny, warn or off; empty leaves it to the command
	AuditLevel     string   `json:"audit_level,omitempty"` // empty means info
	ToolAllowlist  []string `json:"tool_allowlist,omitempty"`
	Rules          []Rule   `json:"rules,omitempty"`
	DefaultAction  string   `json:"default_action,omitempty"` // empty means allow
	// Policy is the name of the last policy document that went into it, or empty if none did.
	Policy string `json:"policy,omitempty"`

	remarks []string // warnings about those documents; they do not survive JSON

	// stated maps the dotted keys that were given to their places. Copies of a
	// Capability share it, so it is never changed once it is handed out.
	stated map[string]place
}

// Default returns the capability of an empty file.
func Default() *Capability {
	return &Capability{
		Tier:        TierSeccomp,
		Egress:      []EgressRule{},
		Filesystem:  Filesystem{Mode: ReadOnly, WritablePaths: []string{}},
		Permissions: []string{},
		Limits: Limits{
			MaxMemoryMB: 512, MaxCPUSeconds: 30, MaxCostUSD: 0.10, MaxTokens: 100_000,
			TimeoutSeconds: 60, MaxPIDs: 256, MaxOutputBytes: 256 << 10, MaxDiskMB: 1024, CPUShares: 100,
		},
	}
}

// Permits reports whether c has a permission.
func (c *Capability) Permits(permission string) bool {
	return slices.Contains(c.Permissions, permission)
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
	Mounts        []Mount  `json:"mounts,omitempty"`
	DeniedPaths   []string `json:"denied_paths,omitempty"`
	AllowHidden   *bool    `json:"allow_hidden,omitempty"` // nil means true
}

// Mount grants a host path under another name.
type Mount struct {
	Host     string `json:"host"` // absolute and clean
	Path     string `json:"path"`
	Writable bool   `json:"writable"`
}

// Process is the process_config section.
type Process struct {
	AllowSubprocess *bool    `json:"allow_subprocess,omitempty"` // nil means true
	AllowShell      *bool    `json:"allow_shell,omitempty"`      // nil means true
	AllowedCommands []string `json:"allowed_commands,omitempty"` // globs; empty means any
	DeniedCommands  []string `json:"denied_commands,omitempty"`
}

// Rule is a rule in the language of the Agent Governance Toolkit.
type Rule struct {
	Name      string    `json:"name"`
	Condition Condition `json:"condition"`
	Action    string    `json:"action"`
	Priority  int64     `json:"priority"`
	Message   string    `json:"message"`
	Override  bool      `json:"override,omitempty"`
}

// Condition says when a Rule applies.
type Condition struct {
	Field    string          `json:"field"`
	Operator string          `json:"operator"`
	Value    json.RawMessage `json:"value"`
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
