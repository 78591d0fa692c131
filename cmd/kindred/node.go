package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/spf13/cobra"

	"github.com/kindred-db/kindred/internal/base/dberr"
	"github.com/kindred-db/kindred/internal/base/plural"
	"github.com/kindred-db/kindred/internal/base/sched"
	"github.com/kindred-db/kindred/internal/client/dial"
	"github.com/kindred-db/kindred/internal/opsapi"
	"github.com/kindred-db/kindred/placement"
)

func nodeCommand() *cobra.Command {
	const naming = "\n\nNODE is a peer address, a client address, or the start of an ID that `kindred status` shows.\n" +
		"The moves go on if this command is interrupted; run it again to watch them."
	cmd := &cobra.Command{
		Use:     "node",
		Short:   "Take a node out of a cluster",
		Long:    "Take a node out of a cluster. To add one, run `kindred serve` with --join.",
		Example: "  kindred node drain 127.0.0.1:7084\n  kindred node remove 3f9c --dry-run",
		Args:    cobra.NoArgs,
		RunE:    func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(
		leaveCommand(placement.Drain, "Move a live node's seats to the others", "Once it has none, stop it, and the cluster forgets it."+naming),
		leaveCommand(placement.Remove, "Give up a dead node, and rebuild its seats on the others", "It can return only as a new node, with an empty directory."+naming))
	return cmd
}

type leaveFlags struct {
	clientFlags
	dryRun, cancel bool
}

func leaveCommand(how placement.Departure, short, long string) *cobra.Command {
	var f leaveFlags
	cmd := &cobra.Command{
		Use:     string(how) + " NODE",
		Short:   short,
		Long:    short + ", unless that would lose data or a majority.\n" + seatHelp + "\n" + long,
		Example: fmt.Sprintf("  kindred node %s 127.0.0.1:7084 --dry-run\n  kindred node %[1]s 127.0.0.1:7084", how),
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if f.cancel {
				how = placement.Stay
			}
			return f.run(cmd.Context(), opsapi.LeaveRequest{Node: args[0], How: how, DryRun: f.dryRun}, cmd.OutOrStdout())
		},
	}
	f.add(cmd.Flags())
	cmd.Flags().BoolVar(&f.dryRun, "dry-run", false, "say where the seats would go, and change nothing")
	cmd.Flags().BoolVar(&f.cancel, "cancel", false, "let the node stay after all, and take its share again")
	cmd.MarkFlagsMutuallyExclusive("dry-run", "cancel")
	return cmd
}

func (f *leaveFlags) run(ctx context.Context, req opsapi.LeaveRequest, out io.Writer) error {
	target, err := f.target()
	if err != nil {
		return err
	}
	plan, err := dial.Call[placement.Leaving](ctx, target, http.MethodPost, opsapi.LeavePath, req)
	if err != nil {
		return err
	}
	text := out
	if f.json {
		text = io.Discard
	}
	fmt.Fprintf(text, "Node %s at %s has %s.\n", plan.Node.ID, plan.Node.PeerAddr, plural.Count(plan.Seats, "seat", "seats"))
	for _, r := range plan.Receivers {
		fmt.Fprintf(text, "  %s to node %s at %s\n", plural.Count(r.Seats, "goes", "go"), r.Node.ID, r.Node.PeerAddr)
	}
	outcome := "Nothing was changed."
	switch {
	case req.DryRun:
	case req.How == placement.Stay:
		outcome = "It stays."
	case req.How == placement.Drain:
		outcome, err = "It is drained. Stop it, and the cluster forgets it.", watchLeave(ctx, target, plan, text)
	default:
		outcome, err = "It is removed.", watchLeave(ctx, target, plan, text)
	}
	if err != nil {
		return err
	}
	fmt.Fprintln(text, outcome)
	if f.json {
		return printJSON(out, plan)
	}
	return nil
}

// watchLeave reports progress until the node has no seats.
func watchLeave(ctx context.Context, target dial.Target, plan placement.Leaving, out io.Writer) error {
	const pause, remindEvery = 100 * time.Millisecond, 10 * time.Second
	began := time.Now()
	left, saidAt := plan.Seats, began
	for left > 0 {
		if sched.Sleep(ctx, sched.Real{}, pause) != nil {
			return errors.New("interrupted; the moves go on")
		}
		now, err := dial.Call[opsapi.LeaveProgress](ctx, target, http.MethodGet, opsapi.LeavePath, opsapi.LeaveRequest{Node: plan.Node.ID.String()})
		switch {
		case dberr.Is(err, dberr.NotFound): // The cluster has forgotten it already.
		case err != nil:
			return fmt.Errorf("watch the moves, which go on: %w", err)
		case !now.Leaving:
			return errors.New("someone has called it off")
		}
		if now.Seats != left || time.Since(saidAt) > remindEvery {
			left, saidAt = now.Seats, time.Now()
			fmt.Fprintf(out, "%d of %s moved after %v\n", max(plan.Seats-left, 0), plural.Count(plan.Seats, "seat", "seats"), time.Since(began).Round(pause))
		}
	}
	return nil
}
