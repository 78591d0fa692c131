package main

import (
	"cmp"
	"fmt"
	"io"
	"log/slog"
	"net"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/kindred-db/kindred/internal/devcluster"
	"github.com/kindred-db/kindred/placement"
)

const devNodes = 3

type devFlags struct {
	localFlags
	security        securityFlags
	dataDir, listen string
	inMemory        bool
}

func devCommand() *cobra.Command {
	var f devFlags
	cmd := &cobra.Command{
		Use:   "dev",
		Short: "Run a three-node cluster in one process",
		Long: "Run a three-node cluster in one process, with a real cluster's lag and commit ceiling.\n" +
			"It has the emulator's reset and test controls. Its flags are put in force at every start.",
		Example: "  kindred dev\n  kindred dev --in-memory --link-delay 200ms",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			config, err := f.config()
			if err != nil {
				return err
			}
			return runLocal(cmd.Context(), config, func(c *devcluster.Cluster) { f.announce(cmd.OutOrStdout(), c) })
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&f.dataDir, "data-dir", "kindred-data", "the `directory` that holds the nodes' data")
	flags.BoolVar(&f.inMemory, "in-memory", false, "keep nothing on disk")
	flags.StringVar(&f.listen, "listen", defaultAddr, "the first node's `host:port`; the others take the next two ports, or with port 0 any")
	f.add(flags, placement.DefaultSettings())
	f.security.add(flags)
	f.logFlags.add(flags, slog.LevelWarn)
	return cmd
}

func (f *devFlags) config() (devcluster.Config, error) {
	config, err := f.localFlags.config()
	if err != nil {
		return config, err
	}
	if err := cmp.Or(f.security.allowListening("--listen", f.listen), f.security.secure(&config.Server)); err != nil {
		return config, err
	}
	host, text, _ := net.SplitHostPort(f.listen)
	port, err := strconv.ParseUint(text, 10, 16)
	if err != nil || port+devNodes > 1<<16 {
		return config, usagef("--listen is %q; give a HOST:PORT with two more ports above it", f.listen)
	}
	for range devNodes {
		config.Addrs = append(config.Addrs, net.JoinHostPort(host, fmt.Sprint(port)))
		if port != 0 {
			port++
		}
	}
	config.Nodes = devNodes
	if !f.inMemory {
		config.Dir = f.dataDir
	}
	return config, nil
}

func (f *devFlags) announce(out io.Writer, c *devcluster.Cluster) {
	place := f.dataDir
	if f.inMemory {
		place = "memory"
	}
	fmt.Fprintf(out, "Three nodes are ready on %s, %s and %s, in %s mode, with data in %s.\n", c.Addr(0), c.Addr(1), c.Addr(2), f.settings.Mode, place)
	if f.security.certsDir == "" {
		printExport(out, c.Addr(0))
	} else {
		fmt.Fprintln(out, "They ask for TLS and a token: see kindred token --help and kindred proxy --help.")
	}
	fmt.Fprintf(out, "The console is at %s://%s/console\n", f.security.scheme(), c.Addr(0))
	fmt.Fprintln(out, "Press Ctrl-C to stop.")
}
