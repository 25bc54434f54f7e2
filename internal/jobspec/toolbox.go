package jobspec

import (
	"slices"

	"sbx/internal/input"
	"sbx/internal/lazy"
	"sbx/jobs"
)

var toolboxID = lazy.Regexp(`^[0-9a-f]{32}$`)

// ValidateToolbox returns the first fault in a toolbox. A nil one has none.
func ValidateToolbox(b *jobs.Toolbox) error {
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

// FindTool returns a tool by its name. A nil toolbox has none.
func FindTool(b *jobs.Toolbox, name string) (jobs.Tool, bool) {
	if b != nil {
		if i := slices.IndexFunc(b.Tools, func(t jobs.Tool) bool { return t.Name == name }); i >= 0 {
			return b.Tools[i], true
		}
	}
	return jobs.Tool{}, false
}
