// Package lazy puts off work that a package would otherwise do as the program starts.
// Every command and every sandbox's agent is such a start, and most need none of it.
package lazy

import (
	"regexp"
	"sync"
)

// Regexp returns a function that compiles a pattern on its first call.
func Regexp(pattern string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(pattern) })
}
