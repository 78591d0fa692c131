// Package node wires one Kindred node together. It is given its disk, network
// and scheduler, so a server, an emulator, a test and the simulator all run this
// same node.
package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/kindred-db/kindred/internal/base/hlc"
	"github.com/kindred-db/kindred/internal/base/sched"
	"github.com/kindred-db/kindred/internal/kv"
	"github.com/kindred-db/kindred/internal/node/disk"
	"github.com/kindred-db/kindred/internal/node/indexer"
	"github.com/kindred-db/kindred/internal/node/monitor"
	"github.com/kindred-db/kindred/internal/node/service"
	"github.com/kindred-db/kindred/internal/node/sweep"
	"github.com/kindred-db/kindred/internal/opsapi"
	"github.com/kindred-db/kindred/internal/peer"
	"github.com/kindred-db/kindred/placement"
	"github.com/kindred-db/kindred/raftgroup"
	"github.com/kindred-db/kindred/replica"
	"github.com/kindred-db/kindred/txn"
)

// Config is what a node is made from.
type Config struct {
	// Engine stays open after Stop. Network is closed by it.
	Engine  kv.Engine
	Network peer.Network
	Sched   sched.Scheduler
	Log     *slog.Logger
	// Self is what the node says of itself. Its ID and cluster come from the engine, and its levels may be left zero.
	Self peer.Member
	// Settings seed a cluster that this node founds.
	Settings placement.Settings
	// GivenFlags names the flags that the operator set, such as "--mode". Only those are worth a warning if the cluster differs.
	GivenFlags []string
	Indexes    indexer.Options
	// AnyReplica and ScatterRoots are as in service.Config and txn.Config.
	AnyReplica, ScatterRoots bool
	// SlotsPerNamespace, unless it is zero, confines each namespace of a cluster that this node founds.
	SlotsPerNamespace int
	// BatchRows is as in service.Config.
	BatchRows int
	// DeadAfter and Listen are as in placement.Config. DeadAfter may be left zero.
	DeadAfter, Listen time.Duration
	// Space, if set, returns the free and the total bytes of the engine's disk.
	Space func() (free, total uint64, err error)
	// Certificates, if set, describes those that secure the node.
	Certificates func() opsapi.Certificates
	// Scrub is as in sweep.Config.
	Scrub func(context.Context) error
	// Remember, if set, tells the network where the catalog says that a node was.
	Remember func(id peer.NodeID, addr string)
	// Fail is told of an error after which the node cannot go on. It must not call Stop.
	Fail func(error)

	// Slots may be left zero, for the default.
	Slots int
	Hooks raftgroup.TestHooks
	// FeedLimits is as in service.Config.
	FeedLimits service.FeedLimits
	// TTLAhead is as in sweep.Config.
	TTLAhead sweep.Ahead
	// WrapMachine, if set, lets a test play a release with other commands.
	WrapMachine func(raftgroup.StateMachine) raftgroup.StateMachine
}

// Node is a running node.
type Node struct {
	Service  *service.Service
	Cluster  *placement.Cluster
	Endpoint *peer.Endpoint
	Clock    *hlc.Clock
	Engine   kv.Engine
	Replica  *replica.Replica
	Indexes  *indexer.Keeper
	Monitor  *monitor.Monitor
	// These are built from the first catalog, and exist once Cluster has it.
	Member      *placement.Member
	Store       *txn.Store
	Host        *raftgroup.Host
	Coordinator *txn.Coordinator
	Sweeps      *sweep.Sweeps

	config Config
	tasks  *sched.Tasks
	disk   *disk.Watch
	warmUp warmUp
	stop   sync.Once
}

// Start starts a node. It does not wait for peers: see Ready.
func Start(c Config) (*Node, error) {
	if c.Slots == 0 {
		c.Slots = placement.DefaultSlots
	}
	c.Self.Levels = cmp.Or(c.Self.Levels, placement.SupportedLevels())
	if err := placement.CheckBoundLevel(c.Engine, c.Self.Levels); err != nil {
		return nil, err
	}
	if err := migrate(c.Engine); err != nil {
		return nil, err
	}
	id, stored, err := placement.Identity(c.Engine, c.Sched)
	if err != nil {
		return nil, fmt.Errorf("read the node's identity: %w", err)
	}
	c.Self.ID = id
	if stored != nil {
		c.Self.Cluster = stored.Cluster
	}
	n := &Node{config: c, Engine: c.Engine, Clock: hlc.New(c.Sched), tasks: sched.NewTasks(c.Sched)}
	if n.Replica, err = replica.Open(c.Engine, c.Sched, n.Clock); err != nil {
		return nil, err
	}
	n.Endpoint = peer.NewEndpoint(c.Self, c.Network, c.Sched, n.Clock)
	n.Cluster = placement.New(placement.Config{
		Engine: c.Engine, Endpoint: n.Endpoint, Sched: c.Sched, Log: c.Log,
		Slots: c.Slots, SlotsPerNamespace: c.SlotsPerNamespace, Settings: c.Settings, Open: n.open, Adopted: n.adopt, Fail: c.Fail,
		DeadAfter: cmp.Or(c.DeadAfter, placement.DefaultDeadAfter), Listen: c.Listen,
	}, stored)
	n.Indexes = indexer.New(indexer.Config{Options: c.Indexes, Cluster: n.Cluster, Endpoint: n.Endpoint, Replica: n.Replica, Sched: c.Sched, Fail: c.Fail})
	n.Service = service.New(service.Config{
		Cluster: n.Cluster, Endpoint: n.Endpoint, Sched: c.Sched, Clock: n.Clock, Replica: n.Replica, Indexes: n.Indexes,
		AnyReplica: c.AnyReplica, BatchRows: c.BatchRows, FeedLimits: c.FeedLimits,
	})
	n.disk = &disk.Watch{Measure: c.Space, Endpoint: n.Endpoint, Catalog: n.Cluster.Catalog, Log: c.Log, Tasks: n.tasks}
	n.Monitor = monitor.New(monitor.Config{
		Cluster: n.Cluster, Replica: n.Replica, Endpoint: n.Endpoint, Sched: c.Sched, Clock: n.Clock, Engine: c.Engine,
		ShortOfSpace: n.ShortOfSpace, Certificates: c.Certificates,
	})
	if err = n.Endpoint.Start(); err == nil {
		err = n.Cluster.Start(stored)
	}
	if err != nil {
		return nil, errors.Join(err, n.Stop())
	}
	if c.Space != nil {
		n.disk.Look(context.Background())
		n.tasks.Every(disk.Interval, n.disk.Look)
	}
	n.tasks.Go(func(ctx context.Context) {
		if n.Cluster.Await(ctx, 1) == nil {
			n.warmUp.run(ctx, c.Sched, n.Monitor.CaughtUp)
		}
	})
	return n, nil
}

// ShortOfSpace returns the node for whose lack of disk this one refuses commits, or zero.
func (n *Node) ShortOfSpace() peer.NodeID { return n.disk.Short() }

func (n *Node) rememberPeers(catalog *placement.Catalog) {
	if remember := n.config.Remember; remember != nil {
		for _, member := range catalog.Nodes {
			remember(member.ID, member.PeerAddr)
		}
	}
}

func (n *Node) adopt(ctx context.Context, catalog *placement.Catalog) error {
	n.rememberPeers(catalog)
	if mode := catalog.Settings.Mode; mode != n.Member.Catalog().Settings.Mode {
		n.config.Log.Info(mode.Explain())
	}
	if catalog.Factor != n.Member.Catalog().Factor {
		n.config.Log.Info("the replication factor is changing; `kindred status` shows how far that has come", "factor", catalog.Factor)
	}
	if catalog.Level != n.Member.Catalog().Level {
		n.config.Log.Info("the cluster's level has risen, so this node cannot go back to an older version", "cluster_level", catalog.Level)
	}
	n.Replica.RaiseFloor(catalog.Floor)
	n.Host.RaiseFloor(catalog.Floor)
	return n.Host.SetLayout(ctx, catalog.Slots, catalog.Absent(), erasure(catalog))
}

// open starts everything that needs a catalog.
func (n *Node) open(catalog *placement.LocalCatalog) (*placement.Member, error) {
	c, first := n.config, catalog.Get()
	n.rememberPeers(first)
	if first.Replicated() {
		n.Clock.IgnoreWall() // With one copy, a node must be able to work alone.
	}
	n.Replica.DivideBy(first.Slots)
	n.Replica.RaiseFloor(first.Floor)
	var machine raftgroup.StateMachine = n.Replica
	if c.WrapMachine != nil {
		machine = c.WrapMachine(machine)
	}
	host, err := raftgroup.Start(raftgroup.Config{
		Engine: c.Engine, Endpoint: n.Endpoint, Sched: c.Sched, Clock: n.Clock, Log: c.Log,
		Machine: machine, NewGate: txn.Gates(catalog.Settings, c.Sched, n.Clock), Fail: c.Fail,
		Erasure: erasure(first), Floor: first.Floor, Absent: first.Absent(), Hooks: c.Hooks,
	}, first.Slots)
	if err != nil {
		return nil, err
	}
	if err := n.Replica.Start(func() bool { return n.disk.Short() != 0 }); err != nil {
		host.Stop()
		return nil, err
	}
	n.Host = host
	n.disk.Follow(&host.Counters)
	n.Store = txn.NewStore(txn.Config{
		Host: n.Host, Replica: n.Replica, Endpoint: n.Endpoint, Sched: c.Sched, Clock: n.Clock, Log: c.Log,
		Catalog: catalog, ScatterRoots: c.ScatterRoots, Room: n.disk.Room,
	})
	n.Member = placement.NewMember(catalog, n.Store.Register(catalogRegister))
	n.tasks.Go(func(ctx context.Context) {
		if slots, under, err := n.Host.Adrift(ctx); err == nil {
			n.Member.EndEpochs(ctx, slots, under)
		}
	})
	n.Coordinator = txn.Start(n.Store, n.Member)
	n.Cluster.StartMoves(n.Member, n.Host)
	n.Service.Open(n.Member, n.Coordinator, n.Host)
	n.Indexes.Start(n.Host)
	n.Sweeps = sweep.Start(sweep.Config{
		Member: n.Member, Coordinator: n.Coordinator, Service: n.Service, Replica: n.Replica, Host: n.Host, Scrub: c.Scrub,
		Endpoint: n.Endpoint, Sched: c.Sched, Clock: n.Clock, Log: c.Log, Ahead: c.TTLAhead,
	})
	n.Monitor.Open(n.Host, n.Sweeps.TTL)

	c.announce(first)
	return n.Member, nil
}

// Stop fails the work in progress, and returns once nothing but clients' calls uses the engine.
func (n *Node) Stop() (err error) {
	n.stop.Do(func() {
		n.tasks.Stop()
		n.Cluster.Stop()
		n.Indexes.Stop()
		if n.Host != nil {
			n.Sweeps.Stop()
			n.Coordinator.Stop()
			n.Host.Stop()
		}
		err = n.Endpoint.Close()
	})
	return err
}
