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
	var onlyWaits bool
	cmd := &cobra.Command{
		Use:   "top",
		Short: "List the groups that hit the ceiling or conflict most, and who waits for locks",
		Long: fmt.Sprintf("List the entity groups with the most trouble in the last %d minutes: commits that were\n"+
			"delayed by the ceiling, those of them that were then refused, and transactions lost to conflicts.\n"+
			"Then list the calls that are waiting for a transaction's locks, if any are.\n"+
			"With --json it prints only the groups or, with --waits too, only the waits.", hotspot.Minutes),
		Example: "  kindred top --limit 3\n  kindred top --waits --json",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if limit < 1 || limit > opsapi.MaxTop {
				return usagef("--limit is %d; give a number from 1 to %d", limit, opsapi.MaxTop)
			}
			query, printer := fmt.Sprint("?limit=", limit), printWaits
			if !onlyWaits {
				if _, err := askAndPrint(cmd, &client, http.MethodGet, opsapi.TopPath+query, printTop); err != nil || client.json {
					return err
				}
				printer = printAnyWaits
			}
			_, err := askAndPrint(cmd, &client, http.MethodGet, opsapi.WaitsPath+query, printer)
			return err
		},
	}
	client.add(cmd.Flags())
	cmd.Flags().IntVar(&limit, "limit", 10, "the `number` of groups, and of waits, to list")
	cmd.Flags().BoolVar(&onlyWaits, "waits", false, "list only who waits for whose locks")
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

func printAnyWaits(out io.Writer, waits opsapi.LockWaits) error {
	if waits.Waiting == 0 {
		return nil
	}
	fmt.Fprintln(out)
	return printWaits(out, waits)
}

func printWaits(out io.Writer, waits opsapi.LockWaits) error {
	fmt.Fprintf(out, "Calls waiting for locks: %d\n", waits.Waiting)
	for _, node := range waits.Unheard {
		fmt.Fprintf(out, "Node %s did not answer, so the waits in its groups are unknown.\n", printable(node.Addr))
	}
	if len(waits.Longest) == 0 {
		return nil
	}
	rows := [][]string{{"GROUP", "WAITER", "TO", "WAITED", "HOLDER", "HELD"}}
	for _, w := range waits.Longest {
		verb, holder, held := "read", "those ahead in line", "-"
		if w.Writes {
			verb = "write"
		}
		if w.Holder != nil {
			holder, held = describeLockOwner(*w.Holder), brieflyInSeconds(w.HeldSeconds)
		}
		rows = append(rows, []string{printable(w.Group), describeLockOwner(w.Waiter), verb, brieflyInSeconds(w.WaitedSeconds), holder, held})
	}
	return printTable(out, rows)
}

func describeLockOwner(o opsapi.LockOwner) string {
	if o.Transaction == "" {
		return printable("plain write at " + o.Node.Addr)
	}
	return printable("transaction " + o.Transaction + " at " + o.Node.Addr)
}
