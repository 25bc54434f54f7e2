// Package ids decides which of the host's users and groups stand for those
// inside a sandbox. Users and groups are mapped alike.
package ids

import (
	"errors"
	"fmt"
	"os"
	"strings"
)

const (
	// Nobody is the user and group that a job has unless it names another.
	Nobody = 65534
	// Count is how many ids a sandbox can have.
	Count = 1 << 16
	// Start is where root puts them: above those that useradd and systemd hand
	// out, so they own nothing on the host.
	Start = 0x7000_0000
)

// Map says what a worker has for its sandboxes.
type Map int

const (
	// One is the worker's own id and no other.
	One Map = iota
	// Two is root and nobody, for the root of a container that has few ids.
	Two
	// All is Count ids from Start.
	All
)

// Own returns the map of this process.
func Own() (Map, error) {
	if os.Geteuid() != 0 {
		return One, nil
	}
	uids, err := os.ReadFile("/proc/self/uid_map")
	if err != nil {
		return One, err
	}
	gids, _ := os.ReadFile("/proc/self/gid_map")
	has := func(first, count int64) bool {
		return mapped(string(uids), first, count) && mapped(string(gids), first, count)
	}
	switch {
	case has(Start, Count):
		return All, nil
	case has(Nobody-1, 2):
		return Two, nil
	case strings.HasPrefix(strings.Join(strings.Fields(string(uids)), " "), "0 0 "):
		return One, errors.New("this user namespace has no id but the host's root to run jobs as")
	}
	return One, nil
}

// mapped reports whether one line of an id map holds the whole range.
func mapped(idMap string, first, count int64) bool {
	for line := range strings.Lines(idMap) {
		var inside, outside, size int64
		if _, err := fmt.Sscan(line, &inside, &outside, &size); err == nil && inside <= first && first+count <= inside+size {
			return true
		}
	}
	return false
}

// Host returns the host's id for one inside, under any map but One. If there is
// none, it returns that of nobody, and false.
func (m Map) Host(id int) (int, bool) {
	switch {
	case m == All && id >= 0 && id < Count:
		return Start + id, true
	case m == All:
		return Start + Nobody, false
	case id == 0:
		return Nobody - 1, true
	}
	return Nobody, id == Nobody
}

// Inside is the reverse of Host. An id that a sandbox lacks is nobody's there.
func (m Map) Inside(host int) int {
	switch {
	case m == All && host >= Start && host < Start+Count:
		return host - Start
	case m == Two && host == Nobody-1:
		return 0
	}
	return Nobody
}

// Text returns the content of uid_map and gid_map, under any map but One.
func (m Map) Text() string {
	if m == All {
		return fmt.Sprintln(0, Start, Count)
	}
	return fmt.Sprintln(0, Nobody-1, 1) + fmt.Sprintln(Nobody, Nobody, 1)
}
