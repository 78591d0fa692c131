// Command soak is the program behind scripts/soak.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"
	"time"

	"github.com/spf13/cobra"
)

type options struct {
	tree, out string
	time      time.Duration
	firstSeed uint64
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := command().ExecuteContext(ctx)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func command() *cobra.Command {
	var o options
	cmd := &cobra.Command{
		Use:           "soak",
		Short:         "Run the planted faults, the simulator's seeds and the real faults, and give one verdict",
		Args:          cobra.NoArgs,
		SilenceUsage:  true,
		SilenceErrors: true,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if o.time <= 0 {
				return fmt.Errorf("--time must be positive, not %v", o.time)
			}
			if o.firstSeed == 0 {
				o.firstSeed = 1 + rand.Uint64N(1e9)
			}
			if o.out == "" {
				o.out = filepath.Join("soak-out", time.Now().Format("20060102-150405"))
			}
			return soak(cmd.Context(), o, cmd.OutOrStdout())
		},
	}
	flags := cmd.Flags()
	flags.DurationVar(&o.time, "time", 20*time.Minute, "how long the whole run may take")
	flags.Uint64Var(&o.firstSeed, "first", 0, "the first of the simulator's seeds (default random)")
	flags.StringVar(&o.out, "out", "", "directory for logs and histories (default soak-out/TIME)")
	flags.StringVar(&o.tree, "tree", ".", "the checkout to test")
	return cmd
}

// soak prints the verdict if it is a pass, and otherwise returns it.
func soak(ctx context.Context, o options, out io.Writer) (err error) {
	ctx, cancel := context.WithTimeout(ctx, o.time)
	defer cancel()
	commit, err := describeCommit(ctx, o.tree)
	if err != nil {
		return err
	}
	w, err := newWorkspace(ctx, o.tree, o.out, out)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, w.remove()) }()
	fmt.Fprintf(out, "Testing %s for up to %v, with logs in %s\n", commit, o.time, o.out)

	worst := runPhases(ctx, out, []phase{
		{"planted faults", 1, w.plantFaults},
		{"seeds", 0.4, func(ctx context.Context, end time.Time) (string, error) { return w.runSeeds(ctx, end, o.firstSeed) }},
		{"real faults", 1, func(ctx context.Context, end time.Time) (string, error) {
			return w.attackClusters(ctx, end, roundLength(o.time))
		}},
	})
	if worst != passed {
		return fmt.Errorf("%s %s", worst, commit)
	}
	fmt.Fprintln(out, worst, commit)
	return nil
}
