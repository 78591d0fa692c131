package main

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/kindred-db/kindred/internal/base/sched"
	"github.com/kindred-db/kindred/internal/client/dial"
	"github.com/kindred-db/kindred/internal/opsapi"
)

const purgeGoesOn = "The purge finishes by itself, and `kindred purge --wait` waits for that"

func purgeCommand() *cobra.Command {
	var client clientFlags
	var yes, onlyWait bool
	cmd := &cobra.Command{
		Use:   "purge",
		Short: "Give up all history, and remove what was deleted from every node's files",
		Long: "Give up all history before now, and return once no member's files hold the keys or values of anything deleted\n" +
			"before it. Nothing can then be read or reverted as of an earlier time. It ends open transactions and older positions\n" +
			"of the change feed, rewrites each node's store in turn, and removes set-aside copies. It does not reach backups.",
		Example:     "  kindred purge --yes",
		Args:        cobra.NoArgs,
		Annotations: map[string]string{flagsOnly: "yes wait"},
		RunE: func(cmd *cobra.Command, _ []string) error {
			node, err := client.target()
			if err != nil {
				return err
			}
			method := http.MethodPost
			switch {
			case onlyWait:
				method = http.MethodGet
			case !yes:
				return usagef("a purge gives up all history, and cannot be undone; give --yes to go ahead")
			}
			status, err := dial.Call[opsapi.PurgeStatus](cmd.Context(), node, method, opsapi.PurgePath, struct{}{})
			if err == nil {
				status, err = awaitPurge(cmd, node, status)
			}
			switch {
			case err != nil:
			case client.json:
				err = printJSON(cmd.OutOrStdout(), status)
			default:
				_, err = fmt.Fprintf(cmd.OutOrStdout(), "No node holds anything that was deleted before %s.\n", status.At.Time().UTC().Format(time.RFC3339))
			}
			return err
		},
	}
	client.add(cmd.Flags())
	cmd.Flags().BoolVar(&yes, "yes", false, "go ahead; a purge cannot be undone")
	cmd.Flags().BoolVar(&onlyWait, "wait", false, "begin none, and wait for the last purge to finish")
	return cmd
}

func awaitPurge(cmd *cobra.Command, node dial.Target, status opsapi.PurgeStatus) (_ opsapi.PurgeStatus, err error) {
	if status.At == 0 {
		return status, errors.New("the cluster has never been purged")
	}
	for said := ""; !status.Done; {
		if len(status.Absent) > 0 {
			return status, fmt.Errorf("history is given up, but deleted data remains on every node's disk, since %s cannot be reached.\n"+
				"Start or remove each such node. %s", printable(strings.Join(status.Absent, " and ")), purgeGoesOn)
		}
		if status.Remains != "" && status.Remains != said {
			said = status.Remains
			_, _ = fmt.Fprintf(cmd.ErrOrStderr(), "Waiting: %s.\n", printable(said)) // The purge does not depend on it.
		}
		if err = sched.Sleep(cmd.Context(), sched.Real{}, 100*time.Millisecond); err == nil {
			status, err = dial.Call[opsapi.PurgeStatus](cmd.Context(), node, http.MethodGet, opsapi.PurgePath, struct{}{})
		}
		if err != nil {
			return status, fmt.Errorf("%w\n%s", err, purgeGoesOn)
		}
	}
	return status, nil
}
