package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"iter"
	"net/http"

	pb "cloud.google.com/go/datastore/apiv1/datastorepb"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/kindred-db/kindred/internal/base/dberr"
	"github.com/kindred-db/kindred/internal/base/plural"
	"github.com/kindred-db/kindred/internal/bulk"
	"github.com/kindred-db/kindred/internal/bulk/exportfile"
	"github.com/kindred-db/kindred/internal/client/dial"
	"github.com/kindred-db/kindred/internal/opsapi"
	"github.com/kindred-db/kindred/placement"
)

// addFilterFlags takes each value whole, since a kind may hold a comma and the default namespace is empty.
func addFilterFlags(flags *pflag.FlagSet, kinds, namespaces *[]string) {
	flags.StringArrayVar(kinds, "kind", nil, "only entities of this `kind`; repeat it for more")
	flags.StringArrayVar(namespaces, "namespace", nil, "only entities in this `namespace`, where '' is the default one; repeat it for more")
}

// filterFlags are never set by variables, which other commands' flags of the same names may use.
const filterFlags = "kind namespace"

type importRun struct {
	clientFlags
	job        bulk.Import
	filter     exportfile.Filter
	allowEmpty bool
}

// importReport leaves out what a token that is limited to projects may not ask.
type importReport struct {
	bulk.Imported
	Mode    *placement.Mode `json:"Mode,omitempty"`
	Indexes *int            `json:"Indexes,omitempty"`
}

func importCommand() *cobra.Command {
	var r importRun
	cmd := &cobra.Command{
		Use:   "import PATH",
		Short: "Import a managed export or a JSON Lines file",
		Long: "Import Google's managed export format, or JSON Lines, from this machine. PATH is an export's folder or\n" +
			"metadata file, a JSON Lines file, or - for JSON Lines on standard input.\n\n" +
			"Entities replace those with the same keys, so an import that was interrupted can be run again.\n" +
			"It is free of the ceiling on commits, and the IDs that it brings are never allocated afterwards.",
		Example:     "  kindred import --project shop ./export\n  kindred import --project shop --kind Order fixtures.jsonl",
		Args:        cobra.ExactArgs(1),
		Annotations: map[string]string{flagsOnly: filterFlags},
		RunE:        r.run,
	}
	r.add(cmd.Flags())
	cmd.Flags().StringVar(&r.job.Project, "project", "", "move the keys into this `project` (default $DATASTORE_PROJECT_ID, or else the one that each names)")
	cmd.Flags().StringVar(&r.job.Database, "database", "", "move the keys into this `database`")
	addFilterFlags(cmd.Flags(), &r.filter.Kinds, &r.filter.Namespaces)
	addAllowEmptyFlag(cmd.Flags(), &r.allowEmpty)
	return cmd
}

func (r *importRun) run(cmd *cobra.Command, args []string) error {
	target, err := r.target()
	if err != nil {
		return err
	}
	r.job.Project = orUsualProject(r.job.Project)
	if isPipe(args[0]) {
		return readStream(cmd, args[0], func(name string, in io.Reader) error {
			sieve := exportfile.NewSieve(r.filter)
			return r.load(cmd, target, sieve, sieve.Apply(exportfile.ReadJSONLines(name, in)), false, func() (int64, int64) { return r.job.Written.Load(), 0 })
		})
	}
	source, err := exportfile.Open(args[0])
	if err != nil {
		return err
	}
	defer func() { _ = source.Close() }() // It was only read.
	sieve := source.Select(r.filter)
	if err := r.lookAhead(cmd.Context(), source, sieve); err != nil {
		return err
	}
	return r.load(cmd, target, sieve, source.Entities(), true, func() (int64, int64) { return source.BytesRead(), source.Size() })
}

// lookAhead reads a file until each name has matched, so that a mistyped one fails with nothing written.
func (r *importRun) lookAhead(ctx context.Context, source *exportfile.Source, sieve *exportfile.Sieve) error {
	if r.allowEmpty {
		return nil
	}
	for _, err := range source.Entities() {
		if err = cmp.Or(err, ctx.Err()); err != nil || sieve.Satisfied() {
			return err
		}
	}
	return unmatchedImport(sieve)
}

// load imports the entities and prints the report. inBytes and measure are withProgress's.
func (r *importRun) load(cmd *cobra.Command, target dial.Target, sieve *exportfile.Sieve, entities iter.Seq2[*pb.Entity, error], inBytes bool, measure func() (int64, int64)) (err error) {
	var report importReport
	if err := report.describeCluster(cmd, target); err != nil && !dberr.Is(err, dberr.Denied) {
		return err
	}
	report.Imported, err = withProgress("Importing", inBytes, measure, func() (bulk.Imported, error) {
		return r.job.Run(cmd.Context(), bulk.NewRemote(target), entities)
	})
	switch {
	case err != nil:
		return err
	case !r.allowEmpty && !sieve.Satisfied(): // A pipe cannot be read ahead.
		return fmt.Errorf("%w\n%s imported", unmatchedImport(sieve), plural.Count(report.Kinds.Total(), "entity was", "entities were"))
	case r.json:
		return printJSON(cmd.OutOrStdout(), report)
	}
	return printCounts(cmd.OutOrStdout(), "KIND", report.Kinds, report.String())
}

func (r *importReport) describeCluster(cmd *cobra.Command, target dial.Target) error {
	settings, err := dial.Call[placement.Settings](cmd.Context(), target, http.MethodGet, opsapi.SettingsPath, struct{}{})
	if err != nil {
		return err
	}
	declared, err := listIndexes(cmd.Context(), target)
	r.Mode, r.Indexes = &settings.Mode, new(len(declared))
	return err
}

func (r *importReport) String() string {
	text := "Imported " + countEntities(r.Kinds.Total()) + "."
	if len(r.Skipped) > 0 {
		text += fmt.Sprintf(" Skipped %d of the reserved kinds %q.", r.Skipped.Total(), r.Skipped.Names())
	}
	if r.Mode == nil {
		return text
	}
	text += fmt.Sprintf("\nThe cluster is in %s mode, with %s.", r.Mode, countIndexes(*r.Indexes))
	if *r.Mode == placement.Classic {
		text += "\nAn application from Google's service today expects strong queries: kindred config --mode firestore"
	}
	return text
}

func countEntities(n int64) string { return plural.Count(n, "entity", "entities") }

func countIndexes(n int) string { return plural.Count(n, "composite index", "composite indexes") }
