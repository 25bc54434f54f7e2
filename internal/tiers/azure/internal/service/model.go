package service

import "encoding/json"

// Request describes a sandbox to make.
type Request struct {
	Source struct {
		Disk struct {
			Name   string `json:"name"`
			Public bool   `json:"isPublic"`
		} `json:"diskImage"`
	} `json:"sourcesRef"`
	Resources Resources `json:"resources"`
	Lifecycle struct {
		Suspend AutoSuspend `json:"autoSuspendPolicy"`
		Delete  AutoDelete  `json:"autoDeletePolicy"`
	} `json:"lifecycle"`
	Labels map[string]string `json:"labels"`
	Egress Policy            `json:"egressPolicy"`
}

// Resources are quantities such as "500m" and "1024Mi".
type Resources struct {
	CPU    string `json:"cpu"`
	Memory string `json:"memory"`
}

// AutoSuspend stops a sandbox that has been idle.
type AutoSuspend struct {
	Enabled bool   `json:"enabled"`
	Seconds int    `json:"interval"`
	Mode    string `json:"mode"`
}

// AutoDelete deletes one that has stopped.
type AutoDelete struct {
	Enabled bool `json:"enabled"`
	Seconds int  `json:"deleteIntervalInSeconds"`
}

// The actions of a Policy.
const (
	Allow = "Allow"
	Deny  = "Deny"
)

// Policy says which hosts a sandbox can reach.
type Policy struct {
	Default    string     `json:"defaultAction"`
	Inspection string     `json:"trafficInspection"`
	Hosts      []HostRule `json:"hostRules,omitempty"`
	// Rules are of a richer kind, which sbx never sends.
	Rules []json.RawMessage `json:"rules,omitempty"`
}

// HostRule is a rule of a Policy.
type HostRule struct {
	Pattern string `json:"pattern"`
	Action  string `json:"action"`
}

// Sandbox is what the service says of one.
type Sandbox struct {
	ID     string            `json:"id"`
	State  string            `json:"state"`
	Labels map[string]string `json:"labels"`
	Egress Policy            `json:"egressPolicy"`
}

// Outcome is how a shell command ended.
type Outcome struct {
	ExitCode int    `json:"exitCode"`
	Stdout   string `json:"stdout"`
	Stderr   string `json:"stderr"`
}

// Decisions are those of the egress proxy on a sandbox's requests.
type Decisions struct{ Allowed, Denied []Decision }

// Decision is about one request.
type Decision struct{ Timestamp, Host, Method, Path, Scheme string }
