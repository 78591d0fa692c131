package main

import (
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/spf13/cobra"

	"github.com/kindred-db/kindred/internal/opsapi"
)

func upgradeCommand() *cobra.Command {
	var client clientFlags
	cmd := &cobra.Command{
		Use:   "upgrade",
		Short: "Show each node's version, and finish an upgrade",
		Long: "Show the cluster's level, each node's version, and what an upgrade still needs. This changes nothing.\n\n" +
			"Nodes send and store only what the cluster's level allows, so they can be restarted on a newer\n" +
			"version one at a time, and go back, until 'kindred upgrade finish' raises the level.",
		Example: "  kindred upgrade\n  kindred upgrade finish",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			_, err := askAndPrint(cmd, &client, http.MethodGet, opsapi.StatusPath, printUpgrade)
			return err
		},
	}
	client.add(cmd.PersistentFlags())
	cmd.AddCommand(&cobra.Command{
		Use:   "finish",
		Short: "Raise the cluster's level, after which no node can go back",
		Long: "Raise the cluster to the highest level that all its nodes have. Every node must be running.\n" +
			"This cannot be undone: older versions then refuse to start or join. It is safe to run again.",
		Example: "  kindred upgrade finish",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			_, err := askAndPrint(cmd, &client, http.MethodPost, opsapi.FinishUpgradePath, printLevelChange)
			return err
		},
	})
	return cmd
}

func printUpgrade(out io.Writer, s opsapi.Status) error {
	fmt.Fprintf(out, "Cluster %s is at level %d.\n\n", s.Cluster, s.Level)
	rows := [][]string{{"NODE", "ADDRESS", "VERSION", "RUNS AT"}}
	var silent, older []string
	for _, n := range s.Nodes {
		if n.Figures == nil {
			rows, silent = append(rows, []string{n.ID, n.Addr, "-", "-"}), append(silent, n.String())
			continue
		}
		rows = append(rows, []string{n.ID, n.Addr, n.Version, n.Levels.String()})
		if n.Levels.Max <= s.Level {
			older = append(older, n.String())
		}
	}
	if err := printTable(out, rows); err != nil {
		return err
	}
	next := "No node has a higher level, so there is no upgrade to finish."
	switch {
	case len(silent) > 0:
		next = fmt.Sprintf("No upgrade can be finished until these answer, or are removed: %s.", strings.Join(silent, ", "))
	case len(older) == 0:
		next = fmt.Sprintf("Every node can follow level %d. Any can still go back, until you run 'kindred upgrade finish'.", s.ReachableLevel())
	case len(older) < len(s.Nodes):
		next = fmt.Sprintf("Any node can still go back. To go on, restart these on the newer version: %s.", strings.Join(older, ", "))
	}
	_, err := fmt.Fprintf(out, "\n%s\n", next)
	return err
}

func printLevelChange(out io.Writer, change opsapi.LevelChange) error {
	text := fmt.Sprintf("Raised the cluster from level %d to level %d.", change.From, change.To)
	if change.From == change.To {
		text = fmt.Sprintf("The cluster is at level %d, and no node has a higher one.", change.To)
	}
	_, err := fmt.Fprintln(out, text)
	return err
}
