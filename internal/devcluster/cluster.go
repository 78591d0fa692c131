// Package devcluster runs a whole cluster in one process: real nodes, joined by a
// network in memory, each behind a client port. It is what kindred dev, kindred
// emulator and package kindredtest are made of.
package devcluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"path/filepath"
	"slices"
	"sync/atomic"
	"time"

	"github.com/kindred-db/kindred/internal/base/sched"
	"github.com/kindred-db/kindred/internal/kv"
	"github.com/kindred-db/kindred/internal/node"
	"github.com/kindred-db/kindred/internal/peer"
	"github.com/kindred-db/kindred/internal/peer/memnet"
	"github.com/kindred-db/kindred/internal/peer/shaped"
	"github.com/kindred-db/kindred/internal/server"
	"github.com/kindred-db/kindred/internal/server/transport"
	"github.com/kindred-db/kindred/placement"
)

// slots is few, since no seat needs to move, so that the catalog is quick to change.
const slots = 12

// Config describes a cluster. The zero value is three nodes in memory, on free
// loopback ports, with no commit ceiling.
type Config struct {
	Nodes int
	// Factor is the replication factor, or zero for the default.
	Factor int
	// Dir, if set, holds a data directory for each node.
	Dir string
	// Engines, by node, replace the stores that the cluster would open. It closes them.
	Engines map[int]kv.Engine
	// Addrs are the client addresses of the first nodes.
	Addrs []string
	// LinkDelay slows replication by this much each way.
	LinkDelay time.Duration
	// Fresh answers a commit only once every replica that can have it does, so that no read is stale.
	Fresh bool
	// Seed, if set, is a managed export or JSON Lines file to import at every start.
	// Its keys move into SeedProject, if that is set.
	Seed, SeedProject string
	// SaveDir, if set, is where SaveForNextStart exports to. It may be Seed too, with or without an export in it.
	SaveDir string
	// Shutdown, if set, is called on POST /shutdown. It must not wait for the cluster to close.
	Shutdown func()
	// Server is the template of every node. Its settings are put in force at every start.
	Server server.Config
	// Adjust, if set, may change a node's config each time that it starts.
	Adjust func(node int, c *server.Config)
	// KeepConcurrency leaves a cluster that is found in Dir the concurrency that it has, unless its mode changes.
	KeepConcurrency bool
}

// Cluster is a running cluster. Its nodes are numbered from zero. It is safe for concurrent use.
type Cluster struct {
	config  Config
	hub     memnet.Hub
	rows    *kv.RowPool
	members []*member
	failed  chan error

	started atomic.Bool
	calls   calls
	hazards hazards

	// control has a token in it during each change to the cluster. A caller can give up waiting for it.
	control chan struct{}
	closed  bool
}

// member is a node through all its runs.
type member struct {
	engine kv.Engine
	id     peer.NodeID
	addr   string
	// run is nil while the node is stopped.
	run atomic.Pointer[run]
	// side says where the node is in a partition. Only nodes on the same side are linked.
	side atomic.Int64
	// delay is added to the node's links, each way, in nanoseconds.
	delay atomic.Int64
}

type run struct {
	*server.Server
	network *shaped.Network
	stopped chan struct{}
}

// Start returns once every node is ready.
func Start(ctx context.Context, config Config) (*Cluster, error) {
	config.Nodes = cmp.Or(config.Nodes, 3)
	var err error
	if config.Factor, err = placement.Factor(config.Nodes, config.Factor); err != nil {
		return nil, err
	}
	template := &config.Server.Node
	template.Log, template.Slots = cmp.Or(template.Log, slog.New(slog.DiscardHandler)), cmp.Or(template.Slots, slots)
	if template.Settings.CommitBurst == 0 {
		template.Settings.CommitBurst = placement.DefaultSettings().CommitBurst
	}
	if err := template.Settings.Validate(); err != nil {
		return nil, err
	}
	c := &Cluster{config: config, members: make([]*member, config.Nodes), failed: make(chan error, 1), control: make(chan struct{}, 1)}
	c.rows = kv.NewRowPool(config.Factor)
	for i := range c.members {
		c.members[i] = &member{addr: "127.0.0.1:0"}
		if i < len(config.Addrs) {
			c.members[i].addr = config.Addrs[i]
		}
	}
	if err := c.start(ctx); err != nil {
		return nil, errors.Join(err, c.Close())
	}
	return c, nil
}

// impose puts the configured settings in place of those that a directory has stored.
func (c Config) impose(stored *placement.Settings) {
	wanted := c.Server.Node.Settings
	if c.KeepConcurrency && stored.Mode == wanted.Mode {
		wanted.Concurrency = stored.Concurrency
	}
	*stored = wanted
}

func (c *Cluster) start(ctx context.Context) error {
	// The ports open early, but nobody is served until settings, indexes and data are in place.
	defer c.calls.bar("")()
	if err := c.each(c.open); err != nil {
		return err
	}
	if err := c.each(c.launch); err != nil {
		return err
	}
	if err := c.converge(ctx); err != nil {
		return err
	}
	if err := c.Configure(ctx, c.config.impose); err != nil {
		return err
	}
	if len(c.config.Server.Node.Indexes.File) > 0 {
		if err := c.each(func(i int) error { return c.Node(i).Indexes.AwaitBuilt(ctx) }); err != nil {
			return err
		}
	}
	if err := c.seed(ctx); err != nil {
		return err
	}
	err := c.freshen(ctx)
	c.started.Store(err == nil)
	return err
}

// each runs work for all the nodes at once.
func (c *Cluster) each(work func(i int) error) error {
	return sched.Parallel(sched.Real{}, len(c.members), work)
}

func (c *Cluster) open(i int) (err error) {
	m := c.members[i]
	m.engine = cmp.Or[kv.Engine](c.config.Engines[i], c.rows.NewMemory())
	if c.config.Dir != "" && c.config.Engines[i] == nil {
		disk, err := server.OpenDir(filepath.Join(c.config.Dir, fmt.Sprintf("node%d", i)), c.config.Server.Node.Log)
		if err != nil {
			return err
		}
		m.engine = disk
	}
	m.id, _, err = placement.Identity(m.engine, sched.Real{})
	return err
}

// launch starts one run of a node.
func (c *Cluster) launch(i int) error {
	m, config := c.members[i], c.config.Server
	listener, err := net.Listen("tcp", m.addr)
	if err != nil {
		return err
	}
	r := &run{network: shaped.Wrap(c.hub.NewNetwork(), sched.Real{}, c.config.LinkDelay), stopped: make(chan struct{})}
	c.shape(m, r)
	config.Node.Engine, config.Node.Sched, config.Node.Network = m.engine, sched.Real{}, r.network
	config.Node.Self.PeerAddr, config.Node.Self.Founders, config.Node.Self.Factor = fmt.Sprintf("node%d", i), len(c.members), c.config.Factor
	config.Node.Log = config.Node.Log.With("at", config.Node.Self.PeerAddr)
	// Each node appends to these.
	config.API.HTTP, config.API.Interceptors = slices.Clip(config.API.HTTP), slices.Clip(config.API.Interceptors)
	config.Node.Hooks.Withheld, config.Node.TTLAhead = c.hazards.withheld, c.hazards.ttlAhead
	config.Controls = func(s *server.Server, port *transport.Config) {
		port.Datastore = &front{DatastoreServer: port.Datastore, cluster: c, node: s.Node}
		port.Interceptors, port.HTTP = append(port.Interceptors, c.calls.admit, c.freshenImports), append(port.HTTP, c.routes(i)...)
		port.AllowLoopbackOrigins = true
		port.Ready = func() error {
			if !c.started.Load() {
				return errStarting
			}
			return s.Node.InService() // A node here may be kept behind on purpose.
		}
	}
	if c.config.Adjust != nil {
		c.config.Adjust(i, &config)
	}
	if r.Server, err = server.Start(listener, config); err != nil {
		return fmt.Errorf("start node %d: %w", i, err)
	}
	if m.addr != r.Addr {
		m.addr = r.Addr // Only the first run finds its port, so Addr needs no lock.
	}
	m.run.Store(r)
	go func() {
		select {
		case err := <-r.Failed():
			select {
			case c.failed <- fmt.Errorf("node %d: %w", i, err):
			default:
			}
		case <-r.stopped:
		}
	}()
	return nil
}

// Size returns the number of nodes, running or not.
func (c *Cluster) Size() int { return len(c.members) }

// Addr returns a node's client address, which a restart keeps.
func (c *Cluster) Addr(i int) string { return c.members[i].addr }

// Server returns a node's server, or nil while it is stopped.
func (c *Cluster) Server(i int) *server.Server {
	if r := c.members[i].run.Load(); r != nil {
		return r.Server
	}
	return nil
}

// Node returns a node, or nil while it is stopped.
func (c *Cluster) Node(i int) *node.Node {
	if s := c.Server(i); s != nil {
		return s.Node
	}
	return nil
}

// Engine returns a node's store, which stays open while the node is stopped.
func (c *Cluster) Engine(i int) kv.Engine { return c.members[i].engine }

// Failed delivers the first error, if any, after which a node could not go on.
func (c *Cluster) Failed() <-chan error { return c.failed }

// Close stops every node. It reports a node's failure that nobody took from Failed.
func (c *Cluster) Close() error {
	c.control <- struct{}{}
	wasClosed := c.closed
	c.closed = true
	<-c.control
	if wasClosed {
		return nil
	}
	err := c.each(c.halt)
	for _, m := range c.members {
		if m.engine != nil {
			err = errors.Join(err, m.engine.Close())
		}
	}
	select {
	case failure := <-c.failed:
		return errors.Join(failure, err)
	default:
		return err
	}
}

func (c *Cluster) halt(i int) error {
	r := c.members[i].run.Swap(nil)
	if r == nil {
		return nil
	}
	defer close(r.stopped)
	return r.Close()
}
