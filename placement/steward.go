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
	cutOff := !catalog.Slots[raftgroup.SystemSlot].HasMajority(s.endpoint.Up) && catalog.Replicated()
	nodes := s.survey(ids, s.endpoint.Up, cutOff, s.sched.Now())
	s.surveyed.Store(&nodes)
	if first := slices.IndexFunc(ids, nodes.up); cutOff || first < 0 || ids[first] != s.endpoint.ID() {
		return
	}
	if catalog == s.tended && maps.Equal(nodes, s.tendedFor) {
		return
	}
	if tending(nodes)(catalog.clone()) != nil {
		s.tended, s.tendedFor = catalog, nodes
		return
	}
	if tend := tending(catalog.agreed(nodes, s.canvass(ctx, s.endpoint.Live(ids)))); tend(catalog.clone()) == nil {
		if next, err := m.updateSoon(ctx, tend); err == nil {
			s.report(catalog, next)
		}
	}
}

// tending returns Catalog.tend as a change for Member.Update.
func tending(nodes survey) func(*Catalog) error {
	return func(c *Catalog) error {
		before := c.encode()
		c.tend(nodes)
		if bytes.Equal(before, c.encode()) {
			return ErrUnchanged
		}
		return nil
	}
}

var surveyCall = peer.Method[struct{}, survey]{Name: "catalog.survey", Lane: peer.Calls}

func (s *steward) serveSurvey(context.Context, peer.NodeID, struct{}) (survey, error) {
	if nodes := s.surveyed.Load(); nodes != nil {
		return *nodes, nil
	}
	return survey{}, nil
}

// canvass returns the surveys of some live nodes. Across one broken link, two nodes may each be the first that they
// see. On their own word they would give each other up, and call off each other's moves.
func (s *steward) canvass(ctx context.Context, live []peer.NodeID) []survey {
	ctx, cancel := s.sched.WithTimeout(ctx, callTime+2*s.endpoint.RoundTrip())
	defer cancel()
	surveys := make([]survey, len(live))
	_ = sched.Parallel(s.sched, len(live), func(i int) error {
		surveys[i], _ = surveyCall.Call(ctx, s.endpoint, live[i], struct{}{}) // A node that does not answer finds no fault.
		return nil
	})
	return surveys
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
