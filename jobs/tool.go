package jobs

import (
	"encoding/json"
	"slices"

	"sbx/internal/input"
	"sbx/internal/lazy"
)

// MaxToolBytes bounds the arguments of a tool call, and its result.
const MaxToolBytes = 512 << 10

// Tool is what a sandbox learns of one that it may call.
type Tool struct {
	Name        string `json:"name"`
	Description string `json:"description,omitempty"`
}

// Toolbox names the functions that a client program serves to its own jobs and sandboxes.
type Toolbox struct {
	// ID is 32 hexadecimal digits, which the program draws at random. Whoever knows it gets the calls.
	ID    string `json:"id"`
	Tools []Tool `json:"tools"`
}

var toolboxID = lazy.Regexp(`^[0-9a-f]{32}$`)

// Validate returns the first fault in a toolbox. A nil one has none.
func (b *Toolbox) Validate() error {
	if b == nil {
		return nil
	}
	if !toolboxID().MatchString(b.ID) {
		return fault("toolbox", "draw 32 hexadecimal digits at random", "%s is not an id", input.Quote(b.ID))
	}
	for _, tool := range b.Tools {
		if err := CheckName("toolbox", tool.Name); err != nil {
			return err
		}
	}
	return nil
}

// Find returns a tool by its name. A nil toolbox has none.
func (b *Toolbox) Find(name string) (Tool, bool) {
	if b != nil {
		if i := slices.IndexFunc(b.Tools, func(t Tool) bool { return t.Name == name }); i >= 0 {
			return b.Tools[i], true
		}
	}
	return Tool{}, false
}

// Less returns needs without the tools that the toolbox has.
func (b *Toolbox) Less(n Needs) Needs {
	n.Tools = slices.DeleteFunc(slices.Clone(n.Tools), func(name string) bool {
		_, has := b.Find(name)
		return has
	})
	return n
}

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
