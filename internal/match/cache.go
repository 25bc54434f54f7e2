package match

import "sync"

// A cache keeps what was compiled from a text, or why it could not be. It starts
// afresh when it is full, and is safe for concurrent use.
type cache[T any] struct {
	most    int
	compile func(string) (T, error)

	mu    sync.Mutex
	known map[string]func() (T, error)
}

func (c *cache[T]) get(text string) (T, error) {
	c.mu.Lock()
	compiled, known := c.known[text]
	if !known {
		if c.known == nil || len(c.known) == c.most {
			c.known = map[string]func() (T, error){}
		}
		compiled = sync.OnceValues(func() (T, error) { return c.compile(text) })
		c.known[text] = compiled
	}
	c.mu.Unlock()
	return compiled()
}

func (c *cache[T]) forget(text string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.known, text)
}
