package scheduler

import (
	"bufio"
	"bytes"
)

// scanLongLines wraps a split function for lines, and shows it none until that is whole.
// A multipart body comes 4 KiB at a time, and searching a long line anew after each read takes minutes.
func scanLongLines(split bufio.SplitFunc) bufio.SplitFunc {
	searched := 0
	return func(data []byte, atEOF bool) (int, []byte, error) {
		if !atEOF && bytes.IndexByte(data[searched:], '\n') < 0 {
			searched = len(data)
			return 0, nil, nil
		}
		searched = 0
		return split(data, atEOF)
	}
}
