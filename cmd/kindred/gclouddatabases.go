package main

import (
	"cmp"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/kindred-db/kindred/internal/client/dial"
	"github.com/kindred-db/kindred/internal/devcluster"
)

// databaseFlags are those of gcloud's commands about a database.
type databaseFlags struct{ project, database, format string }

func (f *databaseFlags) add(flags *pflag.FlagSet, formats string) {
	flags.StringVar(&f.project, "project", "", "the database's `project` (default the emulator's)")
	flags.StringVar(&f.database, "database", "(default)", "the database's `ID`; all of an emulator's share their settings")
	flags.StringVar(&f.format, "format", "yaml", "print in this `form`: "+formats)
}

// gcloudDatabasesCommand is `gcloud firestore databases`, for a running emulator.
func gcloudDatabasesCommand() *cobra.Command {
	var f databaseFlags
	var concurrency string
	describe := &cobra.Command{
		Use: "describe", Short: "Show the emulator's concurrency mode", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return f.run(cmd.OutOrStdout(), func(emulator dial.Target, path string) (devcluster.Database, error) {
				return dial.Call[devcluster.Database](cmd.Context(), emulator, http.MethodGet, path, struct{}{})
			})
		},
	}
	update := &cobra.Command{
		Use: "update", Short: "Set the emulator's concurrency mode", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if concurrency != "optimistic" && concurrency != "pessimistic" {
				return usagef("--concurrency-mode is %q; give optimistic or pessimistic", concurrency)
			}
			return f.run(cmd.OutOrStdout(), func(emulator dial.Target, path string) (devcluster.Database, error) {
				change := devcluster.Database{ConcurrencyMode: strings.ToUpper(concurrency)}
				op, err := dial.Call[devcluster.Operation[devcluster.Database]](cmd.Context(), emulator, http.MethodPatch, path+"?updateMask=concurrencyMode", change)
				return op.Response, err
			})
		},
	}
	update.Flags().StringVar(&concurrency, "concurrency-mode", "", "optimistic or pessimistic; either `mode` brings Firestore mode with it")
	update.Flags().Bool("async", false, "has no effect; gcloud accepts it")
	databases := &cobra.Command{Use: "databases", Short: "Show or set the emulator's concurrency mode", Hidden: true}
	f.add(databases.PersistentFlags(), "yaml, json, none or value(concurrencyMode)")
	databases.AddCommand(describe, update)
	return databases
}

// reach returns the emulator that clients would use or, failing that, the one that last started, and the database's path there.
func (f *databaseFlags) reach() (emulator dial.Target, path string, _ error) {
	saved, err := loadEnv("")
	if err != nil {
		return emulator, "", err
	}
	emulator, err = credentialFlags{}.reach(cmp.Or(os.Getenv("DATASTORE_EMULATOR_HOST"), saved.HostPort, defaultHostPort))
	if err != nil {
		return emulator, "", err
	}
	project := cmp.Or(f.project, saved.Project)
	if project == "" {
		return emulator, "", usagef("give --project, or run gcloud config set project ID")
	}
	return emulator, "/v1/projects/" + url.PathEscape(project) + "/databases/" + url.PathEscape(f.database), nil
}

func (f *databaseFlags) run(out io.Writer, call func(emulator dial.Target, path string) (devcluster.Database, error)) error {
	show := databaseFormats[f.format]
	if show == nil {
		return usagef("--format is %q; give yaml, json, none or value(concurrencyMode)", f.format)
	}
	emulator, path, err := f.reach()
	if err != nil {
		return err
	}
	database, err := call(emulator, path)
	if err != nil {
		return err
	}
	return show(out, database)
}

var databaseFormats = map[string]func(io.Writer, devcluster.Database) error{
	"none": func(io.Writer, devcluster.Database) error { return nil },
	"json": printJSON[devcluster.Database],
	"yaml": func(out io.Writer, d devcluster.Database) error {
		_, err := fmt.Fprintf(out, "concurrencyMode: %s\nname: %s\ntype: %s\n", d.ConcurrencyMode, d.Name, d.Type)
		return err
	},
	"value(concurrencyMode)": func(out io.Writer, d devcluster.Database) error {
		_, err := fmt.Fprintln(out, d.ConcurrencyMode)
		return err
	},
}
