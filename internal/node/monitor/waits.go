package monitor

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/kindred-db/kindred/internal/model/entity"
	"github.com/kindred-db/kindred/internal/opsapi"
	"github.com/kindred-db/kindred/internal/peer"
	"github.com/kindred-db/kindred/placement"
	"github.com/kindred-db/kindred/raftgroup"
)

// waitsCall asks a node for so many of the longest waits in the groups that it leads.
var waitsCall = peer.Method[int, opsapi.LockWaits]{Name: "monitor.waits", Lane: peer.Calls}

func (m *Monitor) serveWaits(ctx context.Context, _ peer.NodeID, limit int) (opsapi.LockWaits, error) {
	catalog, err := m.catalog()
	if err != nil {
		return opsapi.LockWaits{}, err
	}
	waits, err := m.host.ClaimWaits(ctx)
	slices.SortStableFunc(waits, func(a, b raftgroup.ClaimWait) int { return cmp.Compare(b.Waited, a.Waited) })
	own := opsapi.LockWaits{Waiting: len(waits)}
	for _, w := range waits[:min(len(waits), limit)] {
		shown := opsapi.LockWait{
			Group: literal(entity.Key(w.Group)), Waiter: m.describeOwner(catalog, w.Waiter), Writes: w.Writes, WaitedSeconds: w.Waited.Seconds(),
		}
		if w.Holder != (raftgroup.ClaimOwner{}) {
			shown.Holder, shown.HeldSeconds = new(m.describeOwner(catalog, w.Holder)), w.Held.Seconds()
		}
		own.Longest = append(own.Longest, shown)
	}
	return own, err
}

func (m *Monitor) describeOwner(catalog *placement.Catalog, o raftgroup.ClaimOwner) opsapi.LockOwner {
	owner := opsapi.LockOwner{Node: nameOf(catalog, o.Node), AgeSeconds: max(m.clock.Now().Sub(o.Age), 0).Seconds()}
	if !o.Plain() {
		// The whole ID is the secret of a handle, with which a reader could end another's transaction.
		owner.Transaction = fmt.Sprintf("%06x", o.ID>>40)
	}
	return owner
}

// Waits lists the longest waits for locks in the whole cluster.
func (m *Monitor) Waits(ctx context.Context, limit int) (opsapi.LockWaits, error) {
	catalog, err := m.catalog()
	if err != nil {
		return opsapi.LockWaits{}, err
	}
	all := opsapi.LockWaits{Longest: []opsapi.LockWait{}}
	answers := ask(ctx, m, waitsCall, catalog.NodeIDs(), limit)
	for _, id := range catalog.NodeIDs() {
		own, heard := answers[id]
		if !heard {
			all.Unheard = append(all.Unheard, nameOf(catalog, id))
		}
		all.Waiting += own.Waiting
		all.Longest = append(all.Longest, own.Longest...)
	}
	slices.SortStableFunc(all.Longest, func(a, b opsapi.LockWait) int { return cmp.Compare(b.WaitedSeconds, a.WaitedSeconds) })
	all.Longest = all.Longest[:min(len(all.Longest), limit)]
	return all, nil
}
