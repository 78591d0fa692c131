package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/kindred-db/kindred/internal/base/dberr"
	"github.com/kindred-db/kindred/internal/base/plural"
	"github.com/kindred-db/kindred/internal/client/dial"
	"github.com/kindred-db/kindred/internal/opsapi"
	"github.com/kindred-db/kindred/raftgroup"
)

// seatHelp explains the words in which placement is shown.
const seatHelp = "Data is divided into slots. A seat is one copy of a slot, and a home is the seat that leads it."

func statusCommand() *cobra.Command {
	var client clientFlags
	var wait time.Duration
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Show the nodes, their seats and their lag",
		Long: "Show the nodes, their seats and their lag, and how many more of them can be lost.\n" + seatHelp + "\n\n" +
			"With --wait, exit with status 0 as soon as the cluster is healthy, or with 1 if that time passes first.\n" +
			"Healthy means that no node refuses commits or strong reads, that every seat is filled by a live\n" +
			"node that has caught up, and that no seat is moving.",
		Example: "  kindred status\n  kindred status --addr 127.0.0.1:8082 --wait 30s",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			target, err := client.target()
			if err != nil {
				return err
			}
			if wait < 0 {
				return usagef("--wait is %v; give a time such as 30s", wait)
			}
			status, err := awaitHealth(cmd.Context(), target, wait)
			if err != nil {
				return err
			}
			if client.json {
				err = printJSON(cmd.OutOrStdout(), status)
			} else {
				err = printStatus(cmd.OutOrStdout(), status)
			}
			if wait > 0 && !status.Healthy {
				err = errors.Join(err, fmt.Errorf("not healthy after %v: %s", wait, strings.Join(status.Problems, "; ")))
			}
			return err
		},
	}
	client.add(cmd.Flags())
	cmd.Flags().DurationVar(&wait, "wait", 0, "wait up to this `time` for the cluster to be healthy, and fail if it is not")
	return cmd
}

// awaitHealth returns the first healthy status, or else the last answer.
func awaitHealth(ctx context.Context, target dial.Target, wait time.Duration) (opsapi.Status, error) {
	const pause, answerTime = 200 * time.Millisecond, 10 * time.Second
	end := time.Now().Add(wait)
	for {
		asking, cancel := context.WithTimeout(ctx, answerTime)
		status, err := dial.Call[opsapi.Status](asking, target, http.MethodGet, opsapi.StatusPath, struct{}{})
		cancel()
		if status.Healthy || (err != nil && !dberr.Is(err, dberr.Unavailable)) || !time.Now().Before(end) {
			return status, err
		}
		select {
		case <-time.After(min(pause, time.Until(end))):
		case <-ctx.Done():
			return status, ctx.Err()
		}
	}
}

func printStatus(out io.Writer, s opsapi.Status) error {
	fmt.Fprintf(out, "Cluster %s, %s mode, %s concurrency, replication factor %d", s.Cluster, s.Settings.Mode, s.Settings.Concurrency, s.Factor)
	if s.LeaderZone != "" {
		fmt.Fprintf(out, ", leaders in zone %s", s.LeaderZone)
	}
	fmt.Fprint(out, "\n\n")
	if s.SlotsPerNamespace != 0 {
		fmt.Fprintf(out, "Each namespace lives in %s.\n\n", plural.Count(s.SlotsPerNamespace, "slot", "slots"))
	}
	rows := [][]string{{"NODE", "ADDRESS", "ZONE", "STATE", "VERSION", "SEATS", "HOMES", "AWAKE", "BEHIND IN", "LAG"}}
	for _, n := range s.Nodes {
		version, awake, groups := "-", "-", strconv.Itoa(n.Lag.Groups)
		if n.Figures != nil {
			version, awake = n.Version, strconv.FormatInt(n.AwakeGroups, 10)
		}
		if n.Lag.Groups >= raftgroup.MaxDebtsCounted {
			groups += "+"
		}
		rows = append(rows, []string{
			n.ID, n.Addr, cmp.Or(n.Zone, "-"), strings.TrimSuffix(string(n.State)+", "+n.Fate, ", "), version, strconv.Itoa(n.Seats), strconv.Itoa(n.Homes), awake,
			groups + plural.Of(n.Lag.Groups, " group", " groups"), brieflyInSeconds(n.Lag.Seconds),
		})
	}
	if len(s.Moves) > 0 {
		rows = append(rows, nil, []string{"MOVING FROM", "TO", "COPYING", "TAKING OVER"})
	}
	for _, m := range s.Moves {
		rows = append(rows, []string{cmp.Or(m.From.ID, "the other seats"), m.To.ID, strconv.Itoa(m.Copying), strconv.Itoa(m.TakingOver)})
	}
	if err := printTable(out, rows); err != nil {
		return err
	}
	verdict := "Healthy."
	if !s.Healthy {
		verdict = "Not healthy: " + strings.Join(s.Problems, "; ") + "."
	}
	for _, warning := range s.Warnings {
		verdict += "\nWarning: " + warning + "."
	}
	backup := "none"
	if !s.BackedUp.IsZero() {
		backup = "as of " + s.BackedUp.Format(time.RFC3339)
	}
	_, err := fmt.Fprintf(out, "\n%s\n\n%s\nSlots short of a copy: %d of %d. Nodes that can still be lost: %d.\nLast whole backup: %s.\n%s\n",
		seatHelp, verdict, s.SlotsShort, s.Slots, s.CanLose, backup, describeHistory(s))
	return err
}

func describeHistory(s opsapi.Status) string {
	// The time is rounded up, so that it can be given to --read-time.
	text := fmt.Sprintf("History: kept for %v, readable from %s", s.Settings.History, s.EarliestRead.Add(time.Second-1).Format(time.RFC3339))
	var sizes []uint64
	for _, n := range s.Nodes {
		if n.Figures != nil && n.Disk != nil {
			sizes = append(sizes, n.Disk.HistoryBytes)
		}
	}
	if len(sizes) == 0 {
		return text + "."
	}
	return fmt.Sprintf("%s, taking about %.1f MiB on the fullest node.", text, float64(slices.Max(sizes))/(1<<20))
}
