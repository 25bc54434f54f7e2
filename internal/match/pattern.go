package match

import (
	"errors"
	"fmt"
	"time"

	"github.com/dlclark/regexp2"
	"github.com/dlclark/regexp2/syntax"
)

const (
	// matchTime bounds one search. The library keeps time with a goroutine that
	// starts with a search and ends a second after the last one's deadline.
	matchTime = time.Second
	// A pattern keeps the stacks that its searches grew, so one that ran this long is dropped.
	longSearch       = 20 * time.Millisecond
	mostPatternBytes = 32 << 10
)

var patterns = cache[*regexp2.Regexp]{most: 1024, compile: compilePattern}

func compilePattern(pattern string) (compiled *regexp2.Regexp, err error) {
	defer survive(&err)
	if len(pattern) > mostPatternBytes {
		return nil, fmt.Errorf("the pattern is longer than %d KiB", mostPatternBytes>>10)
	}
	if pattern, err = fromPython(pattern); err == nil {
		compiled, err = regexp2.Compile(pattern, regexp2.None)
	}
	if fault := (*syntax.Error)(nil); errors.As(err, &fault) { // its own text quotes the translation
		err = fmt.Errorf(fault.Code.String(), fault.Args...)
	}
	if err != nil {
		return nil, fmt.Errorf("the pattern does not compile (%w)", err)
	}
	compiled.MatchTimeout = matchTime
	return compiled, nil
}

// CheckPattern returns the reason why Search would fail with a pattern on any text.
func CheckPattern(pattern string) error {
	_, err := patterns.get(pattern)
	return err
}

// Search reports whether a pattern of Python's re is found anywhere in a text.
func Search(pattern, text string) (found bool, err error) {
	defer survive(&err)
	compiled, err := patterns.get(pattern)
	if err != nil {
		return false, err
	}
	start := time.Now()
	found, err = compiled.MatchString(text)
	if time.Since(start) > longSearch {
		patterns.forget(pattern)
	}
	if err != nil { // its own text holds all of the fact
		return false, fmt.Errorf("the pattern took more than %v", matchTime)
	}
	return found, nil
}

// survive keeps a submitter's pattern from ending the worker through a fault in the library.
func survive(err *error) {
	if fault := recover(); fault != nil {
		*err = fmt.Errorf("the pattern cannot be used (%v)", fault)
	}
}
