package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"github.com/kindred-db/kindred/internal/devcluster"
	"github.com/kindred-db/kindred/internal/model/index"
	"github.com/kindred-db/kindred/internal/model/indexconfig"
	"github.com/kindred-db/kindred/internal/node/service"
	"github.com/kindred-db/kindred/placement"
)

// slowestLink is the link delay of --consistency 0.
const slowestLink = 200 * time.Millisecond

type emulatorFlags struct {
	localFlags
	hostPort, dataDir         string
	onDisk, noDisk, firestore bool
	consistency               float64
}

func emulatorCommand() *cobra.Command {
	var f emulatorFlags
	cmd := &cobra.Command{
		Use:   "emulator",
		Short: "Stand in for Google's Datastore emulator",
		Long: "Stand in for `gcloud beta emulators datastore start`, with the same flags.\n" +
			"Unless asked, no query is stale and no commit is throttled. POST /reset erases the data.",
		Example: "  kindred emulator --no-store-on-disk --host-port localhost:8081\n  $(kindred env-init)",
		Args:    cobra.NoArgs,
		RunE:    func(cmd *cobra.Command, _ []string) error { return f.run(cmd.Context(), cmd.OutOrStdout()) },
	}
	flags := cmd.Flags()
	flags.StringVar(&f.hostPort, "host-port", defaultHostPort, "the `host:port` for clients, over gRPC and HTTP; port 0 takes any")
	flags.StringVar(&f.dataDir, "data-dir", "", "the `directory` for data and WEB-INF/index.yaml (default kindred/emulator in your config directory)")
	flags.BoolVar(&f.noDisk, "no-store-on-disk", false, "keep the data in memory")
	flags.BoolVar(&f.onDisk, "store-on-disk", true, "keep the data in --data-dir")
	flags.Float64Var(&f.consistency, "consistency", 1, "1 makes every query see every commit; a lower `value` makes replicas lag, by 200ms at 0")
	flags.BoolVar(&f.firestore, "use-firestore-in-datastore-mode", false, "the same as --mode firestore")
	flags.StringVar(&f.saveDir, "export-on-exit", "", "export all data to this `directory` on stopping; give it to --seed too, to go on from there")
	flags.Bool("no-legacy", false, "has no effect; gcloud accepts it")
	unthrottled := placement.DefaultSettings()
	unthrottled.CommitRate = 0
	f.add(flags, unthrottled)
	f.logFlags.add(flags, slog.LevelWarn)
	cmd.MarkFlagsMutuallyExclusive("use-firestore-in-datastore-mode", "consistency")
	return cmd
}

func (f *emulatorFlags) run(ctx context.Context, out io.Writer) error {
	host, port, err := splitHostPort(f.hostPort)
	if err != nil {
		return err
	}
	config, err := f.config(net.JoinHostPort(host, port))
	if err != nil {
		return err
	}
	ctx, config.Shutdown = context.WithCancel(ctx)
	defer config.Shutdown()
	return runLocal(ctx, config, func(c *devcluster.Cluster) {
		_, port, _ := net.SplitHostPort(c.Addr(0))
		env := emulatorEnv{HostPort: dialAddr(host, port), Project: f.project}
		if err := env.save(f.dataDir); err != nil {
			config.Server.Node.Log.Info("env-init will not know of this emulator", "cause", err)
		}
		// Launchers of Google's emulator wait for these lines.
		fmt.Fprintf(out, "API endpoint: http://%s\n", env.HostPort)
		printExport(out, env.HostPort)
		fmt.Fprintln(out, "Dev App Server is now running.")
	})
}

func (f *emulatorFlags) config(addr string) (devcluster.Config, error) {
	if !(f.consistency >= 0 && f.consistency <= 1) {
		return devcluster.Config{}, usagef("--consistency is %v; give a number from 0 to 1", f.consistency)
	}
	if f.firestore {
		f.settings.Mode = placement.Firestore
	}
	f.linkDelay = cmp.Or(f.linkDelay, time.Duration((1-f.consistency)*float64(slowestLink)))
	config, err := f.localFlags.config()
	if err != nil {
		return config, err
	}
	config.Addrs, config.Fresh = []string{addr}, f.linkDelay == 0
	config.Server.Node.BatchRows = service.GoogleBatchRows
	config.Server.Files.Wait, config.Server.Files.AnyPath = true, requireLoopback("--host-port", addr, "") == nil

	onDisk := f.onDisk && !f.noDisk
	if !onDisk && f.dataDir == "" {
		return config, nil // Runs that share nothing else should not share an index.yaml.
	}
	dir, err := emulatorDir(f.dataDir)
	if err != nil {
		return config, err
	}
	if onDisk {
		config.Dir = filepath.Join(dir, "kindred")
	}
	return config, f.keepIndexFile(&config, filepath.Join(dir, "WEB-INF", "index.yaml"))
}

// keepIndexFile declares the indexes in a file, and adds to it those that queries go without.
func (f *emulatorFlags) keepIndexFile(config *devcluster.Config, path string) error {
	declared, err := indexconfig.Load(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	indexes, log := &config.Server.Node.Indexes, config.Server.Node.Log
	indexes.File = append(indexes.File, declared...)
	if f.settings.RequireIndexes {
		return nil
	}
	var writing sync.Mutex
	indexes.Suggested = func(d index.Definition) {
		writing.Lock()
		defer writing.Unlock()
		err := os.MkdirAll(filepath.Dir(path), 0o755)
		if err == nil {
			_, err = indexconfig.AddGenerated(path, []index.Definition{d})
		}
		if err != nil {
			log.Warn("a query needs an index that could not be added", "index", d.YAML(), "cause", err)
		}
	}
	return nil
}
