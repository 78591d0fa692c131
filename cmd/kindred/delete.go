package main

import (
	"context"

	pb "cloud.google.com/go/datastore/apiv1/datastorepb"
	"github.com/spf13/cobra"
)

func deleteCommand() *cobra.Command {
	var d dataFlags
	var ifVersion int64
	cmd := &cobra.Command{
		Use:         "delete KEY...",
		Short:       "Delete entities by key",
		Long:        "Delete entities by key, each in turn. Their descendants stay, and a key that has no entity is no error.\n\n" + keyHelp,
		Example:     `  kindred delete --project demo "Book, 'default', Greeting, 7"`,
		Args:        cobra.MinimumNArgs(1),
		Annotations: map[string]string{flagsOnly: "if-version"},
	}
	cmd.Flags().Int64Var(&ifVersion, "if-version", 0, "delete only if the entity is still at this `version`")
	return d.command(cmd, func(ctx context.Context, args []string) error {
		keys, err := d.keys(args)
		for i := 0; i < len(keys) && err == nil; i++ {
			err = d.commit(ctx, keys[i], onlyAt(ifVersion, &pb.Mutation{Operation: &pb.Mutation_Delete{Delete: keys[i]}}), "Deleted")
		}
		return err
	})
}
