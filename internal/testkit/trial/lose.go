package trial

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"time"

	pb "cloud.google.com/go/datastore/apiv1/datastorepb"

	"github.com/kindred-db/kindred/internal/base/sched"
	"github.com/kindred-db/kindred/internal/model/entity"
	"github.com/kindred-db/kindred/internal/node/service"
	"github.com/kindred-db/kindred/internal/peer"
	"github.com/kindred-db/kindred/internal/testkit/history"
	"github.com/kindred-db/kindred/internal/testkit/sim"
	"github.com/kindred-db/kindred/internal/testkit/workload/db"
	"github.com/kindred-db/kindred/placement"
	"github.com/kindred-db/kindred/raftgroup"
)

const lostKind = "LostEntry"

// loss is one story of a leader that loses an entry which it has sent, and is then asked for another in its place.
// The workload's groups lose entries in the same crash, but Raft soon mends those. This one's frames are kept from it.
type loss struct {
	*Cluster
	sched sched.Scheduler
	name  string
	group raftgroup.ID
	// leader and witness are machines. The witness alone gets the entry.
	leader, witness int
	// sent are the frames to the witness that name the group, and are held back.
	sent []sim.Frame
	// stalled loses the leader's inquiries, so that it stays unsure.
	stalled bool
}

// loseSentEntries tells such stories until ctx ends. If the rival entry is ever put in the lost one's place, the replicas end up unequal.
func (c *Cluster) loseSentEntries(ctx context.Context, s sched.Scheduler) {
	for n := 0; sched.Sleep(ctx, s, c.World.Between(50*time.Millisecond, 200*time.Millisecond)) == nil; n++ {
		l := &loss{Cluster: c, sched: s, name: fmt.Sprint(n)}
		if l.cast() {
			l.lose(ctx)
			l.restart(ctx)
			l.write(ctx, l.home(), 100*time.Millisecond)
			l.deliver()
			c.Network.Filter = nil
			c.Network.Heal()
		}
	}
}

// cast chooses the machines, and reports whether they are running.
func (l *loss) cast() bool {
	l.group = raftgroup.ID(entity.Partition{Project: db.Project}.Key(&pb.Key_PathElement{Kind: lostKind, IdType: &pb.Key_PathElement_Name{Name: l.name}}))
	if l.leader = l.home(); l.leader < 0 {
		return false
	}
	followers := l.Catalog().Slots.Of(l.group).FromHome()[1:]
	if len(followers) == 0 {
		return false // The factor has gone down to one.
	}
	l.witness = l.machineOf(pick(l.World, followers...))
	return l.witness >= 0
}

func (l *loss) machineOf(id peer.NodeID) int {
	return slices.IndexFunc(l.Machines, func(m *Machine) bool { return m.Node != nil && m.Node.Endpoint.ID() == id })
}

// home returns the running machine that has the group's first seat, or -1.
func (l *loss) home() int {
	catalog := l.Catalog()
	if catalog == nil {
		return -1
	}
	return l.machineOf(catalog.Slots.Of(l.group).HomeNode())
}

// lose cuts the leader's power in the middle of a write's sync.
func (l *loss) lose(ctx context.Context) {
	hung := true
	l.Machines[l.leader].Disk.OnSync = func() {
		for hung {
			l.World.Sleep(10 * time.Millisecond)
		}
	}
	l.Network.Filter = l.hush
	l.write(ctx, l.leader, 30*time.Millisecond)
	l.CutPower(l.leader)
	hung = false
}

// restart brings the leader back, after and amid a few more mishaps.
func (l *loss) restart(ctx context.Context) {
	w := l.World
	if w.Chance(0.7) {
		l.deliver()
	}
	if len(l.sent) == 0 && w.Chance(0.4) {
		l.Network.Filter = nil
		l.write(ctx, l.witness, time.Second)
		l.awaitSleep(ctx) // The others have committed the entry, and only their debts tell of it.
		l.Network.Filter = l.hush
	} else if w.Chance(0.25) {
		l.Network.Sever(l.leader, l.witness)
	}
	stops, moves := w.Chance(0.25), l.Shape.Churn && len(l.Machines) > l.Shape.Factor
	l.stalled = stops || moves
	l.Start(l.leader)
	l.pause(ctx, 300*time.Millisecond)
	if stops {
		l.Stop(l.leader)
		l.Start(l.leader)
	}
	if moves && l.Leave(l.witness, Name(l.leader), placement.Drain) == nil {
		_ = l.Eventually(2*time.Second, l.Placed) // Under faults it may take longer.
	}
	l.stalled = false
	l.pause(ctx, 300*time.Millisecond)
}

func (l *loss) awaitSleep(ctx context.Context) {
	awake := func(m *Machine) bool {
		var i raftgroup.Inspection
		_ = m.run(ctx, func(*service.Service) (err error) {
			if host := m.Node.Host; host != nil {
				i, err = host.Inspect(ctx, l.group)
			}
			return err
		})
		return i.Awake
	}
	for tries := 0; tries < 20 && slices.ContainsFunc(l.Machines, awake); tries++ {
		l.pause(ctx, 100*time.Millisecond)
	}
}

func (l *loss) hush(f sim.Frame) bool {
	if f.Lane != peer.Replication || !bytes.Contains(f.Data, []byte(l.group)) {
		return !l.stalled || f.From != l.leader || !bytes.Contains(f.Data, []byte("group.inquire"))
	}
	if f.From == l.leader && f.To == l.witness && l.Machines[l.leader].Disk.OnSync != nil {
		l.sent = append(l.sent, f)
	}
	return false
}

func (l *loss) deliver() {
	for _, f := range l.sent {
		f.Deliver()
	}
	l.sent = nil
}

// write may well fail.
func (l *loss) write(ctx context.Context, through int, patience time.Duration) {
	if through < 0 {
		return
	}
	ctx, cancel := l.sched.WithTimeout(ctx, patience)
	defer cancel()
	_, _ = db.Direct(l.Client).Write(ctx, through, []db.Mutation{{Verb: db.Increment, Entity: history.Entity{Key: lostKind + "/" + l.name, Values: []int64{1}}}})
}

// pause ends early with ctx, so that the story is soon over.
func (l *loss) pause(ctx context.Context, about time.Duration) {
	_ = sched.Sleep(ctx, l.sched, l.World.Between(about/2, about))
}
