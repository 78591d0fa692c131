package main

import (
	"context"

	pb "cloud.google.com/go/datastore/apiv1/datastorepb"
	"github.com/spf13/cobra"
)

func deleteCommand() *cobra.Command {
	var d dataFlags
	var bulk bulkDeleteFlags
	var ifVersion int64
	cmd := &cobra.Command{
		Use:   "delete KEY... | --kind K | --namespace N | --query GQL",
		Short: "Delete entities by key, or in bulk",
		Long: "Delete entities by key, each in turn. Their descendants stay, and a key that has no entity is no error.\n\n" + keyHelp + "\n\n" +
			"With no key, delete a kind, a query's results, or all of a namespace. That runs in the cluster, and goes on\n" +
			"if this command ends: see `kindred deletions`. Entities that are written after they were counted are spared.",
		Example: `  kindred delete --project demo "Book, 'default', Greeting, 7"` + "\n" +
			"  kindred delete --project demo --namespace acme --dry-run\n" +
			`  kindred delete --project demo --query "SELECT * FROM Job WHERE done = true" --yes`,
		Annotations: map[string]string{flagsOnly: "if-version kind query dry-run yes no-wait"},
		Args: func(cmd *cobra.Command, args []string) error {
			// The environment has not been read yet. A namespace that came from there must not be taken for an order to empty it.
			bulk.wholeNamespace = cmd.Flags().Changed("namespace")
			return bulk.check(cmd, args)
		},
	}
	cmd.Flags().Int64Var(&ifVersion, "if-version", 0, "delete only if the entity is still at this `version`")
	bulk.add(cmd.Flags())
	return d.command(cmd, func(ctx context.Context, args []string) error {
		if len(args) == 0 {
			return bulk.run(cmd, &d)
		}
		keys, err := d.keys(args)
		for i := 0; i < len(keys) && err == nil; i++ {
			err = d.commit(ctx, keys[i], onlyAt(ifVersion, &pb.Mutation{Operation: &pb.Mutation_Delete{Delete: keys[i]}}), "Deleted")
		}
		return err
	})
}
