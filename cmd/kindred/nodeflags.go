package main

import (
	"cmp"
	"fmt"
	"os"
	"time"

	"github.com/spf13/pflag"

	"github.com/kindred-db/kindred/internal/model/indexconfig"
	"github.com/kindred-db/kindred/internal/node"
	"github.com/kindred-db/kindred/internal/node/indexer"
	"github.com/kindred-db/kindred/internal/server"
	"github.com/kindred-db/kindred/internal/server/googleadmin"
	"github.com/kindred-db/kindred/internal/server/transport"
	"github.com/kindred-db/kindred/placement"
)

// nodeFlags are the flags that every way of running a cluster shares.
type nodeFlags struct {
	logFlags
	settings                 settingsFlags
	linkDelay                time.Duration
	indexFile                string
	filesDir                 string
	globalReads              string
	allowHosts, allowOrigins []string
}

func (n *nodeFlags) add(flags *pflag.FlagSet, defaults placement.Settings) {
	n.settings.add(flags, defaults)
	flags.StringVar(&n.indexFile, "index-file", "", "declare the composite indexes in this `file`, an index.yaml or datastore-indexes.xml")
	flags.StringVar(&n.filesDir, "files-dir", "", "the only `directory` in which the admin API imports and exports")
	flags.DurationVar(&n.linkDelay, "link-delay", 0, "delay replication between nodes by this much each way, to show lag")
	flags.StringVar(&n.globalReads, "global-reads", "local", "the `replica` that a query with no ancestor reads: local, or any live one")
	addWebFlags(flags, &n.allowHosts, &n.allowOrigins)
}

func addWebFlags(flags *pflag.FlagSet, hosts, origins *[]string) {
	flags.StringSliceVar(hosts, "allow-host", nil, "also accept HTTP requests for this `host`")
	flags.StringSliceVar(origins, "allow-origin", nil, "also accept HTTP requests from pages of this `origin`")
}

// config checks the flags. What it returns still needs an engine, a network and a scheduler.
func (n *nodeFlags) config() (server.Config, error) {
	const longestDelay = 5 * time.Second
	settings := n.settings.founding()
	if err := cmp.Or(settings.Validate(), settings.History.Check(shortestHistory)); err != nil {
		return server.Config{}, usageError{err}
	}
	if n.globalReads != "local" && n.globalReads != "any" {
		return server.Config{}, usagef("--global-reads is %q; give local or any", n.globalReads)
	}
	if n.linkDelay < 0 || n.linkDelay > longestDelay {
		return server.Config{}, usagef("--link-delay is %v; give a time from 0 to %v", n.linkDelay, longestDelay)
	}
	if n.filesDir != "" {
		if err := os.MkdirAll(n.filesDir, 0o700); err != nil {
			return server.Config{}, fmt.Errorf("--files-dir: %w", err)
		}
	}
	var declared indexer.Options
	if n.indexFile != "" {
		var err error
		if declared.File, err = indexconfig.Load(n.indexFile); err != nil {
			return server.Config{}, fmt.Errorf("--index-file: %w", err)
		}
	}
	return server.Config{
		Node: node.Config{
			Log: n.logger(), Settings: settings, Indexes: declared, AnyReplica: n.globalReads == "any",
			// A link delay is there to show lag, which a node never has for a group that it leads.
			ScatterRoots: n.linkDelay > 0,
		},
		Files: googleadmin.Files{Dir: n.filesDir},
		API:   transport.Config{AllowHosts: n.allowHosts, AllowOrigins: n.allowOrigins},
	}, nil
}
