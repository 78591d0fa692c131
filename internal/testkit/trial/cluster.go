// Package trial runs whole clusters in the simulator: by script, for directed
// tests, or from a seed that chooses the cluster, the workloads and the faults.
package trial

import (
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"time"

	"github.com/kindred-db/kindred/internal/node"
	"github.com/kindred-db/kindred/internal/node/indexer"
	"github.com/kindred-db/kindred/internal/node/service"
	"github.com/kindred-db/kindred/internal/peer"
	"github.com/kindred-db/kindred/internal/testkit/sim"
	"github.com/kindred-db/kindred/placement"
	"github.com/kindred-db/kindred/raftgroup"
)

// Shape describes a cluster. Only Nodes must be set.
type Shape struct {
	Nodes, Factor, Slots int
	SlotsPerNamespace    int
	Settings             placement.Settings
	GivenFlags           []string
	Limits               raftgroup.Limits
	Indexes              indexer.Options
	FeedLimits           service.FeedLimits
	AnyReplica           bool
	ScatterRoots         bool
	// Churn makes a seeded run add, drain and wipe nodes.
	Churn bool
	// Reshape makes it change the replication factor and the leader zone.
	Reshape bool
	// LoseSent has its leaders lose entries that they have sent.
	LoseSent  bool
	Upgrade   Upgrade
	DeadAfter time.Duration
	Log       *slog.Logger
}

// Cluster is real nodes on simulated machines. Its methods are for tasks of other processes.
type Cluster struct {
	World    *sim.World
	Network  *sim.Network
	Machines []*Machine
	Shape    Shape

	// rejoin brings a machine whose node was removed back as a new node.
	rejoin bool
	// mayKeepOneCopy says that factor 1 has been asked for, whatever the answer was.
	mayKeepOneCopy bool
	// nextCommands counts those of the next release that were applied under faults.
	nextCommands int
}

// Machine is a disk, and the process that is running on it, if any.
type Machine struct {
	Disk    *sim.Disk
	Process *sim.Process
	// Node is nil until the process has started it.
	Node *node.Node
	// Skew is the error of the machine's wall clock when a process starts.
	Skew time.Duration
	Zone string
	// Joiner says that the machine is no founder.
	Joiner bool
	// Left is set once its node has found that it was removed, and Renewals counts the disks that it has given up.
	Left     bool
	Renewals int
	// Next says that it runs the next release. Refused says that it was put on that one because this one could not run.
	Next, Refused bool

	// restored says that the disk may be an old copy. To call any other one that is a fault.
	restored bool
	// broken are told when the process dies.
	broken map[int]func()
	calls  int
}

// Running reports whether the machine has a process, though it may still be starting.
func (m *Machine) Running() bool { return m.Process != nil && !m.Process.Dead() }

// NewCluster returns a cluster whose machines are all off.
func NewCluster(w *sim.World, shape Shape) *Cluster {
	if shape.Factor == 0 {
		shape.Factor = min(shape.Nodes, 3)
	}
	if shape.Slots == 0 {
		shape.Slots = 6
	}
	if shape.Log == nil {
		shape.Log = slog.New(slog.DiscardHandler)
	}
	shape.Settings.CommitBurst = max(shape.Settings.CommitBurst, 1)
	c := &Cluster{World: w, Network: w.NewNetwork(), Shape: shape}
	for range shape.Nodes {
		c.Machines = append(c.Machines, &Machine{Disk: w.NewDisk()})
	}
	return c
}

// Start starts a machine's node, unless it is running. It does not wait.
func (c *Cluster) Start(i int) {
	m := c.Machines[i]
	if m.Running() || m.Left {
		return
	}
	p := c.World.NewProcess()
	m.Process, m.Node, m.broken, p.Skew = p, nil, map[int]func(){}, m.Skew
	m.Disk.User = p
	fail := func(err error) { c.stopped(i, p, err) }
	config := node.Config{
		Engine: m.Disk, Space: m.Disk.Space, Network: c.Network.Plug(i, p), Sched: p, Log: c.Shape.Log.With("machine", i), Fail: fail,
		Self:     peer.Member{PeerAddr: Name(i), Founders: c.Shape.Nodes, Factor: c.Shape.Factor},
		Settings: c.Shape.Settings, AnyReplica: c.Shape.AnyReplica, ScatterRoots: c.Shape.ScatterRoots, Slots: c.Shape.Slots, Hooks: raftgroup.TestHooks{Limits: c.Shape.Limits},
		Indexes: c.Shape.Indexes, FeedLimits: c.Shape.FeedLimits, DeadAfter: c.Shape.DeadAfter, GivenFlags: c.Shape.GivenFlags,
		SlotsPerNamespace: c.Shape.SlotsPerNamespace,
	}
	config.Self.Zone = m.Zone
	if m.Next {
		runNextRelease(&config)
	}
	if m.Joiner {
		config.Self.Founders = 0
	}
	p.Go(func() {
		var err error
		if m.Node, err = node.Start(config); err != nil {
			fail(err)
		}
	})
}

// Stop stops a machine's node cleanly. One that is slow to, or is still starting, crashes.
func (c *Cluster) Stop(i int) {
	m := c.Machines[i]
	p, n, disk, stopped := m.Process, m.Node, m.Disk, false
	if n != nil {
		p.Go(func() { stopped = n.Stop() == nil && disk.Sync() == nil })
		for end := c.World.Now() + time.Second; !stopped && !p.Dead() && c.World.Now() < end; {
			c.World.Sleep(time.Millisecond)
		}
	}
	if m.Process == p {
		c.Crash(i)
	}
}

// CutPower stops a machine, and loses all that its disk had not synced.
func (c *Cluster) CutPower(i int) { c.crash(i, 0) }

// Crash stops a machine, and loses some of what its disk had not synced.
func (c *Cluster) Crash(i int) {
	kept := 0
	if c.World.Chance(0.5) {
		kept = c.World.Rand.IntN(c.Machines[i].Disk.Unsynced() + 1)
	}
	c.crash(i, kept)
}

func (c *Cluster) crash(i, kept int) {
	m := c.Machines[i]
	if !m.Running() {
		return
	}
	m.Disk = m.Disk.AfterPowerCut(kept)
	m.Process.Kill()
	m.Node = nil
	for _, id := range slices.Sorted(maps.Keys(m.broken)) {
		m.broken[id]()
	}
}

// Isolate cuts a machine off from all the others.
func (c *Cluster) Isolate(i int) {
	for j := range c.Machines {
		if j != i {
			c.Network.Sever(i, j)
		}
	}
}

// Heal mends the network, starts every machine, and waits until all are in service.
func (c *Cluster) Heal() error {
	c.Network.Heal()
	c.Network.Weather = sim.Weather{Delay: min(c.Network.Weather.Delay, 5*time.Millisecond)}
	for i, m := range c.Machines {
		m.Disk.OnSync, m.Disk.Free = nil, sim.DiskSize
		c.Start(i)
	}
	return c.Eventually(30*time.Second, func() error {
		for i, m := range c.Machines {
			if m.Left {
				continue
			}
			if m.Node == nil {
				return fmt.Errorf("node %d has not started", i)
			}
			if err := m.Node.InService(); err != nil {
				return fmt.Errorf("node %d is not in service: %w", i, err)
			}
		}
		return nil
	})
}

// Eventually waits until a condition holds, or returns its last complaint.
func (c *Cluster) Eventually(limit time.Duration, condition func() error) error {
	end := c.World.Now() + limit
	for pause := time.Millisecond; ; pause = min(2*pause, 250*time.Millisecond) {
		if err := condition(); err == nil || c.World.Now() >= end {
			return err
		}
		c.World.Sleep(pause)
	}
}
