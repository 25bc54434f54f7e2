package input

import (
	"math"
	"strings"
)

// Fold returns the form in which two names are compared when letter case,
// surrounding space and the choice of "_", "-" or " " do not matter.
func Fold(name string) string {
	return separators.Replace(strings.ToLower(strings.TrimSpace(name)))
}

var separators = strings.NewReplacer("-", "_", " ", "_", "\u00a0", "_")

// Nearest returns the known name that word most likely stands for: the first
// of those with the fewest edits for their length, where containing the other
// counts in a name's favour. It returns "" only if known is empty.
func Nearest(word string, known []string) string {
	const longest = 100
	word = Fold(word[:min(len(word), longest)])
	best, least := "", math.Inf(1)
	for _, name := range known {
		folded := Fold(name[:min(len(name), longest)])
		cost := float64(edits(word, folded)) / float64(max(len(word), len(folded), 1))
		if strings.Contains(folded, word) || strings.Contains(word, folded) {
			cost /= 2
		}
		if cost < least {
			best, least = name, cost
		}
	}
	return best
}

// edits counts the insertions, deletions, replacements and swaps of neighbours
// that turn a into b.
func edits(a, b string) int {
	d := make([][]int, len(a)+1)
	for i := range d {
		d[i] = make([]int, len(b)+1)
		for j := range d[i] {
			if i == 0 || j == 0 {
				d[i][j] = i + j
				continue
			}
			d[i][j] = min(d[i-1][j], d[i][j-1], d[i-1][j-1]) + 1
			if a[i-1] == b[j-1] {
				d[i][j] = d[i-1][j-1]
			}
			if i > 1 && j > 1 && a[i-1] == b[j-2] && a[i-2] == b[j-1] {
				d[i][j] = min(d[i][j], d[i-2][j-2]+1)
			}
		}
	}
	return d[len(a)][len(b)]
}
