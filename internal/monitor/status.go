package monitor

import (
	"context"
	"fmt"
	"slices"

	"github.com/kindred-db/kindred/internal/fault"
	"github.com/kindred-db/kindred/internal/peer"
	"github.com/kindred-db/kindred/placement"
	"github.com/kindred-db/kindred/raftgroup"
)

// Status is a cluster as one node finds it.
type Status struct {
	Cluster  string
	Factor   int
	Settings placement.Settings
	// Healthy says that every seat is filled by a live node that has caught up, and that none is moving. If not, Problems say why.
	Healthy  bool
	Problems []string
	Copies
	Nodes []NodeStatus
	Moves []Move
	// LatencyBounds go with each node's Requests.
	LatencyBounds []float64
}

// Copies says how well the slots are covered by live nodes.
type Copies struct {
	// SlotsShort lack a copy, and SlotsUnavailable a majority.
	Slots, SlotsShort, SlotsUnavailable int
	// CanLose is how many more nodes, whichever they are, can fail with every slot still in service.
	CanLose int
}

// State sums a node up.
type State string

// The states, of which a node has the first that fits.
const (
	Down     State = "down"
	ShutOut  State = "shut out"
	Filling  State = "filling"
	Behind   State = "behind"
	CaughtUp State = "caught up"
)

// NodeStatus is one node of a Status.
type NodeStatus struct {
	NodeName
	PeerAddr string
	Zone     string `json:",omitempty"`
	State    State
	// Fate says why the node is losing its seats, if it is: it is leaving, replaced or dead.
	Fate string `json:",omitempty"`
	// Seats counts the seats that it has taken, and Homes those whose groups it leads from birth.
	Seats, Homes int
	Lag          Lag
	// Figures is nil for a node that is down.
	*Figures
}

// Lag is the most by which any live node finds a node to be behind.
type Lag struct {
	// Groups counts the groups in which it lacks an entry, up to raftgroup.MaxDebtsCounted.
	Groups int
	// Seconds is the age of the oldest entry that it lacks.
	Seconds float64
}

// Status asks every node how it is.
func (m *Monitor) Status(ctx context.Context) (Status, error) {
	catalog, err := m.catalog()
	if err != nil {
		return Status{}, err
	}
	return judge(catalog, ask(ctx, m, reportCall, catalog.NodeIDs(), struct{}{})), nil
}

func judge(c *placement.Catalog, reports map[peer.NodeID]Report) Status {
	live := func(id peer.NodeID) bool { _, answered := reports[id]; return answered }
	s := Status{
		Cluster: c.Cluster.String(), Factor: c.Factor, Settings: c.Settings,
		Problems: []string{}, Copies: CountCopies(c, live), Moves: movesOf(c), LatencyBounds: LatencyBounds[:],
	}
	if s.SlotsUnavailable > 0 {
		s.Problems = append(s.Problems, fmt.Sprintf("%d of %d slots have no majority within reach", s.SlotsUnavailable, s.Slots))
	}
	for _, member := range c.Nodes {
		var worst raftgroup.Backlog
		for _, r := range reports {
			worst = worse(worst, r.Backlogs[member.ID])
		}
		n := NodeStatus{
			NodeName: nameOf(c, member.ID), PeerAddr: member.PeerAddr, Zone: member.Zone,
			Fate: fateOf(member), State: Down, Lag: Lag{worst.Groups, worst.Age.Seconds()},
		}
		if r, answered := reports[member.ID]; answered {
			n.State, n.Figures = stateOf(c, member.ID, worst), &r.Figures
		}
		for _, slot := range c.Slots {
			if seat := slot.SeatOf(member.ID); seat != 0 && !slot.Awaits(member.ID) {
				if n.Seats++; seat == raftgroup.Home {
					n.Homes++
				}
			}
		}
		if n.State != CaughtUp && n.Seats > 0 {
			s.Problems = append(s.Problems, fmt.Sprintf("node %s is %s", n.NodeName, n.State))
		} else if n.Fate != "" && n.Seats > 0 {
			s.Problems = append(s.Problems, fmt.Sprintf("node %s is %s, and still has seats", n.NodeName, n.Fate))
		}
		if reports[member.ID].Catalog > c.Version {
			s.Problems = append(s.Problems, fmt.Sprintf("node %s knows of a later change to the cluster", n.NodeName))
		}
		s.Nodes = append(s.Nodes, n)
	}
	if moving := c.Moving(); moving > 0 {
		s.Problems = append(s.Problems, fmt.Sprintf("%d of %d slots have a seat on the move", moving, s.Slots))
	}
	s.Healthy = len(s.Problems) == 0
	return s
}

func worse(a, b raftgroup.Backlog) raftgroup.Backlog {
	return raftgroup.Backlog{Groups: max(a.Groups, b.Groups), Overdue: max(a.Overdue, b.Overdue), Age: max(a.Age, b.Age)}
}

func stateOf(c *placement.Catalog, id peer.NodeID, backlog raftgroup.Backlog) State {
	switch {
	case slices.ContainsFunc(c.Slots, func(s raftgroup.Slot) bool { return slices.Contains(s.Out, id) }):
		return ShutOut
	case slices.ContainsFunc(c.Slots, func(s raftgroup.Slot) bool { return s.Awaits(id) }):
		return Filling
	case backlog.Overdue > 0:
		return Behind
	}
	return CaughtUp
}

// CountCopies judges the slots, given which nodes are live.
func CountCopies(c *placement.Catalog, live func(peer.NodeID) bool) Copies {
	copies := Copies{Slots: len(c.Slots), CanLose: c.Tolerance()}
	for _, slot := range c.Slots {
		serving := 0
		for _, id := range slot.Seats {
			if live(id) && slot.Active(id) {
				serving++
			}
		}
		if serving < len(slot.Seats) {
			copies.SlotsShort++
		}
		if serving < slot.Majority() {
			copies.SlotsUnavailable++
		}
		copies.CanLose = min(copies.CanLose, max(serving-slot.Majority(), 0))
	}
	return copies
}

// CaughtUp returns nil if this node's replicas are fit for eventual reads: a
// majority of every slot answers, and none of them has long been ahead of it.
func (m *Monitor) CaughtUp(ctx context.Context) error {
	catalog, err := m.catalog()
	if err != nil {
		return err
	}
	backlogs := ask(ctx, m, backlogCall, catalog.NodeIDs(), struct{}{})
	var worst raftgroup.Backlog
	for _, b := range backlogs {
		worst = worse(worst, b)
	}
	if !catalog.Slots.HasMajorities(func(id peer.NodeID) bool { _, answered := backlogs[id]; return answered }) {
		return raftgroup.ErrUnreachable
	}
	if state := stateOf(catalog, m.host.Endpoint.ID(), worst); state != CaughtUp {
		return fault.New(fault.Unavailable, "this node is %s, and lacks entries of %d groups", state, worst.Groups)
	}
	return nil
}
