package capability_test

import (
	"encoding/json"
	"errors"
	"strings"
	"testing"

	"sbx/capability"
	"sbx/internal/describe"
	"sbx/internal/input"
)

// FuzzParse checks that a file is either refused with a hint, or valid again as
// the report that it gives.
func FuzzParse(f *testing.F) {
	f.Add(capability.EveryKey)
	f.Add(capability.EveryPolicyKey)
	f.Add("a: &a {<<: *a}")
	f.Fuzz(func(t *testing.T, text string) {
		c, err := capability.Parse("cap.yaml", []byte(text))
		if err != nil {
			if input.HintOf(err) == "" || strings.Contains(err.Error(), "\n") {
				t.Errorf("want one line and a hint, got %v", err)
			}
			return
		}
		var report struct{ Capability json.RawMessage }
		out, err := describe.Report(c)
		if err := errors.Join(err, json.Unmarshal(out, &report)); err != nil {
			t.Fatal(err)
		}
		if _, err := capability.Parse("report.json", report.Capability); err != nil {
			t.Error(err)
		}
	})
}
