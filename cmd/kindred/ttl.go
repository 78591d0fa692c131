package main

import (
	"fmt"
	"io"
	"net/http"
	"net/url"
	"time"

	"github.com/spf13/cobra"

	"github.com/kindred-db/kindred/internal/base/plural"
	"github.com/kindred-db/kindred/internal/base/timespan"
	"github.com/kindred-db/kindred/internal/client/dial"
	"github.com/kindred-db/kindred/internal/opsapi"
	"github.com/kindred-db/kindred/placement"
)

func ttlCommand() *cobra.Command {
	var client clientFlags
	list := func(cmd *cobra.Command, _ []string) error {
		_, err := askAndPrint(cmd, &client, http.MethodGet, opsapi.TTLPath, printPolicies)
		return err
	}
	cmd := &cobra.Command{
		Use: "ttl", Short: "List, set and remove TTL policies, which delete expired entities",
		Long:    "Manage the cluster's TTL policies. A kind has at most one, which serves every project, database and namespace.",
		Example: "  kindred ttl set Session expires\n  kindred ttl list\n  kindred ttl remove Session",
		Args:    cobra.NoArgs, RunE: list,
	}
	cmd.AddCommand(ttlSetCommand(&client), &cobra.Command{
		Use: "list", Short: "List the policies", Example: "  kindred ttl list --json", Args: cobra.NoArgs, RunE: list,
	}, &cobra.Command{
		Use: "remove KIND", Short: "Remove a kind's policy, and wait until it can delete nothing more",
		Example: "  kindred ttl remove Session", Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			_, err := askAndPrint(cmd, &client, http.MethodDelete, opsapi.TTLPath+"?kind="+url.QueryEscape(args[0]), func(out io.Writer, p placement.TTLPolicy) error {
				_, err := fmt.Fprintf(out, "Entities of kind %s no longer expire.\n", printable(p.Kind))
				return err
			})
			return err
		},
	})
	client.add(cmd.PersistentFlags())
	return cmd
}

func printPolicies(out io.Writer, all []opsapi.TTLStatus) error {
	rows := [][]string{{"KIND", "PROPERTY", "OFFSET", "STATE"}}
	for _, p := range all {
		rows = append(rows, []string{printable(p.Kind), printable(p.Property), timespan.Format(p.Offset()), string(p.State)})
	}
	return printTable(out, rows)
}

func ttlSetCommand(client *clientFlags) *cobra.Command {
	var given span
	var dryRun bool
	cmd := &cobra.Command{
		Use: "set KIND PROPERTY", Short: "Delete a kind's entities once the time in a property has passed",
		Long: "Delete a kind's entities once the time in a property, and then --offset, have passed. Entities that are\n" +
			"due already go at once. One whose property is missing, or is not a timestamp, never expires. Descendants stay.",
		Example:     "  kindred ttl set Session expires\n  kindred ttl set Event created --offset 30d --dry-run",
		Args:        cobra.ExactArgs(2),
		Annotations: map[string]string{flagsOnly: "offset dry-run"},
		RunE: func(cmd *cobra.Command, args []string) error {
			offset := time.Duration(given)
			if offset%time.Second != 0 {
				return usagef("--offset is %v; give whole seconds", offset)
			}
			node, err := client.target()
			if err != nil {
				return err
			}
			policy := placement.TTLPolicy{Kind: args[0], Property: args[1], OffsetSeconds: int64(offset / time.Second)}
			due, err := dial.Call[opsapi.TTLDue](cmd.Context(), node, http.MethodPost, opsapi.TTLDuePath, policy)
			if err == nil && !dryRun {
				_, err = dial.Call[struct{}](cmd.Context(), node, http.MethodPost, opsapi.TTLPath, policy)
			}
			if err != nil {
				return err
			}
			if client.json {
				return printJSON(cmd.OutOrStdout(), struct {
					placement.TTLPolicy
					opsapi.TTLDue
				}{policy, due})
			}
			_, err = fmt.Fprintln(cmd.OutOrStdout(), describePolicy(policy, due.Due, dryRun))
			return err
		},
	}
	cmd.Flags().Var(&given, "offset", "how long after the property's time an entity expires, such as 12h or 30d")
	cmd.Flags().BoolVar(&dryRun, "dry-run", false, "only say how many entities are due already")
	return cmd
}

func describePolicy(p placement.TTLPolicy, due int64, dryRun bool) string {
	when, already := "at", plural.Count(due, "entity is", "entities are")
	if p.OffsetSeconds > 0 {
		when = timespan.Format(p.Offset()) + " after"
	}
	if dryRun {
		return fmt.Sprintf("%s due already under this policy. Nothing was changed.", already)
	}
	return fmt.Sprintf("Entities of kind %s expire %s the time in %s. %s due already.", printable(p.Kind), when, printable(p.Property), already)
}
