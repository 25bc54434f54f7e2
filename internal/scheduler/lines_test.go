package scheduler

import (
	"bufio"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
)

func TestALongLineIsSearchedOnce(t *testing.T) {
	want := []string{strings.Repeat("a", 10_000), "", "b", strings.Repeat("c", 5000)}
	text, shown := strings.Join(want, "\r\n"), 0
	lines := bufio.NewScanner(iotest.OneByteReader(strings.NewReader(text)))
	lines.Split(scanLongLines(func(data []byte, atEOF bool) (int, []byte, error) {
		shown += len(data)
		return bufio.ScanLines(data, atEOF)
	}))
	var got []string
	for lines.Scan() {
		got = append(got, lines.Text())
	}
	if !slices.Equal(got, want) || shown != len(text) {
		t.Errorf("got %d lines, having searched %d of %d bytes", len(got), shown, len(text))
	}
}
