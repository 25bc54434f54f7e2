package cli

import (
	"errors"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"sbx/cmd/internal/store"
	"sbx/internal/input"
)

// syncFlag is "always" or a duration.
type syncFlag struct{ store.Sync }

func (f *syncFlag) register(flags *pflag.FlagSet, usual store.Sync) {
	f.Sync = usual
	flags.Var(f, "sync", "sync the store to disk at each write, or at this interval: `always|DURATION`")
}

func (*syncFlag) Type() string { return "string" }

func (f *syncFlag) String() string {
	if f.Sync == store.SyncAlways {
		return "always"
	}
	return time.Duration(f.Sync).String()
}

func (f *syncFlag) Set(text string) error {
	interval, err := time.ParseDuration(text)
	switch {
	case strings.EqualFold(text, "always"):
		f.Sync = store.SyncAlways
	case err != nil || interval < 10*time.Millisecond:
		return errors.New("give always, or a time of 10ms or more such as 1s")
	default:
		f.Sync = store.Sync(interval)
	}
	return nil
}

// spanFlag is a duration that may also be given in days.
type spanFlag time.Duration

func (*spanFlag) Type() string { return "duration" }

func (f *spanFlag) String() string {
	if *f == 0 {
		return "0"
	}
	return time.Duration(*f).String()
}

func (f *spanFlag) Set(text string) error {
	const mostDays = 36500
	span, err := time.ParseDuration(text)
	if number, inDays := strings.CutSuffix(text, "d"); inDays {
		var days uint64
		days, err = strconv.ParseUint(number, 10, 64)
		span = time.Duration(min(days, mostDays)) * 24 * time.Hour
	}
	if err != nil || span != 0 && span < time.Second {
		return errors.New("give a second or more, with its unit, such as 30s, 12h or 30d")
	}
	*f = spanFlag(span)
	return nil
}

// momentFlag is a time, or how long ago that was.
type momentFlag time.Time

func (*momentFlag) Type() string { return "time" }

func (f *momentFlag) String() string {
	if t := time.Time(*f); !t.IsZero() {
		return t.Format(time.RFC3339)
	}
	return ""
}

func (f *momentFlag) Set(text string) error {
	if ago := new(spanFlag); ago.Set(text) == nil {
		*f = momentFlag(time.Now().Add(-time.Duration(*ago)))
		return nil
	}
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04:05", "2006-01-02T15:04", time.DateOnly} {
		if t, err := time.ParseInLocation(layout, strings.Replace(strings.TrimSpace(text), " ", "T", 1), time.Local); err == nil {
			*f = momentFlag(t)
			return nil
		}
	}
	const yearTwoThousand = 946684800 // below which a number is more likely a length without its unit
	if seconds, ok := input.ParseFloat(text); ok && seconds > yearTwoThousand && seconds < 100*yearTwoThousand {
		*f = momentFlag(time.UnixMicro(int64(math.Round(seconds * 1e6))))
		return nil
	}
	return errors.New("give a time such as 2026-01-31T22:00, an event's timestamp, or how long ago with its unit, such as 30m, 8h or 2d")
}
