package main

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/kindred-db/kindred/internal/base/sched"
	"github.com/kindred-db/kindred/internal/client/dial"
	"github.com/kindred-db/kindred/internal/model/index"
	"github.com/kindred-db/kindred/internal/model/indexconfig"
	"github.com/kindred-db/kindred/internal/opsapi"
)

// indexesRun is one run of a subcommand of indexes.
type indexesRun struct {
	clientFlags
	noWait, onlyMissing bool
	node                dial.Target
	out                 io.Writer
}

func indexesCommand() *cobra.Command {
	var r indexesRun
	runs := func(run func(context.Context, []string) error) func(*cobra.Command, []string) error {
		return func(cmd *cobra.Command, args []string) (err error) {
			r.out = cmd.OutOrStdout()
			if r.node, err = r.target(); err != nil {
				return err
			}
			return run(cmd.Context(), args)
		}
	}
	cmd := &cobra.Command{
		Use: "indexes", Short: "List, create, delete and suggest composite indexes",
		Long:    "Manage the cluster's composite indexes, which serve every project and database.",
		Example: "  kindred indexes create index.yaml\n  kindred indexes list\n  kindred indexes suggest > index.yaml",
		Args:    cobra.NoArgs, RunE: runs(r.list),
	}
	create := &cobra.Command{
		Use: "create FILE", Short: "Declare the indexes of an index.yaml or datastore-indexes.xml, and wait until they are built",
		Example: "  kindred indexes create index.yaml", Args: cobra.ExactArgs(1), RunE: runs(r.create),
	}
	create.Flags().BoolVar(&r.noWait, "no-wait", false, "return while the indexes are still being built")
	suggest := &cobra.Command{
		Use: "suggest", Short: "Print the index.yaml that the queries seen so far need on Google",
		Long: "Print an index.yaml with the declared indexes and, after them, those that queries have gone without.\n" +
			"Each node remembers its queries until it stops.",
		Example: "  kindred indexes suggest > index.yaml", Args: cobra.NoArgs, RunE: runs(r.suggest),
	}
	suggest.Flags().BoolVar(&r.onlyMissing, "missing", false, "leave out the indexes that are declared")
	cmd.AddCommand(create, suggest, &cobra.Command{
		Use: "list", Short: "List the indexes and how far they are built",
		Example: "  kindred indexes list --json", Args: cobra.NoArgs, RunE: runs(r.list),
	}, &cobra.Command{
		Use: "delete ID...", Short: "Delete indexes",
		Example: "  kindred indexes delete 3", Args: cobra.MinimumNArgs(1), RunE: runs(r.delete),
	})
	r.add(cmd.PersistentFlags())
	return cmd
}

func listIndexes(ctx context.Context, node dial.Target) ([]opsapi.IndexStatus, error) {
	return dial.Call[[]opsapi.IndexStatus](ctx, node, http.MethodGet, opsapi.IndexesPath, struct{}{})
}

func (r *indexesRun) list(ctx context.Context, _ []string) error {
	all, err := listIndexes(ctx, r.node)
	if err != nil {
		return err
	}
	return r.print(all)
}

func (r *indexesRun) print(all []opsapi.IndexStatus) error {
	if r.json {
		return printJSON(r.out, all)
	}
	rows := [][]string{{"ID", "STATE", "INDEX"}}
	for _, s := range all {
		state := string(s.State)
		if s.State == opsapi.IndexCreating {
			state += " (" + countEntities(s.Walked) + ")"
		}
		rows = append(rows, []string{fmt.Sprint(s.ID), state, printable(s.Summary())})
	}
	for _, s := range all {
		if s.Problem != "" {
			rows = append(rows, []string{printable(s.Problem)})
		}
	}
	return printTable(r.out, rows)
}

func (r *indexesRun) create(ctx context.Context, args []string) error {
	wanted, err := indexconfig.Load(args[0])
	if err != nil {
		return err
	}
	if _, err := dial.Call[[]index.Definition](ctx, r.node, http.MethodPost, opsapi.IndexesPath, wanted); err != nil {
		return err
	}
	list := func(ctx context.Context) ([]opsapi.IndexStatus, error) {
		all, err := listIndexes(ctx, r.node)
		return slices.DeleteFunc(all, func(s opsapi.IndexStatus) bool { return !slices.ContainsFunc(wanted, s.Equal) }), err
	}
	var all []opsapi.IndexStatus
	if r.noWait {
		all, err = list(ctx)
	} else {
		all, err = opsapi.PollIndexes(ctx, sched.Real{}, list)
	}
	if err == nil {
		err = r.print(all)
	}
	if err != nil {
		return err
	}
	return opsapi.IndexFailure(all)
}

func (r *indexesRun) delete(ctx context.Context, args []string) error {
	for _, id := range args {
		if _, err := strconv.ParseUint(id, 10, 64); err != nil {
			return usagef("%q is not an index's ID; `kindred indexes list` shows them", id)
		}
	}
	for _, id := range args {
		d, err := dial.Call[index.Definition](ctx, r.node, http.MethodDelete, opsapi.IndexesPath+"/"+id, struct{}{})
		if err == nil && r.json {
			err = printJSON(r.out, d)
		} else if err == nil {
			_, err = fmt.Fprintf(r.out, "Deleted index %d, %s\n", d.ID, printable(d.Summary()))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (r *indexesRun) suggest(ctx context.Context, _ []string) error {
	needed := []index.Definition{}
	if !r.onlyMissing {
		declared, err := listIndexes(ctx, r.node)
		if err != nil {
			return err
		}
		for _, s := range declared {
			needed = append(needed, s.Definition)
		}
	}
	missing, err := dial.Call[[]index.Definition](ctx, r.node, http.MethodGet, opsapi.SuggestionsPath, struct{}{})
	if err != nil {
		return err
	}
	needed = append(needed, missing...)
	if r.json {
		return printJSON(r.out, needed)
	}
	_, err = r.out.Write(indexconfig.Format(needed))
	return err
}
