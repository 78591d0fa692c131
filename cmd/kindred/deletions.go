package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/kindred-db/kindred/internal/base/sched"
	"github.com/kindred-db/kindred/internal/client/dial"
	"github.com/kindred-db/kindred/internal/opsapi"
	"github.com/kindred-db/kindred/placement"
)

// bulkDeleteFlags are those of `kindred delete` with no key.
type bulkDeleteFlags struct {
	kind, query                         string
	wholeNamespace, dryRun, yes, noWait bool
}

func (b *bulkDeleteFlags) add(flags *pflag.FlagSet) {
	flags.StringVar(&b.kind, "kind", "", "delete every entity of this `kind` in the namespace")
	flags.StringVar(&b.query, "query", "", "delete every entity in the namespace that this `GQL` finds")
	flags.BoolVar(&b.dryRun, "dry-run", false, "only count what a bulk deletion would delete")
	flags.BoolVar(&b.yes, "yes", false, "begin a bulk deletion without asking")
	flags.BoolVar(&b.noWait, "no-wait", false, "return once a bulk deletion has begun")
}

func (b *bulkDeleteFlags) check(cmd *cobra.Command, keys []string) error {
	given := cmd.Flags().Changed
	for _, flag := range []string{"kind", "query", "dry-run", "yes", "no-wait"} {
		if given(flag) && len(keys) > 0 {
			return usagef("--%s is for a bulk deletion, which takes no key", flag)
		}
	}
	if len(keys) > 0 {
		return nil
	}
	// An unset variable in a script must not widen the deletion, or turn it on a default.
	for _, flag := range []string{"kind", "query", "namespace", "database", "project"} {
		if given(flag) && cmd.Flag(flag).Value.String() == "" {
			return usagef("--%s is empty; give it a value, or leave it out", flag)
		}
	}
	switch {
	case given("if-version"):
		return usagef("--if-version needs a key")
	case !given("kind") && !given("query") && !given("namespace"):
		return usagef("give a key, --kind, --query, or the --namespace to empty")
	}
	return nil
}

func (b *bulkDeleteFlags) run(cmd *cobra.Command, d *dataFlags) error {
	node, err := d.target()
	if err != nil {
		return err
	}
	ctx, in := cmd.Context(), d.id()
	if in.GetProjectId() == "" {
		return errNoProject
	}
	order := opsapi.DeletionOrder{
		Project: in.GetProjectId(), Database: in.GetDatabaseId(), Namespace: in.GetNamespaceId(), Kind: b.kind, GQL: b.query, WholeNamespace: b.wholeNamespace,
	}
	if order.Counted, err = dial.Call[opsapi.DeletionCount](ctx, node, http.MethodPost, opsapi.DeletionCountPath, order); err != nil {
		return err
	}
	count := order.Counted.Entities
	switch {
	case (b.dryRun || count == 0) && d.json:
		return printJSON(d.out, placement.Deletion{At: order.Counted.At, Expected: count})
	case b.dryRun || count == 0:
		_, err = fmt.Fprintf(d.out, "Found %s to delete. Nothing was changed.\n", countEntities(count))
		return err
	case !b.yes:
		if err := confirm(cmd, fmt.Sprintf("This deletes %s in %s.", countEntities(count), placeOf(order)), fmt.Sprint(count)); err != nil {
			return err
		}
	}
	deletion, err := dial.Call[placement.Deletion](ctx, node, http.MethodPost, opsapi.DeletionsPath, order)
	if err == nil && !b.noWait {
		deletion, err = watchDeletion(ctx, node, deletion)
	}
	switch {
	case err != nil:
		return err
	case d.json:
		err = printJSON(d.out, deletion)
	default:
		err = printDeletion(d.out, deletion)
	}
	if err == nil && deletion.State != placement.DeletionDone && !deletion.Running() {
		err = errors.New("the deletion did not finish")
	}
	return err
}

// placeOf names where an order deletes, which the environment may have chosen.
func placeOf(order opsapi.DeletionOrder) string {
	place := "the default namespace"
	if order.Namespace != "" {
		place = fmt.Sprintf("the namespace %q", order.Namespace)
	}
	if order.Database != "" {
		place += fmt.Sprintf(" of the database %q", order.Database)
	}
	return fmt.Sprintf("%s of the project %q", place, order.Project)
}

// watchDeletion returns a deletion once it has ended.
func watchDeletion(ctx context.Context, node dial.Target, deletion placement.Deletion) (placement.Deletion, error) {
	var deleted atomic.Int64
	id, expected := deletion.ID, deletion.Expected
	return withProgress("Deleting", false, func() (int64, int64) { return deleted.Load(), expected }, func() (placement.Deletion, error) {
		for pause := 5 * time.Millisecond; deletion.Running(); pause = min(2*pause, 500*time.Millisecond) {
			var all []placement.Deletion
			err := sched.Sleep(ctx, sched.Real{}, pause)
			if err == nil {
				all, err = dial.Call[[]placement.Deletion](ctx, node, http.MethodGet, opsapi.DeletionsPath, struct{}{})
			}
			if err != nil {
				return deletion, fmt.Errorf("%w\nThe deletion goes on in the cluster. `kindred deletions` shows it, and `kindred deletions cancel %d` stops it", err, id)
			}
			i := slices.IndexFunc(all, func(d placement.Deletion) bool { return d.ID == id })
			if i < 0 {
				return deletion, fmt.Errorf("deletion %d has ended, and the cluster no longer remembers how", id)
			}
			deletion = all[i]
			deleted.Store(deletion.Deleted)
		}
		return deletion, nil
	})
}

func printDeletion(out io.Writer, d placement.Deletion) (err error) {
	switch d.State {
	case placement.DeletionRunning:
		_, err = fmt.Fprintf(out, "Deletion %d of %s has begun. `kindred deletions` shows its progress.\n", d.ID, countEntities(d.Expected))
	case placement.DeletionDone:
		_, err = fmt.Fprintf(out, "Deleted %s.\n", countEntities(d.Deleted))
	case placement.DeletionCancelled:
		_, err = fmt.Fprintf(out, "Deletion %d was cancelled, after deleting %d of %s.\n", d.ID, d.Deleted, countEntities(d.Expected))
	default:
		_, err = fmt.Fprintf(out, "Deletion %d failed, after deleting %d of %s: its query was refused, and a node's log says why.\n", d.ID, d.Deleted, countEntities(d.Expected))
	}
	return err
}

func deletionsCommand() *cobra.Command {
	var client clientFlags
	cmd := &cobra.Command{
		Use: "deletions", Short: "List and cancel bulk deletions",
		Long:    "List the bulk deletions that `kindred delete` has begun: those that are running, and the last to end.",
		Example: "  kindred deletions\n  kindred deletions cancel 12", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			_, err := askAndPrint(cmd, &client, http.MethodGet, opsapi.DeletionsPath, func(out io.Writer, all []placement.Deletion) error {
				rows := [][]string{{"ID", "STATE", "COUNTED AT", "COUNTED", "DELETED"}}
				for _, d := range all {
					rows = append(rows, []string{fmt.Sprint(d.ID), string(d.State), d.At.Time().UTC().Format(time.RFC3339), fmt.Sprint(d.Expected), fmt.Sprint(d.Deleted)})
				}
				return printTable(out, rows)
			})
			return err
		},
	}
	cmd.AddCommand(&cobra.Command{
		Use: "cancel ID", Short: "Stop a bulk deletion, and wait until it can delete nothing more",
		Example: "  kindred deletions cancel 12", Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if _, err := strconv.ParseUint(args[0], 10, 64); err != nil {
				return usagef("%q is not a deletion's ID; `kindred deletions` shows them", args[0])
			}
			_, err := askAndPrint(cmd, &client, http.MethodDelete, opsapi.DeletionsPath+"/"+args[0], printDeletion)
			return err
		},
	})
	client.add(cmd.PersistentFlags())
	return cmd
}
