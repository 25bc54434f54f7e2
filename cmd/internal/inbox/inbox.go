// Package inbox holds the audit events of commands that use no broker, in a file of
// the data directory, until a scheduler takes them.
package inbox

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/gofrs/flock"

	"sbx/jobs"
)

// largest bounds the file. Past it, the older half goes.
const largest = 32 << 20

// Inbox is that of a data directory, given by its path.
type Inbox string

func (i Inbox) file() string { return filepath.Join(string(i), "audit-inbox.jsonl") }

func (i Inbox) locked(use func() error) error {
	lock := flock.New(i.file() + ".lock")
	defer lock.Close()
	if err := lock.Lock(); err != nil {
		return err
	}
	return use()
}

// Leave adds an event.
func (i Inbox) Leave(e jobs.Event) error {
	line, err := json.Marshal(e)
	if err != nil {
		return err
	}
	return i.locked(func() error {
		if info, err := os.Stat(i.file()); err == nil && info.Size() > largest {
			if text, err := os.ReadFile(i.file()); err == nil {
				_ = os.WriteFile(i.file(), text[len(text)/2:], 0o600) // the next write says if the disk is at fault
			}
		}
		file, err := os.OpenFile(i.file(), os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
		if err != nil {
			return err
		}
		_, err = file.Write(append(line, '\n'))
		return cmp.Or(err, file.Close())
	})
}

// Take hands all events over in groups, and forgets each group that was taken.
func (i Inbox) Take(take func([]jobs.Event) error) error {
	if _, err := os.Stat(i.file()); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return i.locked(func() error {
		text, err := os.ReadFile(i.file())
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		} else if err != nil {
			return err
		}
		const atOnce = 1000
		lines := slices.Collect(bytes.Lines(text))
		for done := 0; done < len(lines); done += atOnce {
			if err := take(parse(lines[done:min(done+atOnce, len(lines))])); err != nil && done == 0 {
				return err
			} else if err != nil {
				return errors.Join(err, os.WriteFile(i.file(), bytes.Join(lines[done:], nil), 0o600))
			}
		}
		return os.Remove(i.file())
	})
}

func parse(lines [][]byte) (events []jobs.Event) {
	for _, line := range lines {
		if e := (jobs.Event{}); json.Unmarshal(line, &e) == nil { // else it was cut short
			events = append(events, e)
		}
	}
	return events
}
