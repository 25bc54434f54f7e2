package main

import (
	"bufio"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"slices"
	"strings"
)

// bubblewrap returns the command for a sandbox of the system's folders, with no limits.
func bubblewrap() []string {
	args := []string{"bwrap", "--unshare-all", "--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp"}
	for _, dir := range []string{"/usr", "/bin", "/lib", "/lib64"} {
		if target, err := os.Readlink(dir); err == nil {
			args = append(args, "--symlink", target, dir)
		} else {
			args = append(args, "--ro-bind-try", dir, dir)
		}
	}
	return args
}

// each is the side that runs a command for each line of the file "list", as many at once as sbx has slots.
func (b *bench) each(command ...string) side {
	return rested(b.whole(slices.Concat([]string{"xargs", "-a", "list", "-n1", fmt.Sprint("-P", runtime.NumCPU())}, command)...))
}

// submit is the side that runs a batch on a new data directory. It fails unless every job completes.
func (b *bench) submit(tier, batch string) side {
	run := rested(b.whole(b.sbx, "submit", "--tier", tier, batch)) // named, or it might fall back
	return func() (float64, error) {
		if err := os.RemoveAll(b.path("data")); err != nil {
			return 0, err
		}
		return run()
	}
}

// writeTrue writes a batch of so many different jobs that do nothing, and returns its name.
func (b *bench) writeTrue(jobs int) (string, error) {
	var rows strings.Builder
	for i := range jobs {
		fmt.Fprintf(&rows, "{\"n\":%d}\n", i)
	}
	name := fmt.Sprint("true-", jobs)
	return name + ".yaml", errors.Join(b.write(name+".jsonl", rows.String()),
		b.write(name+".yaml", "dataset: "+name+".jsonl\njob: {command: [/bin/true, '{{.n}}']}\n"))
}

func (b *bench) trueJobs() ([]row, error) {
	jobs := b.size(2000)
	batch, err := b.writeTrue(jobs)
	if err = errors.Join(err, need("bwrap"), b.write("list", strings.Repeat("x\n", jobs))); err != nil {
		return nil, err
	}
	all, err := b.alternate(b.rounds, rate(jobs, b.submit("seccomp", batch)), rate(jobs, b.each(append(bubblewrap(), "/bin/true")...)), rate(jobs, b.each("/bin/true")))
	if err != nil {
		return nil, err
	}
	work := fmt.Sprintf("%d × /bin/true, seccomp", jobs)
	return []row{ratio(work, perSecond, all[0], "bubblewrap", all[1], target{least: 1.5}), ratio(work, perSecond, all[0], "no sandbox", all[2], target{})}, nil
}

func (b *bench) runCommand() ([]row, error) {
	if err := need("bwrap"); err != nil {
		return nil, err
	}
	runs := b.size(40)
	all, err := b.alternate(b.rounds, medianOf(runs, b.whole(b.sbx, "run", "--tier", "seccomp", "--", "/bin/true")),
		medianOf(runs, b.whole(append(bubblewrap(), "/bin/true")...)), medianOf(runs, b.whole(b.sbx, "--version")))
	if err != nil {
		return nil, err
	}
	return []row{
		ratio("sbx run -- /bin/true", milliseconds, all[0], "bubblewrap", all[1], target{most: 3}),
		ratio("sbx --version", milliseconds, all[2], "bubblewrap", all[1], target{}),
	}, nil
}

// writeHumanEval writes each problem with its reference answer as a program, their list, and the batch.
func (b *bench) writeHumanEval() error {
	file, err := os.Open(b.humanEval)
	if err != nil {
		return fmt.Errorf("%w: name HumanEval's file with HUMANEVAL=: %w", errLacking, err)
	}
	defer file.Close()
	text, err := gzip.NewReader(bufio.NewReader(file))
	if err != nil {
		return err
	}
	var list, batch strings.Builder
	for decoder, i := json.NewDecoder(text), 0; i < b.size(164); i++ {
		var p map[string]string
		if err := decoder.Decode(&p); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return err
		}
		name := fmt.Sprint("problem", i, ".py")
		program := fmt.Sprintf("%s%s\n%s\ncheck(%s)\nprint('checks passed')\n", p["prompt"], p["canonical_solution"], p["test"], p["entry_point"])
		fmt.Fprintln(&list, b.path(name))
		job := map[string]any{"command": []string{b.python, "main.py"}, "files": map[string]string{"main.py": program}, "expect_stdout": "checks passed"}
		if err := errors.Join(b.write(name, program), json.NewEncoder(&batch).Encode(job)); err != nil {
			return err
		}
	}
	return errors.Join(need(b.python), b.write("list", list.String()), b.write("humaneval.jsonl", batch.String()))
}

func (b *bench) humanEvalOnSeccomp() ([]row, error) {
	if err := errors.Join(need("bwrap"), b.writeHumanEval()); err != nil {
		return nil, err
	}
	all, err := b.alternate(b.rounds, b.submit("seccomp", "humaneval.jsonl"), b.each(b.python),
		b.each(append(bubblewrap(), "--ro-bind", b.dir, b.dir, b.python)...))
	if err != nil {
		return nil, err
	}
	const work = "HumanEval, seccomp"
	return []row{ratio(work, seconds, all[0], "no sandbox", all[1], target{most: 1.25}), ratio(work, seconds, all[0], "bubblewrap", all[2], target{})}, nil
}

func (b *bench) humanEvalOnGVisor() ([]row, error) {
	if err := errors.Join(need("runsc"), b.writeHumanEval()); err != nil {
		return nil, err
	}
	do := []string{"runsc", "--root", b.path("runsc"), "--network=none", "do", b.python}
	if os.Geteuid() != 0 {
		do = slices.Insert(do, 1, "--rootless")
	}
	all, err := b.alternate(min(b.rounds, 3), b.submit("gvisor", "humaneval.jsonl"), b.each(do...))
	if err != nil {
		return nil, err
	}
	return []row{ratio("HumanEval, gvisor", seconds, all[0], "runsc do", all[1], target{most: 0.8})}, nil
}
