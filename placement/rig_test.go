package placement

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"testing"
	"time"

	"github.com/kindred-db/kindred/internal/base/hlc"
	"github.com/kindred-db/kindred/internal/base/sched"
	"github.com/kindred-db/kindred/internal/peer"
	"github.com/kindred-db/kindred/internal/testkit/sim"
	"github.com/kindred-db/kindred/raftgroup"
)

// rig is simulated nodes that run this package alone. Their register and their logs are fakes.
type rig struct {
	t        *testing.T
	ctx      context.Context
	world    *sim.World
	network  *sim.Network
	register memoryRegister
	nodes    []*rigNode
}

type rigNode struct {
	*Cluster
	disk     *sim.Disk
	process  *sim.Process
	member   *Member
	shutOuts *ShutOuts
	logs     fakeLogs
}

type memoryRegister struct {
	value   []byte
	version int64
}

func (m *memoryRegister) Load(context.Context) ([]byte, int64, error) { return m.Peek() }
func (m *memoryRegister) Peek() ([]byte, int64, error)                { return m.value, m.version, nil }

func (m *memoryRegister) Swap(_ context.Context, version int64, value []byte) (bool, error) {
	if version != m.version {
		return false, nil
	}
	m.value, m.version = value, version+1
	return true, nil
}

// fakeLogs fails at one step, if told to.
type fakeLogs struct {
	failAt string
}

func (l *fakeLogs) do(step string) error {
	if step == l.failAt {
		return raftgroup.ErrUnreachable
	}
	return nil
}

func (l *fakeLogs) GlobalReadBarrier(context.Context, raftgroup.Layout) (hlc.Timestamp, error) {
	return 0, l.do("apply")
}
func (l *fakeLogs) Sync(context.Context) error                            { return l.do("sync") }
func (l *fakeLogs) DropUnapplied(context.Context, raftgroup.Layout) error { return l.do("drop") }

// simulate runs a story on three nodes that have founded a cluster.
func simulate(t *testing.T, story func(*rig)) {
	t.Helper()
	w := sim.NewWorld(1)
	if err := w.Run(time.Hour, func(*sim.Process) error {
		r := &rig{t: t, ctx: context.Background(), world: w, network: w.NewNetwork()}
		for range 3 {
			r.add(3)
		}
		r.until("the cluster is founded", func() bool {
			return !slices.ContainsFunc(r.nodes, func(n *rigNode) bool { return n.Catalog() == nil || len(n.endpoint.Live(n.Catalog().NodeIDs())) < 3 })
		})
		story(r)
		return nil
	}); err != nil {
		t.Fatal(err)
	}
}

func (r *rig) add(founders int) *rigNode {
	n := &rigNode{disk: r.world.NewDisk()}
	r.nodes = append(r.nodes, n)
	r.ok(r.start(len(r.nodes)-1, founders))
	return n
}

func (r *rig) start(i, founders int) error {
	n, p := r.nodes[i], r.world.NewProcess()
	n.process, n.Cluster = p, nil
	var failure error
	started := false
	p.Go(func() {
		defer func() { started = true }()
		id, stored, err := Identity(n.disk, p)
		r.ok(err)
		self := peer.Member{ID: id, PeerAddr: fmt.Sprint("node", i), Founders: founders, Factor: 3, Levels: SupportedLevels()}
		if stored != nil {
			self.Cluster = stored.Cluster
		}
		endpoint := peer.NewEndpoint(self, r.network.Plug(i, p), p, hlc.New(p))
		n.Cluster = New(Config{
			Engine: n.disk, Endpoint: endpoint, Sched: p, Log: slog.New(slog.DiscardHandler), Slots: 6, DeadAfter: time.Minute,
			Open: func(local *LocalCatalog) (*Member, error) {
				n.member = NewMember(local, &r.register)
				n.shutOuts = NewShutOuts(n.member, &n.logs)
				return n.member, nil
			},
			Adopted: func(context.Context, *Catalog) error { return nil },
			Fail:    r.ok,
		}, stored)
		r.ok(endpoint.Start())
		failure = n.Start(stored)
	})
	r.until("the node starts", func() bool { return started })
	return failure
}

// killLast cuts the last node's power, and waits until the first node has noticed.
func (r *rig) killLast() peer.NodeID {
	n := r.nodes[len(r.nodes)-1]
	n.disk = n.disk.AfterPowerCut(0)
	n.process.Kill()
	r.until("the node is missed", func() bool { return !r.nodes[0].endpoint.Up(n.endpoint.ID()) })
	return n.endpoint.ID()
}

// ok ends the world if there is an error, and then does not return.
func (r *rig) ok(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Error(err)
		r.world.Fail(err)
		r.world.Sleep(sched.Forever)
	}
}

func (r *rig) until(what string, done func() bool) {
	r.t.Helper()
	for end := r.world.Now() + 30*time.Second; !done(); r.world.Sleep(time.Millisecond) {
		if r.world.Now() > end {
			r.ok(fmt.Errorf("waited in vain until %s", what))
		}
	}
}
