package conformance

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"sbx/capability"
)

const manualPage = "docs/tiers.md"

// claims are one tier's column of the manual's table, by row.
type claims map[string]string

func (c claims) has(row string) bool {
	return c[row] == "yes" || c[row] == "as root" && os.Geteuid() == 0
}

func readClaims(t *testing.T, tier capability.Tier) claims {
	t.Helper()
	dir, err := os.Getwd()
	must(t, err)
	page, err := os.ReadFile(filepath.Join(dir, manualPage))
	for err != nil && dir != filepath.Dir(dir) {
		dir = filepath.Dir(dir)
		page, err = os.ReadFile(filepath.Join(dir, manualPage))
	}
	must(t, err)
	_, section, _ := strings.Cut(string(page), "## What each tier supports\n")
	section, _, _ = strings.Cut(section, "\n## ")

	found, column := claims{}, -1
	for line := range strings.Lines(section) {
		cells := strings.Split(strings.TrimSuffix(strings.TrimSpace(line), " |"), " | ")
		switch row := strings.TrimSpace(strings.TrimPrefix(cells[0], "|")); {
		case !strings.HasPrefix(line, "|"), row == "---":
		case row == "":
			column = slices.Index(cells, "`"+string(tier)+"`")
		case column < 0 || column >= len(cells) || !slices.Contains([]string{"yes", "no", "as root"}, cells[column]):
			t.Fatalf("%s does not say yes, no or as root for %s in: %s", manualPage, tier, line)
		case !slices.ContainsFunc(features, func(f feature) bool { return f.row == row }):
			t.Fatalf("%s has the row %q, which nothing checks", manualPage, row)
		default:
			found[row] = cells[column]
		}
	}
	if len(found) != len(features) {
		t.Fatalf("%s has %d rows for %s, and the suite %d", manualPage, len(found), tier, len(features))
	}
	return found
}
