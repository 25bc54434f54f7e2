package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"sbx/client"
	"sbx/internal/input"
	"sbx/jobs"
)

type auditFlags struct {
	client.AuditQuery
	levels, categories    []string
	minLevel, export      string
	json, summary, remove bool
}

func (a *app) auditCommand() *cobra.Command {
	var f auditFlags
	command := &cobra.Command{
		Use:   "audit [BATCH]",
		Short: "Show what was run, refused, called and copied, and by whom",
		Long:  "Show the audit log, oldest first. Each flag narrows it." + batchHelp,
		Example: `  sbx audit --denied --since 8h
  sbx audit --sandbox dev --category tool,network --follow
  sbx audit humaneval --summary
  sbx audit --export audit.jsonl`,
		Args: f.check,
		RunE: a.asClient(func(ctx context.Context, c *client.Client, _ []string) error { return asBadInput(f.run(ctx, c)) }),
	}
	flags := command.Flags()
	flags.StringVar(&f.Batch, "batch", "", "only the events of this `batch`")
	flags.StringVar(&f.Sandbox, "sandbox", "", "only those of this `sandbox`, or of this job_id")
	flags.StringSliceVar(&f.levels, "level", nil, "only these `levels`: "+commas(jobs.Levels()))
	flags.StringVar(&f.minLevel, "min-level", "", "only this `level` and those above")
	flags.StringSliceVar(&f.categories, "category", nil, "only these `categories`: "+commas(jobs.Categories()))
	flags.Var((*momentFlag)(&f.Since), "since", "only from this `time` on: 2026-01-31, 2026-01-31T22:00, or as long ago as 8h")
	flags.Var((*momentFlag)(&f.Until), "until", "only before this `time`")
	flags.BoolVar(&f.Denied, "denied", false, "only refusals and kills")
	flags.IntVarP(&f.Limit, "limit", "n", 0, "only the newest `N`")
	flags.BoolVarP(&f.Follow, "follow", "f", false, "wait for more")
	flags.BoolVar(&f.summary, "summary", false, "count them by category and level")
	flags.BoolVar(&f.json, "json", false, "print one JSON line per event")
	flags.StringVar(&f.export, "export", "", "write them to this `file`: one JSON line each, or an array if it is named .json")
	flags.BoolVar(&f.remove, "clear", false, "delete the events of a batch or a sandbox, or all; only on the server")
	return command
}

func (f *auditFlags) check(command *cobra.Command, args []string) (err error) {
	flags := command.Flags()
	command.LocalFlags().VisitAll(func(flag *pflag.Flag) {
		if flag.Changed && f.remove && !slices.Contains([]string{"clear", "batch", "sandbox"}, flag.Name) {
			err = fmt.Errorf("--clear takes a batch or a sandbox, and not --%s", flag.Name)
		}
	})
	switch {
	case f.Follow && (f.summary || f.export != ""), f.summary && f.export != "":
		err = errors.New("give only one of --follow, --summary and --export")
	case len(args) > 0 && f.Batch != "":
		err = errors.New("the batch is given twice")
	case flags.Changed("limit") && f.Limit < 1:
		err = errors.New("--limit must be 1 or more")
	}
	f.Batch, f.MinLevel = cmp.Or(append(args, f.Batch)...), jobs.Level(f.minLevel)
	for _, level := range f.levels {
		f.Levels = append(f.Levels, jobs.Level(level))
	}
	for _, category := range f.categories {
		f.Categories = append(f.Categories, jobs.Category(category))
	}
	return cmp.Or(arguments(0, 1)(command, args), err)
}

func (f *auditFlags) run(ctx context.Context, c *client.Client) error {
	if f.Follow {
		c.Patience = client.Forever
	}
	switch {
	case f.remove:
		n, err := c.ClearAudit(ctx, f.Batch, f.Sandbox)
		if err == nil {
			say("cleared %s", plural(int(n), "event"))
		}
		return exitWith(exitFailure, err)
	case f.summary:
		return f.summarize(ctx, c)
	case f.export != "" && f.export != "-":
		return f.write(ctx, c)
	case f.json || f.export != "":
		return c.Audit(ctx, f.AuditQuery, func(e *jobs.Event) error { return jsonLines(os.Stdout).Encode(e) })
	}
	shown := false
	err := c.Audit(ctx, f.AuditQuery, func(e *jobs.Event) error {
		shown = true
		_, err := fmt.Println(describeEvent(e))
		return err
	})
	if err == nil && !shown {
		say("no events")
	}
	return err
}

func describeEvent(e *jobs.Event) string {
	what := e.Action
	if !e.Allowed && e.Category != jobs.AboutExecution && e.Category != jobs.AboutSandbox {
		what += " refused"
	}
	parts := []string{fmt.Sprintf("%s  %-8s  %-12s  %s: %s", clock(e.Time), e.Level, cmp.Or(e.Sandbox, e.Batch, "-"), e.Category, what)}
	if e.Target != "" {
		parts = append(parts, fmt.Sprintf("%q", clip(e.Target, 100)))
	}
	if e.Count > 1 {
		parts = append(parts, fmt.Sprint("(", e.Count, " times)"))
	}
	if e.User != "" {
		parts = append(parts, "by "+e.User)
	}
	for _, key := range slices.Sorted(maps.Keys(e.Details)) {
		if value, _ := json.Marshal(e.Details[key]); key != "key" && key != "patterns" && !slices.Contains([]string{`""`, "false"}, string(value)) {
			parts = append(parts, key+"="+string(value))
		}
	}
	return plain(strings.Join(parts, " "))
}

func (f *auditFlags) summarize(ctx context.Context, c *client.Client) error {
	summary := jobs.NewAuditSummary()
	err := c.Audit(ctx, f.AuditQuery, func(e *jobs.Event) error {
		summary.Add(e)
		return nil
	})
	if err != nil {
		return err
	} else if f.json {
		return jsonLines(os.Stdout).Encode(summary)
	}
	t := newTable(os.Stdout)
	t.row("events", fmt.Sprintf("%d: %d allowed, %d denied", summary.Total, summary.Allowed, summary.Denied))
	t.row("by category", tallies(jobs.Categories(), summary.ByCategory))
	t.row("by level", tallies(jobs.Levels(), summary.ByLevel))
	return t.flush()
}

func tallies[T ~string](order []T, counts map[T]int64) string {
	var parts []string
	for _, key := range order {
		if counts[key] > 0 {
			parts = append(parts, fmt.Sprint(counts[key], " ", string(key)))
		}
	}
	return cmp.Or(strings.Join(parts, ", "), "-")
}

func (f *auditFlags) write(ctx context.Context, c *client.Client) error {
	n := 0
	err := replaceFile(f.export, func(w io.Writer) error {
		asArray, before := input.Format(f.export) == ".json", "["
		err := c.Audit(ctx, f.AuditQuery, func(e *jobs.Event) error {
			if n++; asArray {
				_, _ = io.WriteString(w, before) // the next write fails too
				before = ","
			}
			return jsonLines(w).Encode(e)
		})
		if err == nil && asArray {
			_, err = fmt.Fprintln(w, strings.TrimPrefix(before, ",")+"]")
		}
		return err
	})
	if err == nil {
		say("wrote %s to %s", plural(n, "event"), plain(f.export))
	}
	return err
}
