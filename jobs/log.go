package jobs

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
