package main

import (
	"bufio"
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
	"github.com/kindred-db/kindred/internal/bulk/backup"
	"github.com/kindred-db/kindred/internal/bulk/exportfile"
	"github.com/kindred-db/kindred/internal/client/dial"
	"github.com/kindred-db/kindred/internal/model/entity"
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
	part       backupPart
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
		Short: "Import a managed export, a JSON Lines file, or part of a backup",
		Long: "Import Google's managed export format, JSON Lines or a backup's entities, from this machine. PATH is an export's\n" +
			"folder or metadata file, a JSON Lines file, a backup, or - for either of those two on standard input.\n" +
			"Of a backup it takes the project and database that it is to write to or, with no project, all of them.\n\n" +
			"Entities replace those with the same keys, so an import that was interrupted can be run again.\n" +
			"It is free of the ceiling on commits, and the IDs that it brings are never allocated afterwards.",
		Example: "  kindred import --project shop ./export\n  kindred import --project shop --kind Order fixtures.jsonl\n" +
			"  kindred import --project shop --namespace acme --into-namespace acme-monday monday.backup",
		Args:        cobra.ExactArgs(1),
		Annotations: map[string]string{flagsOnly: filterFlags + " into-namespace from-project from-database"},
		RunE:        r.run,
	}
	r.add(cmd.Flags())
	cmd.Flags().StringVar(&r.job.Project, "project", "", "move the keys into this `project` (default $DATASTORE_PROJECT_ID, or else the one that each names)")
	cmd.Flags().StringVar(&r.job.Database, "database", "", "move the keys into this `database`")
	cmd.Flags().Func("into-namespace", "move the keys of the one --namespace into this `namespace`", func(name string) error {
		r.job.Namespace = &name
		return nil
	})
	cmd.Flags().StringVar(&r.part.project, "from-project", "", "take this `project` of a backup, if not the one that --project names")
	cmd.Flags().Func("from-database", "take this `database` of a backup, if not the one that --database names", func(name string) error {
		r.part.database = &name
		return nil
	})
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
	switch err := r.checkNamespace(); {
	case err != nil:
		return err
	case isPipe(args[0]):
		return readStream(cmd, args[0], func(name string, in io.Reader) error { return r.importStream(cmd, target, name, bufio.NewReader(in)) })
	case isBackupFile(args[0]):
		return r.importBackup(cmd, target, args[0])
	}
	source, err := exportfile.Open(args[0])
	if err != nil {
		return err
	}
	defer func() { _ = source.Close() }() // It was only read.
	if err := r.checkNoPart(args[0]); err != nil {
		return err
	}
	sieve := source.Select(r.filter)
	if err := r.lookAhead(cmd.Context(), source, sieve); err != nil {
		return err
	}
	return r.load(cmd, target, sieve, source.Entities(), true, func() (int64, int64) { return source.BytesRead(), source.Size() })
}

func (r *importRun) checkNamespace() error {
	into := r.job.Namespace
	if into == nil {
		return nil
	}
	if len(r.filter.Namespaces) != 1 {
		return usagef("--into-namespace needs exactly one --namespace to move, where '' is the default one")
	}
	if _, err := entity.NewPartition("any", "", &pb.PartitionId{NamespaceId: *into}); err != nil || entity.ReservedInKey(*into) {
		return usagef("--into-namespace is %q, which no entity can have as its namespace", *into)
	}
	return nil
}

func (r *importRun) checkNoPart(name string) error {
	if r.part.project != "" || r.part.database != nil {
		return usagef("--from-project and --from-database are for a backup, and %s is not one", name)
	}
	return nil
}

func (r *importRun) importStream(cmd *cobra.Command, target dial.Target, name string, in *bufio.Reader) error {
	sieve, written := exportfile.NewSieve(r.filter), func() (int64, int64) { return r.job.Written.Load(), 0 }
	if backup.Starts(in) {
		return r.load(cmd, target, sieve, r.readBackup(name, in, sieve), false, written)
	}
	if err := r.checkNoPart(name); err != nil {
		return err
	}
	return r.load(cmd, target, sieve, sieve.Apply(exportfile.ReadJSONLines(name, in)), false, written)
}

func (r *importRun) unmatched(sieve *exportfile.Sieve) error {
	return cmp.Or(r.part.unmatched(), unmatchedImport(sieve))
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
		return fmt.Errorf("%w\n%s imported", r.unmatched(sieve), plural.Count(report.Kinds.Total(), "entity was", "entities were"))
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
