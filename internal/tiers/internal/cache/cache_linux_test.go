package cache

import (
	"errors"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

func get(t *testing.T, c *Cache, key string, size int64) *Entry {
	t.Helper()
	e, err := c.Get(t.Context(), key, func(string) (int64, error) { return size, nil })
	if err != nil {
		t.Fatal(err)
	} else if e.Size != size {
		t.Errorf("%s has the size %d, want %d", key, e.Size, size)
	}
	return e
}

func check(t *testing.T, c *Cache, want string) {
	t.Helper()
	var keys []string
	entries, _ := os.ReadDir(c.Dir)
	for _, entry := range entries {
		keys = append(keys, strings.TrimSuffix(entry.Name(), suffix))
	}
	if got := strings.Join(keys, " "); got != want {
		t.Errorf("it holds %q, want %q", got, want)
	}
}

func TestManyCallersShareOneBuild(t *testing.T) {
	c := &Cache{Dir: t.TempDir(), Most: 10}
	var builds atomic.Int64
	var callers sync.WaitGroup
	for range 20 {
		callers.Go(func() {
			e, err := c.Get(t.Context(), "key", func(dir string) (int64, error) {
				builds.Add(1)
				time.Sleep(3 * lockPoll)
				return 1, os.WriteFile(dir+"/f", nil, 0o600)
			})
			if err == nil {
				_, err = os.Stat(e.Dir + "/f")
				e.Release()
			}
			if err != nil {
				t.Error(err)
			}
		})
	}
	if callers.Wait(); builds.Load() != 1 {
		t.Errorf("it was built %d times", builds.Load())
	}
}

func TestTheLeastRecentlyUsedGoesAndWhatIsHeldStays(t *testing.T) {
	c := &Cache{Dir: t.TempDir(), Most: 10}
	for _, key := range []string{"a", "b", "a", "c"} {
		get(t, c, key, 4).Release()
	}
	check(t, c, "a c")
	a, c2, d := get(t, c, "a", 4), get(t, c, "c", 4), get(t, c, "d", 9)
	check(t, c, "a c d")
	d.Release()
	check(t, c, "a c")
	a.Release()
	c2.Release()
}

func TestALowerCapHoldsAndOtherFoldersStay(t *testing.T) {
	c := &Cache{Dir: t.TempDir(), Most: 10}
	if err := os.Mkdir(c.Dir+"/photos", 0o700); err != nil {
		t.Fatal(err)
	}
	get(t, c, "a", 4).Release()
	get(t, c, "b", 4).Release()
	get(t, &Cache{Dir: c.Dir, Most: 5}, "a", 4).Release()
	check(t, c, "a photos")
}

func TestAnUnfinishedEntryIsNeverUsed(t *testing.T) {
	c, failure := &Cache{Dir: t.TempDir(), Most: 10}, errors.New("failed")
	if _, err := c.Get(t.Context(), "a", func(dir string) (int64, error) { return 0, errors.Join(failure, os.Mkdir(dir+"/half", 0o700)) }); !errors.Is(err, failure) {
		t.Fatal(err)
	}
	check(t, c, "")

	// As a builder leaves it that was killed while it wrote the record.
	if err := errors.Join(os.MkdirAll(c.Dir+"/a.sbx/OLD/half", 0o700), os.WriteFile(c.Dir+"/a.sbx/"+recordFile, []byte("OLD 1"), 0o600)); err != nil {
		t.Fatal(err)
	}
	e := get(t, c, "a", 1)
	defer e.Release()
	if _, err := os.Stat(c.Dir + "/a.sbx/OLD"); err == nil {
		t.Errorf("got %s, and the remains are there", e.Dir)
	}
}
