package capability

import (
	"fmt"
	"strings"
	"testing"

	"sbx/internal/input"
)

func TestAGlobThatCouldMatchNothingIsAnError(t *testing.T) {
	for section, c := range map[string]struct{ dead, alive []string }{
		"filesystem_config: {denied_paths: [%q]}": {
			[]string{"~/.ssh", "$HOME/.ssh", "[z-a]", "/a/../b", "../a", "/a//b", ".", "./", "/", `a\*`, "*.{pem,key}"},
			[]string{".ssh", "./secrets/", "/a b/*", "*~", "**/.env", "..a"},
		},
		"process_config: {denied_commands: [%q]}":  {[]string{"rm -rf", "~/bin/a", "[z-a]", "/bin/"}, []string{"mkfs*", "/usr/bin/*", "[", "g++"}},
		"process_config: {allowed_commands: [%q]}": {[]string{"git *", "./run.sh", strings.Repeat("a", 4097)}, []string{"python3.1?", strings.Repeat("a", 4096)}},
	} {
		for _, pattern := range c.dead {
			_, err := Parse("cap.yaml", fmt.Appendf(nil, section, pattern))
			if err == nil || !strings.Contains(err.Error(), "would match nothing") || !strings.Contains(err.Error(), "line 1") || input.HintOf(err) == "" {
				t.Errorf("%s: got %v", pattern, err)
			}
		}
		for _, pattern := range c.alive {
			parse(t, fmt.Sprintf(section, pattern))
		}
	}
}
