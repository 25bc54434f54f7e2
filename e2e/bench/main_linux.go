// Command bench measures sbx and its baselines by turns, and prints their ratios
// beside the targets. docs/performance.md describes each trial.
package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"text/tabwriter"
)

// A bench is what all trials share.
type bench struct {
	ctx                     context.Context // ends on Ctrl-C
	sbx, humanEval, python  string
	rounds, shrink, workers int
	dir                     string // the running trial's own
}

type trial struct {
	name string
	run  func(*bench) ([]row, error)
}

var trials = []trial{
	{"true", (*bench).trueJobs}, {"humaneval", (*bench).humanEvalOnSeccomp}, {"gvisor", (*bench).humanEvalOnGVisor},
	{"run", (*bench).runCommand}, {"exec", (*bench).execCall}, {"meter", (*bench).meteredCall},
	{"fleet", (*bench).fleet}, {"million", (*bench).million}, {"scale", (*bench).scale},
}

// roles are the parts that this program plays in other processes, by their first argument.
var roles = map[string]func(args []string) error{"caller": playCaller, "broker": playBroker}

// errLacking means that a trial needs something which this machine does not have.
var errLacking = errors.New("skipped")

func main() {
	run := func() error { return compare(os.Args[1:]) }
	if len(os.Args) > 1 && roles[os.Args[1]] != nil {
		run = func() error { return roles[os.Args[1]](os.Args[2:]) }
	}
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func compare(args []string) (err error) {
	b, flags := &bench{}, flag.NewFlagSet("bench", flag.ExitOnError)
	flags.StringVar(&b.sbx, "sbx", "bin/sbx", "the `program` to measure")
	flags.StringVar(&b.humanEval, "humaneval", "HumanEval.jsonl.gz", "that `file` of github.com/openai/human-eval")
	flags.StringVar(&b.python, "python", "/usr/bin/python3", "the `interpreter` for its problems")
	flags.IntVar(&b.rounds, "rounds", 5, "how often each side takes its turn")
	flags.IntVar(&b.shrink, "shrink", 1, "divide all sizes by `N`, for a quick look")
	flags.IntVar(&b.workers, "workers", 200, "how many the fleet has")
	_ = flags.Parse(args) // it exits on an error
	if b.sbx, err = filepath.Abs(b.sbx); err != nil || min(b.rounds, b.shrink, b.workers) < 1 {
		return cmp.Or(err, errors.New("-rounds, -shrink and -workers must be 1 or more"))
	}
	chosen, err := choose(flags.Args())
	if err != nil {
		return err
	}
	var stop func()
	b.ctx, stop = signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()

	out := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	_, _ = fmt.Fprintf(out, "%s\nWORK\tSBX\tBASELINE\tRESULT (RANGE)\tTARGET\t\n", describeMachine())
	for _, t := range chosen {
		fmt.Fprintln(os.Stderr, "measuring", t.name)
		rows, failure := b.try(t)
		for _, r := range rows {
			_, _ = fmt.Fprintln(out, r) // Flush has the error
		}
		if errors.Is(failure, errLacking) {
			fmt.Fprintf(os.Stderr, "%s: %v\n", t.name, failure)
		} else if failure != nil {
			err = errors.Join(err, fmt.Errorf("%s: %w", t.name, failure))
		}
		if b.ctx.Err() != nil {
			break
		}
	}
	return errors.Join(err, out.Flush())
}

func choose(names []string) (chosen []trial, _ error) {
	var known []string
	for _, t := range trials {
		if known = append(known, t.name); len(names) == 0 || slices.Contains(names, t.name) {
			chosen = append(chosen, t)
		}
	}
	for _, name := range names {
		if !slices.Contains(known, name) {
			return nil, fmt.Errorf("there is no trial %q; choose from %s", name, strings.Join(known, ", "))
		}
	}
	return chosen, nil
}

// try runs a trial in a folder of its own, under /var/tmp because /tmp may be in memory.
func (b *bench) try(t trial) (_ []row, err error) {
	if b.dir, err = os.MkdirTemp(cmp.Or(os.Getenv("TMPDIR"), "/var/tmp"), "sbx-bench-"); err != nil {
		return nil, err
	}
	rows, err := t.run(b)
	return rows, errors.Join(err, os.RemoveAll(b.dir))
}

func (b *bench) size(n int) int { return max(n/b.shrink, 2) }

func describeMachine() string {
	model := runtime.GOARCH
	info, _ := os.ReadFile("/proc/cpuinfo")
	if _, rest, ok := strings.Cut(string(info), "model name\t: "); ok {
		model, _, _ = strings.Cut(rest, "\n")
	}
	kernel, _ := os.ReadFile("/proc/sys/kernel/osrelease")
	return fmt.Sprintf("%d cores of %s, Linux %s, user %d", runtime.NumCPU(), model, strings.TrimSpace(string(kernel)), os.Getuid())
}
