package main

import (
	"fmt"
	"io"
	"math"
	"net/http"
	"net/url"
	"time"

	"github.com/spf13/cobra"

	"github.com/kindred-db/kindred/internal/opsapi"
	"github.com/kindred-db/kindred/query/gql"
	"github.com/kindred-db/kindred/raftgroup"
)

func groupCommand() *cobra.Command {
	var client clientFlags
	var partition partitionFlags
	cmd := &cobra.Command{
		Use:   "group KEY",
		Short: "Show the Raft group that holds a key",
		Long: "Show the replicas, term, leader, log positions and commit allowance of the entity group\n" +
			"that a key belongs to. It does not wake the group.\n\n" + keyHelp,
		Example: `  kindred group --project demo "Book, 'default'"`,
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			key, err := partition.key(args[0])
			if err == nil {
				_, err = askAndPrint(cmd, &client, http.MethodGet, opsapi.GroupPath+"?key="+url.QueryEscape(gql.FormatKey(key, nil)), printGroup)
			}
			return err
		},
	}
	client.add(cmd.Flags())
	partition.add(cmd.Flags())
	return cmd
}

func printGroup(out io.Writer, g opsapi.Group) error {
	leader, written := "none known", "never"
	if g.Leader != nil {
		leader = g.Leader.String()
	}
	if !g.Written.IsZero() {
		written = g.Written.Format(time.RFC3339Nano)
	}
	rows := [][]string{
		{"Group", printable(g.Key)}, {"Slot", fmt.Sprint(g.Slot)}, {"Term", fmt.Sprint(g.Term)}, {"Leader", leader},
		{"Written", written}, {"Allowance", describeAllowance(g.Allowance)},
		{}, {"SEAT", "NODE", "STATE", "TERM", "LAST ENTRY", "APPLIED"},
	}
	position := func(p raftgroup.Position) string { return fmt.Sprintf("%d of term %d", p.Index, p.Term) }
	for _, r := range g.Replicas {
		row := []string{fmt.Sprint(r.Seat), r.String(), "asleep", fmt.Sprint(r.Term), position(r.Last), position(r.Applied)}
		if r.Awake {
			row[2] = "awake"
		} else if !r.Up {
			row = append(row[:2], "down", "-", "-", "-")
		}
		rows = append(rows, row)
	}
	return printTable(out, rows)
}

func describeAllowance(a *opsapi.Allowance) string {
	if a == nil {
		return "no ceiling"
	}
	return fmt.Sprintf("%.0f of %d commits, refilled at %v a second", math.Floor(a.Commits), a.Burst, a.PerSecond)
}
