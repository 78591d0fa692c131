package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"

	pb "cloud.google.com/go/datastore/apiv1/datastorepb"
	"github.com/spf13/cobra"

	"github.com/kindred-db/kindred/internal/bulk"
	"github.com/kindred-db/kindred/internal/bulk/exportfile"
	"github.com/kindred-db/kindred/internal/client/dial"
)

type exportRun struct {
	clientFlags
	job        bulk.Export
	format     string
	readTime   pastTime
	allowEmpty bool
	node       dial.Target
}

func exportCommand() *cobra.Command {
	var r exportRun
	cmd := &cobra.Command{
		Use:   "export PATH",
		Short: "Export a database as Google's managed format, or as JSON Lines",
		Long: "Write one consistent snapshot of a database to this machine, while the cluster goes on working.\n" +
			"PATH is a new folder for a managed export, a new file for JSON Lines, or - for JSON Lines on standard output.",
		Example:     "  kindred export --project shop ./export\n  kindred export --project shop --kind Order - | jq .properties",
		Args:        cobra.ExactArgs(1),
		Annotations: map[string]string{flagsOnly: filterFlags},
		RunE:        r.run,
	}
	r.add(cmd.Flags())
	cmd.Flags().StringVar(&r.job.Project, "project", "", "the `project` to export (default $DATASTORE_PROJECT_ID)")
	cmd.Flags().StringVar(&r.job.Database, "database", "", "the `database` to export, if not the default one")
	cmd.Flags().StringVar(&r.format, "format", "", "the `format`: managed or jsonl (default: jsonl for - and for a PATH that ends in .jsonl)")
	addFilterFlags(cmd.Flags(), &r.job.Kinds, &r.job.Namespaces)
	addAllowEmptyFlag(cmd.Flags(), &r.allowEmpty)
	addReadTime(cmd, &r.readTime)
	return cmd
}

func (r *exportRun) run(cmd *cobra.Command, args []string) error {
	r.job.Project, r.job.ReadTime = orUsualProject(r.job.Project), r.readTime.Time
	path, write := args[0], r.writeManaged
	switch streams := path == standardStream; {
	case r.job.Project == "":
		return errNoProject
	case r.format == "jsonl", r.format == "" && (streams || strings.HasSuffix(path, ".jsonl")):
		write = r.writeLines
	case r.format != "" && r.format != "managed":
		return usagef("--format is %q; give managed or jsonl", r.format)
	case streams:
		return usagef("a managed export is a folder, so it cannot go to standard output; give --format jsonl")
	}
	target, err := r.target()
	if err != nil {
		return err
	}
	r.node = target
	done, err := withProgress("Exporting", false, func() (int64, int64) { return r.job.Read.Load(), r.job.Expected.Load() }, func() (bulk.Exported, error) {
		return write(cmd.Context(), bulk.NewRemote(target), path, cmd.OutOrStdout())
	})
	out := reportStream(cmd, path)
	switch {
	case err != nil:
		return err
	case r.json:
		return printJSON(out, done)
	default:
		return printCounts(out, "KIND", done.Kinds, fmt.Sprintf("Exported %s, as of %s.", countEntities(done.Kinds.Total()), done.At.Format(time.RFC3339)))
	}
}

func (r *exportRun) filter() exportfile.Filter {
	return exportfile.Filter{Kinds: r.job.Kinds, Namespaces: r.job.Namespaces}
}

// read gives each entity to write, and fails at the end if a name has matched nothing.
func (r *exportRun) read(ctx context.Context, from bulk.Cluster, write func(*pb.Entity) error) (bulk.Exported, error) {
	sieve := exportfile.NewSieve(r.filter())
	done, err := r.job.Run(ctx, from, func(e *pb.Entity) error {
		sieve.Pass(e.GetKey())
		return write(e)
	})
	if err == nil && !r.allowEmpty && !sieve.Satisfied() {
		err = unmatchedExport(ctx, r.node, r.job.Selection, sieve)
	}
	return done, err
}

func (r *exportRun) writeManaged(ctx context.Context, from bulk.Cluster, dir string, _ io.Writer) (done bulk.Exported, err error) {
	// A cluster that cannot be read should leave no folder behind.
	if err := r.job.Begin(ctx, from); err != nil {
		return done, err
	}
	_, absent := os.Lstat(dir)
	w, err := exportfile.Create(filepath.Clean(dir), r.filter())
	if err != nil {
		return done, err
	}
	if done, err = r.read(ctx, from, w.Write); err != nil {
		left := w.Discard()
		if left == nil && absent != nil {
			left = os.Remove(dir)
		}
		return done, errors.Join(err, left)
	}
	_, err = w.Finish()
	return done, errors.Join(err, w.Close())
}

func (r *exportRun) writeLines(ctx context.Context, from bulk.Cluster, path string, stdout io.Writer) (done bulk.Exported, err error) {
	err = writeWhole(path, stdout, func(out io.Writer) error {
		w := exportfile.NewJSONLinesWriter(out)
		done, err = r.read(ctx, from, w.Write)
		return cmp.Or(err, w.Flush())
	})
	return done, err
}
