package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/spf13/pflag"

	"github.com/kindred-db/kindred/internal/bulk/exportfile"
	"github.com/kindred-db/kindred/internal/devcluster"
	"github.com/kindred-db/kindred/internal/model/entity"
	"github.com/kindred-db/kindred/placement"
)

// localFlags are the flags of dev and emulator, which run a cluster in one process.
type localFlags struct {
	nodeFlags
	project, seed string
	// saveDir is the emulator's --export-on-exit.
	saveDir string
}

func (f *localFlags) add(flags *pflag.FlagSet, defaults placement.Settings) {
	f.nodeFlags.add(flags, defaults)
	flags.StringVar(&f.seed, "seed", "", "import the managed export or JSON Lines file at this `path` before serving")
	flags.StringVar(&f.project, "project", "", "the `project` that --seed is moved into; clients may use any")
}

func (f *localFlags) config() (devcluster.Config, error) {
	if err := checkProject(f.project); err != nil {
		return devcluster.Config{}, err
	}
	config := devcluster.Config{
		KeepConcurrency: f.settings.concurrency == nil, LinkDelay: f.linkDelay, Seed: f.seed, SeedProject: f.project, SaveDir: f.saveDir,
	}
	if f.saveDir != "" {
		if err := os.MkdirAll(f.saveDir, 0o755); err != nil {
			return config, fmt.Errorf("--export-on-exit: %w", err)
		}
	}
	seed, _ := config.SeedSource()
	err := checkSeed(seed)
	if err != nil {
		return config, fmt.Errorf("--seed: %w", err)
	}
	config.Server, err = f.nodeFlags.config()
	return config, err
}

// checkSeed finds a wrong path before a cluster is made for it.
func checkSeed(path string) error {
	if path == "" {
		return nil
	}
	source, err := exportfile.Open(path)
	if err != nil {
		return err
	}
	return source.Close()
}

func checkProject(project string) error {
	if _, err := entity.NewPartition(project, "", nil); err != nil && project != "" {
		return usagef("--project: %w", err)
	}
	return nil
}

// runLocal runs a cluster until ctx ends. announce is called once it is ready.
func runLocal(ctx context.Context, config devcluster.Config, announce func(*devcluster.Cluster)) error {
	if config.Dir == "" {
		paceHeap()
	}
	cluster, err := devcluster.Start(ctx, config)
	if err != nil {
		return err
	}
	announce(cluster)
	select {
	case <-ctx.Done():
		err = cluster.SaveForNextStart(context.WithoutCancel(ctx))
	case err = <-cluster.Failed():
	}
	return errors.Join(err, cluster.Close())
}

func printExport(out io.Writer, addr string) {
	fmt.Fprintf(out, "\n  export DATASTORE_EMULATOR_HOST=%s\n\n", addr)
}
