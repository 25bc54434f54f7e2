package e2e

import (
	"regexp"
	"strconv"
	"testing"
)

// Each command, and each sandbox's agent, waits for every package's initialisers. internal/lazy puts such work off.
func TestOurPackagesDoLittleAsTheProgramStarts(t *testing.T) {
	w := sandboxed(t)
	w.env = append(w.env, "GODEBUG=inittrace=1")
	inits := regexp.MustCompile(`(?m)^init (sbx/\S+) .* (\d+) bytes`).FindAllStringSubmatch(w.sbx("--version").stderr, -1)
	if len(inits) == 0 {
		t.Fatal("the runtime traced no initialiser")
	}
	for _, init := range inits {
		if bytes, _ := strconv.Atoi(init[2]); bytes > 10_000 {
			t.Errorf("%s allocates %d bytes", init[1], bytes)
		}
	}
}
