package input

import "fmt"

// Bounds on a capability, a policy, a providers file or a tools file. Their
// entries are compiled or compared one by one, and a capability goes with every job.
const (
	maxSettingsBytes  = 1 << 20
	maxSettingsValues = 100_000
)

// CheckSettingsSize fails if v, with its aliases expanded, is too large for settings.
func (v *Value) CheckSettingsSize() error {
	if values, bytes := v.Size(); values <= maxSettingsValues && bytes <= maxSettingsBytes {
		return nil
	}
	return &Error{
		File: v.File, Line: v.Line, Hint: "shorten the lists; one glob or pattern can stand for many names",
		Msg: fmt.Sprintf("the settings are over the limit of %d MiB or %d values", maxSettingsBytes>>20, maxSettingsValues),
	}
}

// Size returns the number of values in v, and the TextSize of its keys and scalars.
func (v *Value) Size() (values, bytes int) {
	values, bytes = 1, TextSize(v.Text)
	for _, item := range v.Items {
		n, size := item.Size()
		values, bytes = values+n, bytes+size
		if v.Kind == Map {
			bytes += TextSize(item.Key)
		}
	}
	return values, bytes
}

// TextSize returns the least that a text takes in JSON, where most control
// characters take six bytes. A limit can so be applied before the JSON is built.
func TextSize(text string) int {
	size := len(text)
	for i := range len(text) {
		if b := text[i]; b < ' ' && (b < '\b' || b > '\r') {
			size += len(`\u0000`) - 1
		}
	}
	return size
}
