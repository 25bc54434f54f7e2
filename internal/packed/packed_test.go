package packed

import (
	"io"
	"strings"
	"testing"
)

// A few bytes of header say how much memory the decoder is to set aside.
func TestAZstdWindowIsBounded(t *testing.T) {
	for log, allowed := range map[byte]bool{20: true, 30: false} {
		frame := "\x28\xb5\x2f\xfd\x00" + string([]byte{(log - 10) << 3}) + "\x09\x00\x00a"
		r, err := Open(strings.NewReader(frame))
		if err != nil {
			t.Fatal(err)
		}
		got, err := io.ReadAll(r)
		if _ = r.Close(); (err == nil && string(got) == "a") != allowed {
			t.Errorf("a window of 2^%d: got %q, %v", log, got, err)
		}
	}
}
