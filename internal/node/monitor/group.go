package monitor

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/kindred-db/kindred/internal/base/hotspot"
	"github.com/kindred-db/kindred/internal/base/sched"
	"github.com/kindred-db/kindred/internal/model/entity"
	"github.com/kindred-db/kindred/internal/opsapi"
	"github.com/kindred-db/kindred/internal/peer"
	"github.com/kindred-db/kindred/raftgroup"
	"github.com/kindred-db/kindred/replica"
	"github.com/kindred-db/kindred/txn"
)

// Group IDs are bytes, which JSON's strings cannot carry.
var (
	inspectCall = peer.Method[[]byte, raftgroup.Inspection]{Name: "monitor.inspect", Lane: peer.Calls}
	hotCall     = peer.Method[struct{}, []troubled]{Name: "monitor.hot", Lane: peer.Calls}
)

func (m *Monitor) serveInspect(ctx context.Context, _ peer.NodeID, id []byte) (raftgroup.Inspection, error) {
	return m.host.Inspect(ctx, raftgroup.ID(id))
}

// Group describes the group that a key belongs to. It wakes nothing, and needs no majority.
func (m *Monitor) Group(ctx context.Context, key entity.Key) (opsapi.Group, error) {
	catalog, err := m.catalog()
	if err != nil {
		return opsapi.Group{}, err
	}
	root := key.Root()
	g := opsapi.Group{Key: literal(root), Slot: catalog.Slots.Index(raftgroup.ID(root))}
	slot := catalog.Slots[g.Slot]
	answers := ask(ctx, m, inspectCall, slot.Seats, []byte(root))
	var newest raftgroup.Record
	for _, id := range slot.Seats {
		a, up := answers[id]
		g.Replicas = append(g.Replicas, opsapi.GroupReplica{
			NodeName: nameOf(catalog, id), Seat: slot.SeatOf(id), Up: up, Awake: a.Awake, Term: a.Term, Last: a.Last, Applied: a.Applied,
		})
		if a.Term > g.Term {
			g.Term, g.Leader = a.Term, nil
		}
		if a.Term == g.Term && a.Lead != 0 && slot.Has(a.Lead) {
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
	if commits, limited := txn.Allowance(catalog.Settings, state, m.clock.Now()); limited {
		g.Allowance = &opsapi.Allowance{Commits: commits, Burst: catalog.Settings.CommitBurst, PerSecond: catalog.Settings.CommitRate}
	}
	return g, err
}

type troubled struct {
	Group  []byte         `json:"Group"`
	Counts hotspot.Counts `json:"Counts"`
}

func (m *Monitor) serveHot(context.Context, peer.NodeID, struct{}) (hot []troubled, _ error) {
	recent := m.host.Counters.Hot.Recent(m.sched.Now())
	for _, group := range slices.Sorted(maps.Keys(recent)) {
		hot = append(hot, troubled{[]byte(group), recent[group]})
	}
	return hot, nil
}

// Top lists the clients' groups that live nodes have had most trouble with, the worst first.
func (m *Monitor) Top(ctx context.Context, limit int) ([]opsapi.HotGroup, error) {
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
	top := make([]opsapi.HotGroup, min(len(keys), limit))
	return top, sched.Parallel(m.sched, len(top), func(i int) error {
		g, err := m.Group(ctx, keys[i])
		c := counts[keys[i]]
		top[i] = opsapi.HotGroup{Key: g.Key, Delayed: c[hotspot.Delayed], Refused: c[hotspot.Refused], Conflicts: c[hotspot.Conflicted], Allowance: g.Allowance}
		return err
	})
}
