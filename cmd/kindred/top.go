package main

import (
	"fmt"
	"io"
	"net/http"

	"github.com/spf13/cobra"

	"github.com/kindred-db/kindred/internal/base/hotspot"
	"github.com/kindred-db/kindred/internal/opsapi"
)

func topCommand() *cobra.Command {
	var client clientFlags
	var limit int
	cmd := &cobra.Command{
		Use:   "top",
		Short: "List the groups that hit the ceiling or conflict most",
		Long: fmt.Sprintf("List the entity groups with the most trouble in the last %d minutes: commits that were\n"+
			"delayed by the ceiling, those of them that were then refused, and transactions lost to conflicts.", hotspot.Minutes),
		Example: "  kindred top --limit 3",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if limit < 1 || limit > opsapi.MaxTop {
				return usagef("--limit is %d; give a number from 1 to %d", limit, opsapi.MaxTop)
			}
			_, err := askAndPrint(cmd, &client, http.MethodGet, fmt.Sprint(opsapi.TopPath, "?limit=", limit), printTop)
			return err
		},
	}
	client.add(cmd.Flags())
	cmd.Flags().IntVar(&limit, "limit", 10, "the `number` of groups to list")
	return cmd
}

func printTop(out io.Writer, top []opsapi.HotGroup) error {
	if len(top) == 0 {
		_, err := fmt.Fprintf(out, "No group has hit the ceiling or had a conflict in the last %d minutes.\n", hotspot.Minutes)
		return err
	}
	rows := [][]string{{"GROUP", "DELAYED", "REFUSED", "CONFLICTS", "ALLOWANCE"}}
	for _, g := range top {
		rows = append(rows, []string{printable(g.Key), fmt.Sprint(g.Delayed), fmt.Sprint(g.Refused), fmt.Sprint(g.Conflicts), describeAllowance(g.Allowance)})
	}
	return printTable(out, rows)
}
