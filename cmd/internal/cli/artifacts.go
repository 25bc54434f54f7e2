package cli

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"unicode"

	"github.com/spf13/cobra"

	"sbx/client"
	"sbx/jobs"
)

func (a *app) artifactsCommand() *cobra.Command {
	var to string
	var asJSON bool
	command := &cobra.Command{
		Use:   "artifacts BATCH [JOB]",
		Short: "List or save the files that jobs left",
		Example: `  sbx artifacts hello
  sbx artifacts hello negative --to out`,
		Long: `List the files that jobs brought back, or save them with --to: as DIR/JOB/PATH, or as
DIR/PATH for one job. Each sample after the first gets a folder of its own, JOB@N.` + batchHelp,
		Args: arguments(1, 2),
		RunE: a.withBatch(func(ctx context.Context, c *client.Client, batch *jobs.Batch, job string) error {
			a.warnIfUnfinished(batch)
			d := &download{client: c, to: to, asJSON: asJSON, table: newTable(os.Stdout)}
			if job != "" {
				ids, err := c.JobIDs(ctx, batch.ID, job)
				if err != nil {
					return err
				}
				d.flat = len(ids) == 1
			}
			return d.run(ctx, batch.ID, job)
		}),
	}
	command.Flags().StringVar(&to, "to", "", "the `folder` to save them in; made if missing")
	command.Flags().BoolVar(&asJSON, "json", false, "print one JSON line per file")
	return command
}

type download struct {
	client *client.Client
	to     string // empty only lists
	flat   bool   // no folder for the job
	asJSON bool
	table  *table
	root   *os.Root
	files  int
}

func (d *download) run(ctx context.Context, batchID, job string) (err error) {
	if d.to != "" {
		if err := os.MkdirAll(d.to, 0o777); err != nil {
			return err
		}
		// Names are the job's making. Through a root, none can lead outside.
		if d.root, err = os.OpenRoot(d.to); err != nil {
			return err
		}
		defer d.root.Close()
	}
	err = d.client.Results(ctx, batchID, job, func(r *jobs.Result) error {
		for n, artifact := range r.Artifacts {
			if err := d.take(ctx, r, n, artifact); err != nil {
				return fmt.Errorf("artifact %q of job %q: %w", artifact.Name, r.ID, err)
			}
		}
		return nil
	})
	if err = errors.Join(err, d.table.flush()); err == nil && (d.to != "" || d.files == 0) {
		say("%s", plural(d.files, "artifact"))
	}
	return err
}

func (d *download) take(ctx context.Context, r *jobs.Result, n int, artifact jobs.Artifact) error {
	name := filepath.FromSlash(artifact.Name)
	if !filepath.IsLocal(name) {
		return errors.New("its name is not a path inside a folder")
	}
	if !d.flat {
		name = filepath.Join(folderName(r.ID, r.Sample), name)
	}
	if d.root != nil {
		if err := d.client.Artifact(ctx, r.JobID, n, func(content io.Reader) error { return d.save(name, artifact, content) }); err != nil {
			return err
		}
	}
	d.files++
	path := filepath.Join(d.to, name)
	if !d.asJSON {
		d.table.row(path, strconv.FormatInt(artifact.Size, 10))
		return d.table.err
	}
	return jsonLines(os.Stdout).Encode(struct {
		ID     string `json:"id"`
		Sample int    `json:"sample"`
		Path   string `json:"path"`
		jobs.Artifact
	}{r.ID, r.Sample, path, artifact})
}

// save puts a file in place only once it is whole, and replaces a link that is
// there in place of writing through it.
func (d *download) save(name string, artifact jobs.Artifact, content io.Reader) error {
	if err := d.root.MkdirAll(filepath.Dir(name), 0o777); err != nil {
		return err
	}
	mode := fs.FileMode(0o666)
	if artifact.Executable {
		mode = 0o777
	}
	partial := filepath.Join(filepath.Dir(name), ".sbx-"+rand.Text())
	f, err := d.root.OpenFile(partial, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return err
	}
	defer d.root.Remove(partial) //nolint:errcheck // it is gone after the rename
	sum := sha256.New()
	_, err = io.Copy(io.MultiWriter(f, sum), content)
	if err := errors.Join(err, f.Close()); err != nil {
		return err
	}
	if hex.EncodeToString(sum.Sum(nil)) != artifact.SHA256 {
		return errors.New("the stored copy is damaged")
	}
	return d.root.Rename(partial, name)
}

// folderName turns a job's id, which is any text, into one path element.
// Different ids and samples give different names.
func folderName(id string, sample int) string {
	var b strings.Builder
	for i, r := range id {
		if unicode.IsLetter(r) || unicode.IsDigit(r) || r == '-' || r == '_' || r == '.' && i > 0 && i < len(id)-1 {
			b.WriteRune(r)
			continue
		}
		for _, c := range []byte(string(r)) {
			fmt.Fprintf(&b, "%%%02X", c)
		}
	}
	name := b.String()
	if len(name) > 200 {
		name = fmt.Sprintf("%s~%.8x", strings.ToValidUTF8(name[:180], ""), sha256.Sum256([]byte(id)))
	}
	if sample > 0 {
		name += "@" + strconv.Itoa(sample)
	}
	return name
}
