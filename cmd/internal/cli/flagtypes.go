package cli

import (
	"errors"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"sbx/cmd/internal/store"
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
