// Package wire holds the messages and bounds that clients, schedulers and workers
// share, and that users of the library never see.
package wire

import "encoding/json"

// MaxJobBytes bounds one job as a line of JSON. Larger inputs travel as uploads.
const MaxJobBytes = 64 << 20

// Stream names one of a job's output streams.
type Stream string

// The streams.
const (
	Stdout Stream = "stdout"
	Stderr Stream = "stderr"
)

// LogChunk is a piece of one attempt's output, byte for byte.
type LogChunk struct {
	Stream Stream `json:"stream"`
	Offset int64  `json:"offset"` // of Data within the stream
	Data   []byte `json:"data"`
}

// UsageSubject returns the NATS subject on which a job's usage is reported.
func UsageSubject(jobID string) string { return "usage." + jobID }

// MaxToolBytes bounds the arguments of a tool call, and its result.
const MaxToolBytes = 512 << 10

// ToolCall is one call of a toolbox's function.
type ToolCall struct {
	ID        string          `json:"id,omitempty"` // which the answer names
	Tool      string          `json:"tool"`
	Sandbox   string          `json:"sandbox_id"` // or the job_id
	Arguments json.RawMessage `json:"arguments"`
}

// ToolAnswer has a result, or else an error.
type ToolAnswer struct {
	Result json.RawMessage `json:"result,omitempty"`
	Error  string          `json:"error,omitempty"`
}
