// Command jepsen is the program behind scripts/jepsen and the scripts beside it.
package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/kindred-db/kindred/internal/testkit/checker"
	"github.com/kindred-db/kindred/internal/testkit/jepsen"
	"github.com/kindred-db/kindred/internal/testkit/jepsen/compose"
	"github.com/kindred-db/kindred/internal/testkit/nemesis"
	"github.com/kindred-db/kindred/internal/testkit/workload"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	root := runCommand()
	root.AddCommand(checkCommand(), failoverCommand(), healCommand(),
		harmCommand("partition", "Cut a node of the compose cluster from its peers, but not from clients", (*compose.Container).Isolate),
		harmCommand("pause", "Freeze a node of the compose cluster", (*compose.Container).Freeze),
		harmCommand("kill", "Kill a node of the compose cluster", (*compose.Container).Kill))
	err := root.ExecuteContext(ctx)
	stop()
	if err != nil {
		os.Exit(1)
	}
}

func runCommand() *cobra.Command {
	var o jepsen.Options
	cmd := &cobra.Command{
		Use:               "jepsen",
		Short:             "Run workloads against a real cluster under faults, and check what clients saw",
		Args:              cobra.NoArgs,
		SilenceUsage:      true,
		CompletionOptions: cobra.CompletionOptions{DisableDefaultCmd: true},
		RunE: func(cmd *cobra.Command, _ []string) error {
			if o.Seed == 0 {
				o.Seed = 1 + rand.Uint64N(1e9)
			}
			if o.Dir == "" {
				o.Dir = filepath.Join("jepsen-out", time.Now().Format("20060102-150405"))
			}
			return jepsen.Run(cmd.Context(), o, cmd.OutOrStdout())
		},
	}
	flags := cmd.Flags()
	flags.StringSliceVar(&o.Workloads, "workload", []string{jepsen.AllWorkloads}, fmt.Sprintf("all, or some of %v", workload.Names(true)))
	flags.StringSliceVar(&o.Nemeses, "nemesis", []string{nemesis.Mixed}, fmt.Sprintf("some of %v", nemesis.Names()))
	flags.DurationVar(&o.Time, "time", 2*time.Minute, "how long clients work, shared among the workloads")
	flags.StringVar(&o.Target, "target", "local", "local processes, or compose")
	flags.IntVar(&o.Nodes, "nodes", 3, "number of nodes")
	flags.IntSliceVar(&o.Factors, "factors", nil, "replication factors to go through in each round, such as 1,3,5,3")
	flags.StringVar(&o.Mode, "mode", "classic", "classic or firestore")
	flags.StringVar(&o.Concurrency, "concurrency", "", "pessimistic or optimistic (default pessimistic in firestore mode)")
	flags.DurationVar(&o.LinkDelay, "link-delay", 0, "the nodes' link delay")
	flags.Float64Var(&o.CommitRate, "group-commit-rate", 0, "the cluster's ceiling on commits to one group each second (default none)")
	flags.IntVar(&o.Clients, "clients", 0, "concurrent clients (default three a node)")
	flags.Uint64Var(&o.Seed, "seed", 0, "seed of the fault schedule (default random)")
	flags.StringVar(&o.Dir, "out", "", "directory for histories, reports and logs (default jepsen-out/TIME)")
	addLimitFlags(cmd, &o.Limits)
	return cmd
}

func addLimitFlags(cmd *cobra.Command, limits *checker.Limits) {
	cmd.Flags().DurationVar(&limits.Timeout, "check-timeout", time.Minute, "how long the search for a linearization may take")
}

func checkCommand() *cobra.Command {
	var limits checker.Limits
	cmd := &cobra.Command{
		Use:   "check HISTORY",
		Short: "Check a saved history again",
		Args:  cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			return jepsen.Recheck(args[0], limits, cmd.OutOrStdout())
		},
	}
	addLimitFlags(cmd, &limits)
	return cmd
}

func failoverCommand() *cobra.Command {
	var groups int
	cmd := &cobra.Command{
		Use:   "failover",
		Short: "Measure the slowest write through a surviving node after a kill and after a freeze",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return jepsen.Failover(cmd.Context(), groups, cmd.OutOrStdout())
		},
	}
	cmd.Flags().IntVar(&groups, "groups", 100_000, "entity groups to store first")
	return cmd
}

func harmCommand(name, summary string, harm func(*compose.Container, context.Context) error) *cobra.Command {
	return &cobra.Command{
		Use:       name + " " + strings.Join(compose.Services, "|"),
		Short:     summary,
		ValidArgs: compose.Services,
		Args:      cobra.MatchAll(cobra.ExactArgs(1), cobra.OnlyValidArgs),
		RunE: func(cmd *cobra.Command, args []string) error {
			project, err := compose.Open(cmd.Context())
			if err != nil {
				return err
			}
			container, err := project.Container(cmd.Context(), args[0])
			if err != nil {
				return err
			}
			return harm(container, cmd.Context())
		},
	}
}

func healCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "heal",
		Short: "Undo every partition, pause and kill in the compose cluster",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			project, err := compose.Open(cmd.Context())
			if err != nil {
				return err
			}
			return project.Heal(cmd.Context())
		},
	}
}
