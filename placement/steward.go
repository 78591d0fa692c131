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

// steward plans moves. The first live member's does. Nothing rests
// on there being only one, since each change is a compare-and-set.
type steward struct {
	env
	deadAfter time.Duration
	heardAt   map[peer.NodeID]time.Duration
	// surveyed is the members' health as this node last found it.
	surveyed atomic.Pointer[survey]
	// tended is a catalog that needed no change while the nodes were as in tendedFor.
	tended    *Catalog
	tendedFor survey
}

// survey judges each node by how long it has been out of reach. A node that is
// cut off itself learns nothing of how long others have been dead.
func (s *steward) survey(ids []peer.NodeID, up func(peer.NodeID) bool, cutOff bool, now time.Duration) survey {
	nodes := survey{}
	for _, id := range ids {
		if _, known := s.heardAt[id]; !known || cutOff || up(id) {
			s.heardAt[id] = now
		}
		switch quiet := now - s.heardAt[id]; {
		case up(id):
		case quiet > s.deadAfter:
			nodes[id] = overdue
		case quiet > silentTime:
			nodes[id] = down
		default:
			nodes[id] = silent
		}
	}
	return nodes
}

func (s *steward) step(ctx context.Context, m *Member) {
	catalog := m.Catalog()
	ids := catalog.NodeIDs()
	cutOff := !catalog.Slots[raftgroup.SystemSlot].HasMajority(s.endpoint.Up) && catalog.Factor > 1
	nodes := s.survey(ids, s.endpoint.Up, cutOff, s.sched.Now())
	s.surveyed.Store(new(maps.Clone(nodes)))
	if first := slices.IndexFunc(ids, nodes.up); cutOff || first < 0 || ids[first] != s.endpoint.ID() {
		return
	}
	for _, n := range catalog.Nodes {
		if nodes[n.ID] == overdue && !n.Dead && !s.agreedOverdue(ctx, n.ID, s.endpoint.Live(ids)) {
			nodes[n.ID] = down
		}
	}
	if catalog == s.tended && maps.Equal(nodes, s.tendedFor) {
		return
	}
	tend := func(c *Catalog) error {
		before := c.encode()
		c.tend(nodes)
		if bytes.Equal(before, c.encode()) {
			return ErrUnchanged
		}
		return nil
	}
	if tend(catalog.clone()) != nil {
		s.tended, s.tendedFor = catalog, nodes
	} else if next, err := m.updateSoon(ctx, tend); err == nil {
		s.report(catalog, next)
	}
}

var overdueCall = peer.Method[peer.NodeID, bool]{Name: "catalog.overdue", Lane: peer.Calls}

func (s *steward) serveOverdue(_ context.Context, _, id peer.NodeID) (bool, error) {
	nodes := s.surveyed.Load()
	return nodes != nil && (*nodes)[id] == overdue, nil
}

// agreedOverdue reports whether most of some live nodes find another to be overdue. On its
// own word, a steward would give up a healthy node for one broken link, and that node the steward.
func (s *steward) agreedOverdue(ctx context.Context, id peer.NodeID, live []peer.NodeID) bool {
	ctx, cancel := s.sched.WithTimeout(ctx, callTime+2*s.endpoint.RoundTrip())
	defer cancel()
	var agreeing atomic.Int64
	_ = sched.Parallel(s.sched, len(live), func(i int) error { // A node that does not answer does not agree.
		if agrees, err := overdueCall.Call(ctx, s.endpoint, live[i], id); err == nil && agrees {
			agreeing.Add(1)
		}
		return nil
	})
	return 2*int(agreeing.Load()) > len(live)
}

func (s *steward) report(before, after *Catalog) {
	for _, was := range before.Nodes {
		switch now := after.Node(was.ID); {
		case now == nil:
			s.log.Info("a node has left the cluster", "node", was.ID, "addr", was.PeerAddr)
		case now.Dead && !was.Dead:
			s.log.Warn("a node is taken for dead; its seats are rebuilt wherever there is room", "node", was.ID, "addr", was.PeerAddr)
		}
	}
	if planned := len(after.Moves) - len(before.Moves); planned > 0 {
		s.log.Info("planned moves", "seats", planned)
	}
}
