package cli

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"sbx/client"
	"sbx/jobs"
)

func (a *app) workersCommand() *cobra.Command {
	var asJSON bool
	command := &cobra.Command{
		Use:     "workers",
		Short:   "List the live workers and what they offer",
		Example: `  sbx workers --json`,
		Args:    arguments(0, 0),
		RunE: a.asClient(func(ctx context.Context, c *client.Client, _ []string) error {
			workers, err := c.Workers(ctx)
			switch {
			case err != nil:
				return err
			case asJSON:
				return printLines(workers)
			case len(workers) == 0:
				say("no worker is connected; start one with sbx serve or sbx worker")
				return nil
			}
			return a.listWorkers(workers)
		}),
	}
	command.Flags().BoolVar(&asJSON, "json", false, "print one JSON line per worker")
	return command
}

func (a *app) listWorkers(workers []jobs.Worker) error {
	t := newTable(os.Stdout)
	t.row("WORKER", "STATE", "SLOTS", "SANDBOXES", "MEMORY (MB)", "TIERS", "PROVIDERS", "TOOLS", "LABELS", "VERSION")
	for _, w := range workers {
		var labels []string
		for _, key := range slices.Sorted(maps.Keys(w.Labels)) {
			labels = append(labels, key+"="+w.Labels[key])
		}
		state := string(w.State)
		if w.Batch != "" {
			state = "only batch " + w.Batch
		} else if w.Home != "" && w.State == jobs.WorkerReady {
			state = "in the background"
		}
		t.row(w.Name, state, fmt.Sprint(w.Running, "/", w.Slots), fmt.Sprint(w.Sandboxes), fmt.Sprint(w.ReservedMB, "/", w.MemoryMB),
			commas(w.Tiers), commas(w.Providers), commas(w.Tools), commas(labels), w.Version)
	}
	err := t.flush()
	for _, w := range workers {
		if w.Trouble != "" {
			a.warn(w.Name + ": " + w.Trouble)
		}
	}
	return err
}

func commas[T ~string](list []T) string {
	parts := make([]string, len(list))
	for i, item := range list {
		parts[i] = string(item)
	}
	return cmp.Or(strings.Join(parts, ","), "-")
}
