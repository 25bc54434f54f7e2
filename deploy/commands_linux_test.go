package deploy

import (
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

var (
	// invocation matches the arguments of sbx, as in a shell or a unit.
	invocation = regexp.MustCompile(`(?:^|[\s(/])sbx +([a-z]+(?: [^|&;<>)#]*|$))`)
	// listSyntax turns a YAML or JSON list into plain words.
	listSyntax = strings.NewReplacer("[", " ", "]", " ", ", ", " ", `"`, "")
	variable   = regexp.MustCompile(`\bSBX_[A-Z_]+`)
	usage      = regexp.MustCompile(`(?m)^Usage:\n  sbx((?: [a-z]+)*)`)
)

// commandsIn finds the command lines in a file. In Markdown it reads code blocks,
// and in NAME.env.example the FLAGS of sbx NAME.
func commandsIn(name, text string) (commands [][]string) {
	prose := filepath.Ext(name) == ".md"
	for line := range strings.Lines(strings.ReplaceAll(text, "\\\n", "")) {
		line = strings.TrimSpace(line)
		if strings.HasPrefix(line, "```") {
			prose = !prose
		}
		if flags, ok := strings.CutPrefix(strings.TrimPrefix(line, "#"), "FLAGS="); ok {
			line = "sbx " + strings.TrimSuffix(name, ".env.example") + " " + flags
		}
		if prose || strings.HasPrefix(line, "#") {
			continue
		}
		for _, match := range invocation.FindAllStringSubmatch(listSyntax.Replace(line), -1) {
			commands = append(commands, strings.Fields(match[1]))
		}
	}
	return commands
}

// accepts has the binary parse a command line and then print help in place of running it.
func accepts(sbx string, args []string) error {
	if end := slices.Index(args, "--"); end >= 0 {
		args = args[:end]
	}
	output, err := exec.Command(sbx, slices.Concat(args, []string{"--help"})...).CombinedOutput()
	if err != nil {
		return fmt.Errorf("sbx %s: %w: %s", strings.Join(args, " "), err, output)
	}
	// For a command that does not exist, the help is that of its group.
	if match := usage.FindSubmatch(output); match == nil || strings.Contains(string(output), "sbx"+string(match[1])+" [command]") {
		return fmt.Errorf("sbx %s: unknown command", strings.Join(args, " "))
	}
	return nil
}

func TestCommandLines(t *testing.T) {
	sbx := build(t, "../cmd/sbx")
	help, err := exec.Command(sbx, "worker", "--help").Output()
	if err != nil {
		t.Fatal(err)
	}
	// The last is read by NATS.
	known := append(variable.FindAllString(string(help), -1), "SBX_NATS_STORE")

	check(t, func(path string) error {
		text := read(t, path)
		commands := commandsIn(filepath.Base(path), text)
		var errs []error
		if len(commands) == 0 && filepath.Base(path) != "sbx-nats.service" {
			errs = append(errs, errors.New("no command line was found"))
		}
		for _, args := range commands {
			errs = append(errs, accepts(sbx, args))
		}
		for _, name := range variable.FindAllString(text, -1) {
			if !slices.Contains(known, name) {
				errs = append(errs, fmt.Errorf("sbx reads no variable %s", name))
			}
		}
		return errors.Join(errs...)
	}, "README.md systemd/*.service systemd/*.conf systemd/*.env.example docker/* kubernetes/*",
		fault{"README.md", "token user", "token users", "unknown command"},
		fault{"systemd/sbx-serve.service", "--listen", "--bind", "--bind"},
		fault{"systemd/sbx-worker.service", "SBX_DATA_DIR", "SBX_DATADIR", "SBX_DATADIR"},
		fault{"systemd/sbx-worker.service", "bin/sbx ", "bin/sbz ", "no command line"},
		fault{"systemd/worker.env.example", "--label", "--tag", "--tag"},
		fault{"docker/Dockerfile", `"serve"`, `"server"`, "sbx server"},
		fault{"docker/compose.yaml", "--advertise, localhost", "--announce, localhost", "--announce"},
		fault{"docker/compose.yaml", "--slots 2", "--slots two", "two"},
		fault{"kubernetes/worker.yaml", "--slots", "--listen", "--listen"})
}
