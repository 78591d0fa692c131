package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/kindred-db/kindred/internal/base/sched"
	"github.com/kindred-db/kindred/internal/kv"
	"github.com/kindred-db/kindred/internal/peer"
	"github.com/kindred-db/kindred/internal/peer/shaped"
	"github.com/kindred-db/kindred/internal/peer/tcpnet"
	"github.com/kindred-db/kindred/internal/server"
	"github.com/kindred-db/kindred/placement"
)

// windDownTime is half of what Docker allows between SIGTERM and SIGKILL.
const windDownTime = 5 * time.Second

type serveFlags struct {
	nodeFlags
	security         securityFlags
	dataDir, listen  string
	peers            tcpnet.Config
	founders, factor int
	perNamespace     int
	zone             string
	cacheMiB         int64
	deadAfter        time.Duration
	slowCall         time.Duration
	given            []string
}

func serveCommand() *cobra.Command {
	var f serveFlags
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Run one node of a cluster",
		Long: "Run one node of a cluster. The same command line restarts it.\n\n" +
			"Settings that change answers seed a new cluster. After that the cluster's own stand.",
		Example: "  kindred serve --mode classic --data-dir n1 --listen 127.0.0.1:8081 --peer-listen 127.0.0.1:7081 \\\n" +
			"    --join 127.0.0.1:7081,127.0.0.1:7082,127.0.0.1:7083 --bootstrap-expect 3",
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			cmd.Flags().Visit(func(given *pflag.Flag) { f.given = append(f.given, "--"+given.Name) })
			return f.serve(cmd.Context())
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&f.dataDir, "data-dir", "", "the `directory` that holds this node's data, and is its identity")
	flags.StringVar(&f.listen, "listen", defaultAddr, "the `host:port` for clients, over gRPC and HTTP")
	flags.StringVar(&f.peers.Listen, "peer-listen", "127.0.0.1:7081", "the `host:port` for other nodes, over TCP and UDP")
	flags.StringVar(&f.peers.Advertise, "advertise", "", "the `host[:port]` that other nodes dial, if not that of --peer-listen")
	flags.StringSliceVar(&f.peers.Join, "join", nil, "peer `addresses` of other nodes; this node's own may be among them")
	flags.IntVar(&f.founders, "bootstrap-expect", 0, "make a new cluster once this `number` of empty nodes have met")
	flags.IntVar(&f.factor, "replication-factor", 0, "`copies` that a new cluster keeps: 1, 3 or 5 (default 3, or 1 for a single founder)")
	flags.IntVar(&f.perNamespace, "slots-per-namespace", 0, "keep each namespace of a new cluster in this `number` of its 240 slots, so that a query asks fewer nodes; it can never be changed (default: all)")
	flags.StringVar(&f.zone, "zone", "", "the `name` of what this node may fail together with; the copies of an entity keep to different zones where they can")
	flags.DurationVar(&f.deadAfter, "dead-after", placement.DefaultDeadAfter, "how long a node may be down before its copies of data are rebuilt on others")
	flags.Int64Var(&f.cacheMiB, "cache-size", kv.DefaultCacheSize>>20, "`MiB` of memory for caching what is on disk")
	flags.DurationVar(&f.slowCall, "slow-call", time.Second, "log the calls that take this long, with where they waited; 0 logs none")
	f.add(flags, placement.DefaultSettings())
	f.security.add(flags)
	f.logFlags.add(flags, slog.LevelInfo)
	_ = cmd.MarkFlagRequired("data-dir") // It fails only for a flag that does not exist.
	return cmd
}

// serve runs the node, and then a new one if the directory turns out to be an old copy.
func (f *serveFlags) serve(ctx context.Context) error {
	const shortestDeadAfter, longestZone = time.Second, 64
	if f.deadAfter < shortestDeadAfter {
		return usagef("--dead-after is %v; give %v or more", f.deadAfter, shortestDeadAfter)
	}
	const largestCacheMiB = 1 << 20
	if f.cacheMiB < 1 || f.cacheMiB > largestCacheMiB {
		return usagef("--cache-size is %d; give a number of MiB from 1 to %d", f.cacheMiB, largestCacheMiB)
	}
	if f.slowCall < 0 {
		return usagef("--slow-call is %v; give a time, or 0", f.slowCall)
	}
	if f.perNamespace < 0 || f.perNamespace > placement.DefaultSlots {
		return usagef("--slots-per-namespace is %d; give a number from 1 to %d, or 0 for all", f.perNamespace, placement.DefaultSlots)
	}
	if len(f.zone) > longestZone {
		return usagef("--zone has %d bytes; give a name of at most %d", len(f.zone), longestZone)
	}
	err := f.run(ctx, f.founders)
	if !errors.Is(err, placement.ErrOldCopy) {
		return err
	}
	aside, failure := server.SetAside(vfs.Default, f.dataDir, time.Now())
	if failure != nil {
		return errors.Join(err, failure)
	}
	f.logger().Warn(placement.ErrOldCopy.Error()+"; joining as a new node. Delete the copy once `kindred status --wait` succeeds", "copy", aside)
	return f.run(ctx, 0) // There is a living cluster, so this node must found none.
}

func (f *serveFlags) run(ctx context.Context, founders int) (err error) {
	config, err := f.config()
	if err != nil {
		return err
	}
	factor, err := placement.Factor(f.founders, f.factor)
	if err != nil {
		return usageError{err}
	}
	if len(f.peers.Join) == 0 && f.founders != 1 {
		return usagef("give --join the peer addresses of the other nodes, or --bootstrap-expect 1 for a cluster of one")
	}
	if err := cmp.Or(f.security.allowListening("--listen", f.listen), f.security.allowListening("--peer-listen", f.peers.Listen), f.security.secure(&config)); err != nil {
		return err
	}
	if c := config.Certs; c != nil {
		f.peers.ServerTLS, f.peers.ClientTLS, f.peers.GossipKey = c.Peers(), c.Peers(), c.Key.Gossip()
	}
	tuneAllocator()
	server.LimitMemory(f.cacheMiB << 20)
	log := config.Node.Log
	tracer, stopTracing, err := startTracing(ctx, "kindred", log)
	if err != nil {
		return err
	}
	defer stopTracing()
	config.Observers = server.Observers{Audit: f.loggerAt(slog.LevelInfo), SlowCall: f.slowCall, Tracer: tracer}

	engine, err := server.OpenDirWithCache(f.dataDir, f.cacheMiB<<20, log)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, engine.Close()) }()
	listener, err := net.Listen("tcp", f.listen)
	if err != nil {
		return fmt.Errorf("--listen: %w", err)
	}
	f.peers.Logger = log
	network, err := tcpnet.Listen(f.peers)
	if err != nil {
		return errors.Join(fmt.Errorf("--peer-listen: %w", err), listener.Close())
	}

	var scheduler sched.Scheduler = sched.Real{}
	config.Node.Engine, config.Node.Sched, config.Node.Network = engine, scheduler, shaped.Wrap(network, scheduler, f.linkDelay)
	config.Node.Remember = network.Remember
	config.Node.GivenFlags, config.Node.SlotsPerNamespace = f.given, f.perNamespace
	config.Node.Self = peer.Member{PeerAddr: network.Addr(), Zone: f.zone, Founders: founders, Factor: factor}
	config.Node.DeadAfter, config.Node.Listen = f.deadAfter, tcpnet.GreetingTime
	if err := admitFaults(&config.Node); err != nil {
		return errors.Join(err, network.Close(), listener.Close())
	}
	s, err := server.Start(listener, config)
	if err != nil {
		return fmt.Errorf("start on %s: %w", f.dataDir, err)
	}
	log.Info("serving", "clients", s.Addr, "peers", network.Addr(), "data", f.dataDir)
	running, end := context.WithCancel(ctx)
	defer end()
	go notifyWhenReady(running, s.Node.Ready)
	select {
	case <-ctx.Done():
		log.Info("stopping")
		grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), windDownTime)
		defer cancel()
		s.WindDown(grace)
	case err = <-s.Failed():
	}
	return errors.Join(err, s.Close())
}
