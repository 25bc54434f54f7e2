package worker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"sbx/capability"
	"sbx/internal/records"
	"sbx/internal/tiers"
	"sbx/jobs"
)

const (
	pollInterval = 50 * time.Millisecond
	// longestStall is the longest that the worker may stand still and yet trust its clock.
	longestStall = 2 * time.Second

	exitTimeout = 124
	exitKilled  = 137
	sigXFSZ     = 25 // a file reached the kernel's cap on its size
)

// Faults of the machine that look like a job's own.
var (
	errStalled  = errors.New("the worker was paused while the job's time ran out")
	errHostFull = errors.New("the worker's disk ran full")
)

// An ending is all that is known about how a command ended.
type ending struct {
	exit    tiers.Exit
	usage   tiers.Usage
	elapsed time.Duration
	breach  *breach // nil if it stayed within its limits
}

// supervise runs a command until it ends, passes a limit or is doomed, and then
// kills all that is left in the sandbox.
func supervise(ctx context.Context, sandbox tiers.Sandbox, command tiers.Command, limits capability.Limits, doomed <-chan struct{}) (*ending, error) {
	start := time.Now()
	process, err := sandbox.Start(ctx, command)
	if err != nil {
		return nil, notStarted{err}
	}
	end := &ending{}
	breach, watchErr := watch(ctx, sandbox, process, limits, doomed)
	end.elapsed = time.Since(start)

	var waitErr, usageErr error
	killErr := sandbox.Kill()
	end.exit, waitErr = process.Wait()
	end.usage, usageErr = sandbox.Usage()
	if err := cmp.Or(watchErr, killErr, waitErr, usageErr); err != nil {
		return nil, err
	}
	// The last look makes the verdict the same whether or not a poll came first.
	end.breach = cmp.Or(breach, check(end.usage, limits))
	if end.breach == nil && end.exit.Signal == sigXFSZ {
		end.breach = diskBreach(limits.MaxDiskMB*mebibyte, limits)
	}
	return end, nil
}

// watch returns when the command has exited or must be killed.
func watch(ctx context.Context, sandbox tiers.Sandbox, process tiers.Process, limits capability.Limits, doomed <-chan struct{}) (*breach, error) {
	// Measuring can be slow, and must not hold up the wall clock.
	polling, stop := context.WithCancel(ctx)
	finding := make(chan polled, 1)
	go func() { finding <- poll(polling, sandbox, limits) }()
	timeout := time.Duration(limits.TimeoutSeconds * float64(time.Second))
	deadline, pulse := time.NewTimer(timeout), time.NewTicker(longestStall/4)
	defer deadline.Stop()
	defer pulse.Stop()

	var found polled
	start, stalled := time.Now(), false
	for awake, over := start, false; !over; awake = time.Now() {
		select {
		case found = <-finding:
			stop()
			return found.breach, cmp.Or(found.err, ctx.Err())
		case <-pulse.C:
		case <-process.Exited():
			over = true
		case <-doomed:
			over = true
		case <-deadline.C:
			over, found.breach = true, timeoutBreach(limits)
		}
		stalled = stalled || time.Since(awake) > longestStall
	}
	// Nobody saw when it ended, or whether it was waiting for the worker.
	if stalled && time.Since(start) >= timeout {
		found.err = errStalled
	}
	if found.breach != nil {
		found.err = cmp.Or(sandbox.Kill(), found.err)
	}
	stop()
	last := <-finding
	return cmp.Or(found.breach, last.breach), cmp.Or(found.err, last.err)
}

type polled struct {
	breach *breach
	err    error
}

// poll measures the sandbox until it passes a limit or ctx ends.
func poll(ctx context.Context, sandbox tiers.Sandbox, limits capability.Limits) polled {
	ticker := time.NewTicker(pollInterval)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return polled{}
		}
		usage, err := sandbox.Usage()
		if breach := check(usage, limits); breach != nil || err != nil {
			return polled{breach, err}
		}
	}
}

// report puts the verdict and the figures into a result.
func (e *ending) report(result *jobs.Result, limits capability.Limits) {
	result.DurationMS = round(e.elapsed.Seconds()*1000, 2)
	result.Usage = jobs.Usage{
		CPUSeconds:     round(e.usage.CPU.Seconds(), 3),
		PeakMemoryMB:   round(float64(e.usage.PeakMemory)/mebibyte, 2),
		ElapsedSeconds: round(e.elapsed.Seconds(), 3),
	}
	code := e.exit.Code
	switch {
	case e.breach != nil && e.breach.limit == "":
		records.Decide(result, jobs.Timeout, e.breach.message)
		code = exitTimeout
	case e.breach != nil:
		records.Decide(result, jobs.Killed, e.breach.message)
		result.Limit, code = e.breach.limit, exitKilled
	case e.exit.Signal != 0:
		records.Decide(result, jobs.Failed, fmt.Sprintf("ended by signal %d", e.exit.Signal))
	case code != 0:
		records.Decide(result, jobs.Failed, fmt.Sprintf("exited with code %d", code))
	default:
		records.Decide(result, jobs.Completed, "")
	}
	result.ExitCode = &code
	if e.usage.TasksRefused {
		result.Warnings = append(result.Warnings, fmt.Sprintf("Process limit reached: new processes and threads were refused, limit is %d", limits.MaxPIDs))
	}
}

func round(x float64, decimals int) float64 {
	scale := math.Pow10(decimals)
	return math.Round(x*scale) / scale
}
