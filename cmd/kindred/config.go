package main

import (
	"cmp"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/spf13/cobra"

	"github.com/kindred-db/kindred/internal/base/plural"
	"github.com/kindred-db/kindred/internal/client/dial"
	"github.com/kindred-db/kindred/internal/opsapi"
	"github.com/kindred-db/kindred/placement"
)

func configCommand() *cobra.Command {
	var client clientFlags
	var given settingsFlags
	var readOnly bool
	var factor int
	var leaderZone string
	cmd := &cobra.Command{
		Use:   "config",
		Short: "Show or change the cluster's settings",
		Long: "Show the settings that belong to the cluster, after changing those that flags name.\n" +
			"A change reaches every live node within moments. Open transactions keep the rules that they began under.",
		Example: "  kindred config\n  kindred config --mode firestore\n  kindred config --concurrency optimistic\n  kindred config --group-commit-rate 5\n  kindred config --history 7d\n" +
			"  kindred config --replication-factor 3\n  kindred config --leader-zone eu-west-1a",
		Args: cobra.NoArgs,
		// A node's own variables, such as KINDRED_MODE, must not turn a look into a change.
		Annotations: map[string]string{flagsOnly: "mode concurrency group-commit-rate group-commit-burst require-indexes history read-only replication-factor leader-zone"},
		RunE: func(cmd *cobra.Command, _ []string) error {
			target, err := client.target()
			if err != nil {
				return err
			}
			change := opsapi.SettingsChange{Concurrency: given.concurrency}
			if cmd.Flags().Changed("mode") {
				change.Mode = &given.Mode
			}
			if cmd.Flags().Changed("group-commit-rate") {
				change.CommitRate = &given.CommitRate
			}
			if cmd.Flags().Changed("group-commit-burst") {
				change.CommitBurst = &given.CommitBurst
			}
			if cmd.Flags().Changed("require-indexes") {
				change.RequireIndexes = &given.RequireIndexes
			}
			if cmd.Flags().Changed("history") {
				change.History = &given.History
			}
			if cmd.Flags().Changed("read-only") {
				change.ReadOnly = &readOnly
			}
			if cmd.Flags().Changed("replication-factor") {
				change.Factor = &factor
			}
			if cmd.Flags().Changed("leader-zone") {
				change.LeaderZone = &leaderZone
			}
			method := http.MethodPatch
			if change == (opsapi.SettingsChange{}) {
				method = http.MethodGet
			}
			settings, err := dial.Call[opsapi.Settings](cmd.Context(), target, method, opsapi.SettingsPath, change)
			if err != nil {
				return err
			}
			if client.json {
				return printJSON(cmd.OutOrStdout(), settings)
			}
			return printSettings(cmd.OutOrStdout(), settings)
		},
	}
	client.add(cmd.Flags())
	given.add(cmd.Flags(), placement.Settings{})
	cmd.Flags().BoolVar(&readOnly, "read-only", false, "refuse every write, and return once those under way have ended; --read-only=false lifts that")
	cmd.Flags().IntVar(&factor, "replication-factor", 0, "`copies` to keep: 1, 3 or 5. They are made or dropped while the cluster serves")
	cmd.Flags().StringVar(&leaderZone, "leader-zone", "", "`zone` whose nodes lead the groups that they hold; an empty one spreads leaders over all nodes")
	cmd.Flags().Lookup("mode").DefValue = "" // A setting that is not named stays as it is.
	cmd.Flags().Lookup("history").DefValue = ""
	return cmd
}

func printSettings(out io.Writer, s opsapi.Settings) error {
	var text strings.Builder
	for _, flag := range append(s.Flags(),
		placement.Flag{Name: "--read-only", Value: fmt.Sprint(s.ReadOnly)},
		placement.Flag{Name: "--replication-factor", Value: fmt.Sprint(s.Factor)},
		placement.Flag{Name: "--leader-zone", Value: cmp.Or(s.LeaderZone, `""`)},
	) {
		fmt.Fprintf(&text, "%-22s %s\n", flag.Name, flag.Value)
	}
	if s.SlotsResizing > 0 {
		fmt.Fprintf(&text, "\n%s yet to reach that replication factor. `kindred status` shows the progress.\n", plural.Count(s.SlotsResizing, "slot has", "slots have"))
	}
	_, err := io.WriteString(out, text.String())
	return err
}
