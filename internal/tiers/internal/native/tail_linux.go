package native

import (
	"strings"
	"sync"
)

// A Tail keeps the end of what a program writes, to say why it ended. It is safe for concurrent use.
type Tail struct {
	Most int // bytes

	mu   sync.Mutex
	kept []byte
}

func (t *Tail) Write(p []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.kept = append(t.kept, p...)
	t.kept = t.kept[max(0, len(t.kept)-t.Most):]
	return len(p), nil
}

// String returns that as one line of UTF-8.
func (t *Tail) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return strings.ToValidUTF8(strings.Join(strings.Fields(string(t.kept)), " "), "?")
}
