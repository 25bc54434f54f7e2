package hyperlight

import (
	"os"
	"strings"
	"testing"
	"time"

	"sbx/internal/testbed"
	"sbx/internal/tiers"
	"sbx/internal/tiers/host"
	"sbx/internal/tiers/internal/conformance"
)

func subject(t *testing.T, guest string) conformance.Subject {
	return conformance.Subject{Name: "hyperlight", New: func(h *host.Host) (tiers.Tier, error) {
		return New(t.Context(), h, Config{Python: os.Getenv("SBX_TEST_HYPERLIGHT_PYTHON"), Guest: guest}, testbed.Patience(time.Minute))
	}}
}

func TestConformance(t *testing.T) { conformance.RunSnippets(t, subject(t, "python")) }

func TestTheJavaScriptGuest(t *testing.T) {
	s := conformance.Open(t, subject(t, "javascript"), conformance.Setting{})
	b := s.Create(t, "", nil)
	for code, want := range map[string]conformance.Outcome{
		`console.log("é", {a: 1}); console.error(2)`:                            {Stdout: "é {\"a\":1}\n", Stderr: "2\n"},
		`console.log("😀".repeat(20000))`:                                        {Stdout: strings.Repeat("😀", 20000) + "\n"},
		`throw new Error("why")`:                                                {Exit: tiers.Exit{Code: 1}, Stderr: "Error: why\n"},
		`process.exit(3); console.log("later")`:                                 {Exit: tiers.Exit{Code: 3}},
		`read_file("/etc/passwd")`:                                              {Exit: tiers.Exit{Code: 1}, Stderr: "Error: ENOENT: No such file or directory: /etc/passwd\n"},
		`async function main() { await 1; throw new Error("late") } main()`:     {Exit: tiers.Exit{Code: 1}, Stderr: "Error: late\n"},
		`await (async () => process.stdout.write("a"))(); process.exitCode = 4`: {Exit: tiers.Exit{Code: 4}, Stdout: "a"},
		`try { process.exit(0) } catch { console.log("unheard") }`:              {},
		`const start = performance.now(); setTimeout(() => console.log(performance.now() - start >= 40, new Set([1])), "50")`: {Stdout: "true [1]\n"},
		`await new Promise(() => {})`: {Exit: tiers.Exit{Code: 1}, Stderr: "the snippet awaits a promise that nothing will settle\n"},
		`write_file("/output/f", "é".repeat(40000)); console.log(read_file("/input/f").length)`: {Stdout: "40000\n"},
		`setTimeout(() => console.log("last"), 900); clearTimeout(setTimeout(() => console.log("never"), 1));
			await new Promise((done) => setTimeout(done, 1)); console.log("first")`: {Stdout: "first\nlast\n"},
	} {
		if got := b.Snippet("javascript", code); got != want {
			t.Errorf("%s\ngave %d, %.300q, %q", code, got.Code, got.Stdout, got.Stderr)
		}
	}
	const random = "console.log(Math.random())"
	if one, other := s.Create(t, "", nil).Snippet("javascript", random), s.Create(t, "", nil).Snippet("javascript", random); one == other {
		t.Errorf("two guests drew %+v", one)
	}
}
