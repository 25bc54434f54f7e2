package capability

import (
	"fmt"
	"strings"
	"testing"
)

func TestADeniedHostThatCouldMatchNothingIsAnError(t *testing.T) {
	for _, pattern := range []string{"https://example.com", "example.com:443", "example.com/a", ".example.com", "bücher.example", "[a"} {
		if _, err := Parse("cap.yaml", fmt.Appendf(nil, "denied_hosts: [%q]", pattern)); err == nil || !strings.Contains(err.Error(), "would deny nothing") {
			t.Errorf("%s: got %v", pattern, err)
		}
	}
}
