package placement

import (
	"bytes"
	"context"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"github.com/kindred-db/kindred/internal/base/sched"
	"github.com/kindred-db/kindred/internal/peer"
	"github.com/kindred-db/kindred/raftgroup"
)

const (
	// DefaultDeadAfter outlasts a reboot or an upgrade, so that neither sets off a rebuild.
	DefaultDeadAfter = 10 * time.Minute
	// stewardInterval is how often the steward looks at the nodes' health.
	stewardInterval = 200 * time.Millisecond
	// silentTime is how long a node may be out of reach before plans stop counting on it.
	silentTime = 2 * time.Second
	// updateTime bounds one change of the catalog.
	updateTime = 5 * time.Second
)

// steward returns the upkeep that plans moves. The first live member does it. Nothing
// rests on there being only one, since each change is a compare-and-set.
func (cl *Cluster) steward() func(context.Context) {
	heardAt := map[peer.NodeID]time.Duration{}
	var tended *Catalog
	var tendedFor survey
	return func(ctx context.Context) {
		catalog, now, nodes := cl.Catalog(), cl.Sched.Now(), survey{}
		if catalog == nil {
			return
		}
		ids := catalog.NodeIDs()
		// A node that is cut off itself learns nothing of how long others have been dead.
		cutOff := !catalog.Slots[raftgroup.SystemSlot].HasMajority(cl.Endpoint.Up) && catalog.Factor > 1
		for _, id := range ids {
			if _, known := heardAt[id]; !known || cutOff || cl.Endpoint.Up(id) {
				heardAt[id] = now
			}
			switch quiet := now - heardAt[id]; {
			case cl.Endpoint.Up(id):
			case quiet > cl.DeadAfter:
				nodes[id] = overdue
			case quiet > silentTime:
				nodes[id] = down
			default:
				nodes[id] = silent
			}
		}
		cl.surveyed.Store(new(maps.Clone(nodes)))
		if first := slices.IndexFunc(ids, nodes.up); cutOff || first < 0 || ids[first] != cl.Endpoint.ID() {
			return
		}
		for _, n := range catalog.Nodes {
			if nodes[n.ID] == overdue && !n.Dead && !cl.agreedOverdue(ctx, n.ID, cl.Endpoint.Live(ids)) {
				nodes[n.ID] = down
			}
		}
		if catalog == tended && maps.Equal(nodes, tendedFor) {
			return
		}
		tend := func(c *Catalog) error {
			before := c.encode()
			if c.tend(nodes); bytes.Equal(before, c.encode()) {
				return ErrUnchanged
			}
			return nil
		}
		if tend(catalog.clone()) != nil {
			tended, tendedFor = catalog, nodes
		} else if next, err := cl.updateSoon(ctx, tend); err == nil {
			cl.report(catalog, next)
		}
	}
}

var overdueCall = peer.Method[peer.NodeID, bool]{Name: "catalog.overdue", Lane: peer.Calls}

func (cl *Cluster) serveOverdue(_ context.Context, _, id peer.NodeID) (bool, error) {
	nodes := cl.surveyed.Load()
	return nodes != nil && (*nodes)[id] == overdue, nil
}

// agreedOverdue reports whether most of some live nodes find another to be overdue. On its
// own word, a steward would give up a healthy node for one broken link, and that node the steward.
func (cl *Cluster) agreedOverdue(ctx context.Context, id peer.NodeID, live []peer.NodeID) bool {
	ctx, cancel := cl.Sched.WithTimeout(ctx, callTime+2*cl.Endpoint.RoundTrip())
	defer cancel()
	var agreeing atomic.Int64
	_ = sched.Parallel(cl.Sched, len(live), func(i int) error { // A node that does not answer does not agree.
		if agrees, err := overdueCall.Call(ctx, cl.Endpoint, live[i], id); err == nil && agrees {
			agreeing.Add(1)
		}
		return nil
	})
	return 2*int(agreeing.Load()) > len(live)
}

func (cl *Cluster) updateSoon(ctx context.Context, change func(*Catalog) error) (*Catalog, error) {
	ctx, cancel := cl.Sched.WithTimeout(ctx, updateTime+8*cl.Endpoint.RoundTrip())
	defer cancel()
	return cl.Update(ctx, change)
}

func (cl *Cluster) report(before, after *Catalog) {
	for _, was := range before.Nodes {
		switch now := after.Node(was.ID); {
		case now == nil:
			cl.Log.Info("a node has left the cluster", "node", was.ID, "addr", was.PeerAddr)
		case now.Dead && !was.Dead:
			cl.Log.Warn("a node is taken for dead; its seats are rebuilt wherever there is room", "node", was.ID, "addr", was.PeerAddr)
		}
	}
	if planned := len(after.Moves) - len(before.Moves); planned > 0 {
		cl.Log.Info("planned moves", "seats", planned)
	}
}
