package monitor

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/kindred-db/kindred/internal/base/hotspot"
	"github.com/kindred-db/kindred/internal/base/sched"
	"github.com/kindred-db/kindred/internal/model/entity"
	"github.com/kindred-db/kindred/internal/peer"
	"github.com/kindred-db/kindred/raftgroup"
	"github.com/kindred-db/kindred/replica"
	"github.com/kindred-db/kindred/txn"
)

// Group is one entity group, as its replicas describe it.
type Group struct {
	// Key is the root's, in GQL.
	Key  string
	Slot int
	// Term is the highest that any replica is in. Leader is nil if none knows who leads it.
	Term   uint64
	Leader *NodeName
	// Written is the time of the last commit that changed an entity.
	Written time.Time `json:",omitzero"`
	// Allowance is nil if the cluster has no ceiling.
	Allowance *Allowance
	Replicas  []GroupReplica
}

// Allowance says how many Commits the group would take at once, of a Burst that refills at PerSecond.
type Allowance struct {
	Commits   float64
	Burst     int
	PerSecond float64
}

// GroupReplica is one seat's part of a Group. If its node did not answer, only the name and seat are set.
type GroupReplica struct {
	NodeName
	Seat          raftgroup.Seat
	Up, Awake     bool
	Term          uint64
	Last, Applied raftgroup.Position
}

// Group IDs are bytes, which JSON's strings cannot carry.
var (
	inspectCall = peer.Method[[]byte, raftgroup.Inspection]{Name: "monitor.inspect", Lane: peer.Calls}
	hotCall     = peer.Method[struct{}, []troubled]{Name: "monitor.hot", Lane: peer.Calls}
)

func (m *Monitor) serveInspect(ctx context.Context, _ peer.NodeID, id []byte) (raftgroup.Inspection, error) {
	return m.host.Inspect(ctx, raftgroup.ID(id))
}

// Group describes the group that a key belongs to. It wakes nothing, and needs no majority.
func (m *Monitor) Group(ctx context.Context, key entity.Key) (Group, error) {
	catalog, err := m.catalog()
	if err != nil {
		return Group{}, err
	}
	root := key.Root()
	g := Group{Key: literal(root), Slot: catalog.Slots.Index(raftgroup.ID(root))}
	slot := catalog.Slots[g.Slot]
	answers := ask(ctx, m, inspectCall, slot.Seats, []byte(root))
	var newest raftgroup.Record
	for _, id := range slot.Seats {
		a, up := answers[id]
		g.Replicas = append(g.Replicas, GroupReplica{nameOf(catalog, id), slot.SeatOf(id), up, a.Awake, a.Term, a.Last, a.Applied})
		if a.Term > g.Term {
			g.Term, g.Leader = a.Term, nil
		}
		if a.Term == g.Term && a.Lead != 0 {
			g.Leader = new(nameOf(catalog, slot.Node(a.Lead)))
		}
		if newest.Applied.Before(a.Applied) {
			newest = a.Record
		}
	}
	state, err := replica.DecodeState(newest.State)
	if state.Written != 0 {
		g.Written = state.Written.Time().UTC()
	}
	if commits, limited := txn.Allowance(catalog.Settings, state, m.host.Clock.Now()); limited {
		g.Allowance = &Allowance{commits, catalog.Settings.CommitBurst, catalog.Settings.CommitRate}
	}
	return g, err
}

// HotGroup is a group's trouble over the last hotspot.Minutes. The counts are never too high.
type HotGroup struct {
	Key string
	// Delayed commits waited for the ceiling, and Refused ones waited in vain.
	Delayed, Refused, Conflicts int64
	Allowance                   *Allowance
}

type troubled struct {
	Group  []byte
	Counts hotspot.Counts
}

func (m *Monitor) serveHot(context.Context, peer.NodeID, struct{}) (hot []troubled, _ error) {
	recent := m.host.Counters.Hot.Recent(m.host.Sched.Now())
	for _, group := range slices.Sorted(maps.Keys(recent)) {
		hot = append(hot, troubled{[]byte(group), recent[group]})
	}
	return hot, nil
}

// Top lists the clients' groups that live nodes have had most trouble with, the worst first.
func (m *Monitor) Top(ctx context.Context, limit int) ([]HotGroup, error) {
	catalog, err := m.catalog()
	if err != nil {
		return nil, err
	}
	counts := map[entity.Key]hotspot.Counts{}
	for _, hot := range ask(ctx, m, hotCall, catalog.NodeIDs(), struct{}{}) {
		for _, t := range hot {
			if key := entity.Key(t.Group); catalog.Slots.Index(raftgroup.ID(key)) != raftgroup.SystemSlot {
				counts[key] = counts[key].Plus(t.Counts)
			}
		}
	}
	keys := slices.SortedFunc(maps.Keys(counts), func(a, b entity.Key) int {
		return cmp.Or(cmp.Compare(counts[b].Sum(), counts[a].Sum()), cmp.Compare(a, b))
	})
	top := make([]HotGroup, min(len(keys), limit))
	return top, sched.Parallel(m.host.Sched, len(top), func(i int) error {
		g, err := m.Group(ctx, keys[i])
		c := counts[keys[i]]
		top[i] = HotGroup{g.Key, c[hotspot.Delayed], c[hotspot.Refused], c[hotspot.Conflicted], g.Allowance}
		return err
	})
}
