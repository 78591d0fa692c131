package raftgroup_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/kindred-db/kindred/internal/base/hlc"
	"github.com/kindred-db/kindred/internal/peer"
	"github.com/kindred-db/kindred/internal/testkit/sim"
	"github.com/kindred-db/kindred/raftgroup"
)

const (
	// dataSlot has every group that the tests use. At first its seats are on nodes 1, 2 and 3.
	dataSlot = 1
	// patience is the simulated time that any one step may take.
	patience = 20 * time.Second
)

// cluster is four simulated hosts, with the test in the place of the catalog.
// A step that fails panics, which the world reports with the stack.
type cluster struct {
	world   *sim.World
	network *sim.Network
	nodes   map[peer.NodeID]*node
	version uint64
	layout  raftgroup.Layout
	absent  []peer.NodeID
	erasure *raftgroup.Erasure
	limits  raftgroup.Limits
}

type node struct {
	*raftgroup.Host
	id       peer.NodeID
	disk     *sim.Disk
	process  *sim.Process
	clock    *hlc.Clock
	endpoint *peer.Endpoint
	// runs is the history of the disk, which a real node stores.
	runs    []peer.Run
	failure error
}

func must(err error) {
	if err != nil {
		panic(err)
	}
}

func expect(holds bool, format string, args ...any) {
	if !holds {
		panic(fmt.Sprintf(format, args...))
	}
}

func expectError(got, want error) { expect(errors.Is(got, want), "got %v, want %v", got, want) }

// simulate tells a story under several seeds.
func simulate(t *testing.T, story func(*cluster)) {
	t.Helper()
	simulateWith(t, raftgroup.DefaultLimits(), story)
}

func simulateWith(t *testing.T, limits raftgroup.Limits, story func(*cluster)) {
	t.Helper()
	for seed := range uint64(5) {
		world, founded := sim.NewWorld(seed), raftgroup.Slot{Epoch: 1, Seats: []peer.NodeID{1, 2, 3}}
		c := &cluster{
			world: world, network: world.NewNetwork(), nodes: map[peer.NodeID]*node{},
			version: 1, layout: raftgroup.Layout{founded, founded}, limits: limits,
		}
		if err := world.Run(time.Hour, func(*sim.Process) error {
			for _, id := range everyNode {
				c.nodes[id] = &node{id: id, disk: world.NewDisk()}
				c.nodes[id].disk.Steady = true
			}
			c.start(everyNode...)
			story(c)
			for _, id := range everyNode {
				must(c.nodes[id].failure)
			}
			return nil
		}); err != nil {
			t.Fatalf("seed %d: %v", seed, err)
		}
	}
}

var everyNode = []peer.NodeID{1, 2, 3, 4}

// start starts some nodes, and waits until they and the others that are running see each other.
func (c *cluster) start(ids ...peer.NodeID) {
	for _, id := range ids {
		n := c.nodes[id]
		n.process = c.world.NewProcess()
		must(c.on(id, func(context.Context, *node) error { return c.boot(n) }))
	}
	c.awaitHeartbeats()
}

func (c *cluster) boot(n *node) error {
	n.clock = hlc.New(n.process)
	n.endpoint = peer.NewEndpoint(peer.Member{ID: n.id, Cluster: 1}, c.network.Plug(int(n.id), n.process), n.process, n.clock)
	syncs, err := raftgroup.ReadSyncs(n.disk)
	if err != nil {
		return err
	}
	lineage := peer.Lineage{Syncs: syncs, Runs: n.runs}
	n.endpoint.Witness.Begin(map[peer.NodeID]peer.Lineage{n.id: lineage}, n.endpoint.Incarnation(n.id), hlc.FromTime(n.process.Wall()))
	n.runs = n.endpoint.Witness.Lineages()[n.id].Runs
	n.Host, err = raftgroup.Start(raftgroup.Config{
		Engine: n.disk, Endpoint: n.endpoint, Sched: n.process, Clock: n.clock, Log: slog.New(slog.DiscardHandler),
		Machine: words{}, NewGate: func([]byte) raftgroup.Gate { return &oneTurn{} }, Fail: func(err error) { n.failure = err },
		Erasure: c.erasure, Absent: c.absent, Hooks: raftgroup.TestHooks{Limits: c.limits},
	}, c.layout)
	if err != nil {
		return err
	}
	c.announceVersion(n)
	n.endpoint.SetPeers(everyNode)
	return n.endpoint.Start()
}

func (c *cluster) announceVersion(n *node) {
	n.endpoint.UpdateVitals(func(v *peer.Vitals) { v.Catalog = c.version })
}

func (c *cluster) running() []peer.NodeID {
	return slices.DeleteFunc(slices.Clone(everyNode), func(id peer.NodeID) bool { return c.nodes[id].process.Dead() })
}

func (c *cluster) awaitHeartbeats() {
	for _, id := range c.running() {
		for _, other := range c.running() {
			e := c.nodes[id].endpoint
			c.await("heartbeats", func() bool { return id == other || (e.UpToDate(other, c.version) && e.VerifiedOurDisk(other)) })
		}
	}
}

// crash cuts the power of some nodes, which lose all that they have not synced.
func (c *cluster) crash(ids ...peer.NodeID) {
	for _, id := range ids {
		n := c.nodes[id]
		n.process.Kill()
		n.disk = n.disk.AfterPowerCut(0)
		n.disk.OnSync = nil
	}
}

func (c *cluster) isolate(id peer.NodeID) {
	for _, other := range everyNode {
		c.network.Sever(int(id), int(other))
	}
}

// place changes the data slot under a new epoch, on every node that is running.
func (c *cluster) place(slot raftgroup.Slot) {
	c.version++
	slot.Epoch = c.version
	c.layout = raftgroup.Layout{c.layout[raftgroup.SystemSlot], slot}
	for _, id := range c.running() {
		must(c.on(id, func(ctx context.Context, n *node) error { return n.SetLayout(ctx, c.layout, c.absent, c.erasure) }))
		c.announceVersion(c.nodes[id])
	}
}

func (c *cluster) await(what string, holds func() bool) {
	began := c.world.Now()
	for pause := 100 * time.Microsecond; !holds(); pause = min(2*pause, 10*time.Millisecond) {
		expect(c.world.Now()-began < 2*patience, "gave up waiting for %s", what)
		c.world.Sleep(pause)
	}
}

// call is work that runs as a task of a node.
type call struct {
	returned bool
	err      error
}

func (c *cluster) begin(id peer.NodeID, work func(context.Context, *node) error) *call {
	n, result := c.nodes[id], &call{}
	n.process.Go(func() {
		ctx, cancel := n.process.WithTimeout(context.Background(), patience)
		defer cancel()
		result.err = work(ctx, n)
		result.returned = true
	})
	return result
}

func (c *cluster) on(id peer.NodeID, work func(context.Context, *node) error) error {
	result := c.begin(id, work)
	c.await("a call to return", func() bool { return result.returned })
	return result.err
}

func proposing(group raftgroup.ID, word string) func(context.Context, *node) error {
	return func(ctx context.Context, n *node) error {
		p := &raftgroup.Proposal{Group: group, Command: []byte(word)}
		n.Propose(ctx, p)
		expect(p.Err != nil || string(p.Result) == word, "the result of %q is %q", word, p.Result)
		return p.Err
	}
}

// add commits some words, one after another, through a node.
func (c *cluster) add(through peer.NodeID, group raftgroup.ID, text string) {
	for word := range strings.FieldsSeq(text) {
		must(c.on(through, proposing(group, word)))
	}
}

func (c *cluster) stored(id peer.NodeID, group raftgroup.ID) string {
	text, _ := wordsOf(c.nodes[id].disk, group)
	return text
}

// read is a strong read.
func (c *cluster) read(id peer.NodeID, group raftgroup.ID) (text string, err error) {
	err = c.on(id, func(ctx context.Context, n *node) error {
		err := n.ReadBarrier(ctx, 0, group)
		text = c.stored(id, group)
		return err
	})
	return text, err
}

func (c *cluster) expectRead(group raftgroup.ID, want string, through ...peer.NodeID) {
	for _, id := range through {
		got, err := c.read(id, group)
		expect(err == nil && got == want, "node %d reads %q, %v in group %q, want %q", id, got, err, group, want)
	}
}

// awaitStored waits for a replica to catch up with no read to prompt it.
func (c *cluster) awaitStored(id peer.NodeID, group raftgroup.ID, want string) {
	c.await(fmt.Sprintf("node %d to store %q", id, want), func() bool { return c.stored(id, group) == want })
}

func (c *cluster) inspect(id peer.NodeID, group raftgroup.ID) (i raftgroup.Inspection) {
	must(c.on(id, func(ctx context.Context, n *node) (err error) {
		i, err = n.Inspect(ctx, group)
		return err
	}))
	return i
}

func (c *cluster) awaitSleep(group raftgroup.ID) {
	c.await("the group to sleep", func() bool {
		return !slices.ContainsFunc(c.running(), func(id peer.NodeID) bool { return c.inspect(id, group).Awake })
	})
}

func (c *cluster) backlog(on, of peer.NodeID) (b raftgroup.Backlog) {
	must(c.on(on, func(ctx context.Context, n *node) (err error) {
		b, err = n.Backlog(ctx, of)
		return err
	}))
	return b
}

// strand leaves a word in the log of node 1, the leader, which is cut off and has given up on it.
func (c *cluster) strand(group raftgroup.ID, word string) {
	c.isolate(1)
	expectError(c.on(1, proposing(group, word)), raftgroup.ErrUnreachable)
	i := c.inspect(1, group)
	expect(i.Applied.Before(i.Last), "the word is not in the log: %+v", i)
}
