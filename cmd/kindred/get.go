package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	pb "cloud.google.com/go/datastore/apiv1/datastorepb"
	"github.com/spf13/cobra"

	"github.com/kindred-db/kindred/internal/bulk/exportfile"
	"github.com/kindred-db/kindred/query/gql"
)

func getCommand() *cobra.Command {
	var d dataFlags
	cmd := d.command(&cobra.Command{
		Use:   "get KEY...",
		Short: "Print entities by key",
		Long: "Print entities by key, and exit with status 1 if any does not exist.\n" +
			"With --json each is one line in the API's form, which 'kindred put' reads back exactly.\n\n" + keyHelp,
		Example: `  kindred get --project demo "Book, 'default', Greeting, 7"`,
		Args:    cobra.MinimumNArgs(1),
	}, d.get)
	d.addConsistency(cmd)
	return cmd
}

func (d *dataFlags) get(ctx context.Context, args []string) error {
	keys, err := d.keys(args)
	if err != nil {
		return err
	}
	var missing error
	for _, key := range keys {
		resp, err := d.store.Lookup(ctx, &pb.LookupRequest{
			ProjectId: key.GetPartitionId().GetProjectId(), DatabaseId: key.GetPartitionId().GetDatabaseId(),
			Keys: []*pb.Key{key}, ReadOptions: d.readOptions(),
		})
		if err == nil && len(resp.GetFound()) == 0 {
			missing = errors.Join(missing, fmt.Errorf("%s does not exist", d.format(key)))
		} else if err == nil {
			err = d.printEntity(resp.GetFound()[0])
		}
		if err != nil {
			return err
		}
	}
	return missing
}

func (d *dataFlags) printEntity(found *pb.EntityResult) error {
	if d.json {
		return d.printLines([]*pb.Entity{found.GetEntity()})
	}
	fmt.Fprintf(d.out, "%s at version %d\n", d.format(found.GetEntity().GetKey()), found.GetVersion())
	var rows [][]string
	properties := found.GetEntity().GetProperties()
	for _, name := range slices.Sorted(maps.Keys(properties)) {
		value := printable(gql.FormatValue(properties[name], d.id()))
		if properties[name].GetExcludeFromIndexes() {
			value += " (not indexed)"
		}
		rows = append(rows, []string{"", printable(name), value})
	}
	return printTable(d.out, rows)
}

func (d *dataFlags) printLines(entities []*pb.Entity) error {
	lines := exportfile.NewJSONLinesWriter(d.out)
	for _, e := range entities {
		if err := lines.Write(e); err != nil {
			return err
		}
	}
	return lines.Flush()
}
