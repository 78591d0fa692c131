package monitor

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/kindred-db/kindred/internal/base/dberr"
	"github.com/kindred-db/kindred/internal/base/hlc"
	"github.com/kindred-db/kindred/internal/base/plural"
	"github.com/kindred-db/kindred/internal/node/service"
	"github.com/kindred-db/kindred/internal/opsapi"
	"github.com/kindred-db/kindred/internal/peer"
	"github.com/kindred-db/kindred/placement"
	"github.com/kindred-db/kindred/raftgroup"
)

// Status asks every node how it is.
func (m *Monitor) Status(ctx context.Context) (opsapi.Status, error) {
	catalog, err := m.catalog()
	if err != nil {
		if obstacle := m.cluster.Obstacle(); obstacle != nil {
			err = dberr.New(dberr.Unavailable, "this node has not found or joined a cluster yet: %v", obstacle)
		}
		return opsapi.Status{}, err
	}
	if m.endpoint.StoodDown(m.endpoint.ID()) {
		// It can ask nobody, so it would call them all down.
		return opsapi.Status{}, fmt.Errorf("node %s: %w", nameOf(catalog, m.endpoint.ID()), service.WhyStoodDown(m.endpoint))
	}
	reports := ask(ctx, m, reportCall, catalog.NodeIDs(), struct{}{})
	s := judge(catalog, reports, m.endpoint.Disk)
	s.EarliestRead = earliestRead(catalog, reports, m.clock.Now()).Time().UTC()
	company := m.cluster.Company()
	s.Problems, s.Warnings = append(s.Problems, company.Problems...), company.Warnings
	s.Warnings = append(s.Warnings, expiryWarnings(s.Nodes, catalog.Tokens, m.sched.Wall())...)
	if catalog.ReadOnly {
		s.Warnings = append(s.Warnings, "the cluster is read-only; `kindred config --read-only=false` lets it take writes again")
	}
	if catalog.BackedUp != 0 {
		s.BackedUp = time.UnixMicro(int64(catalog.BackedUp)).UTC()
	}
	if level := s.ReachableLevel(); level > s.Level {
		s.Warnings = append(s.Warnings, fmt.Sprintf("every node can follow level %d; once none need go back, run `kindred upgrade finish`", level))
	}
	if fork := m.endpoint.Witness.Fork(); fork != nil {
		m.blame(&s, catalog, fork.Node)
	}
	s.Healthy = len(s.Problems) == 0
	return s, nil
}

// earliestRead is later than the catalog allows after a restore, or if no live seat of some slot has the history, as after a recovery.
func earliestRead(c *placement.Catalog, reports map[peer.NodeID]Report, now hlc.Timestamp) hlc.Timestamp {
	earliest := c.EarliestRead(now)
	for _, b := range c.Breaks {
		if b.Project == "" {
			earliest = max(earliest, b.At)
		}
	}
	for _, slot := range c.Slots {
		var froms []hlc.Timestamp
		for _, id := range slot.Seats {
			if r, answered := reports[id]; answered {
				froms = append(froms, r.HistoryFrom)
			}
		}
		if len(froms) > 0 {
			earliest = max(earliest, slices.Min(froms))
		}
	}
	return earliest
}

// blame rewrites the status of a cluster that has halted. Its nodes do not talk, so lags and silences would mislead.
func (m *Monitor) blame(s *opsapi.Status, c *placement.Catalog, culprit peer.NodeID) {
	states := map[string]opsapi.NodeState{}
	for _, id := range c.NodeIDs() {
		if m.endpoint.Audible(id) {
			states[id.String()] = opsapi.Halted
		}
	}
	states[culprit.String()] = opsapi.RolledBack
	for i := range s.Nodes {
		n := &s.Nodes[i]
		n.State, n.Lag = cmp.Or(states[n.ID], opsapi.Down), opsapi.Lag{}
	}
	s.Problems = []string{fmt.Sprintf("node %s is %s", nameOf(c, culprit), opsapi.RolledBack), m.cluster.Halted().Error()}
}

func judge(c *placement.Catalog, reports map[peer.NodeID]Report, diskOf func(peer.NodeID) peer.Disk) opsapi.Status {
	live := func(id peer.NodeID) bool { _, answered := reports[id]; return answered }
	s := opsapi.Status{
		Cluster: c.Cluster.String(), Factor: c.Factor, SlotsResizing: c.Resizing(), LeaderZone: c.LeaderZone, Level: c.Level, Settings: c.Settings,
		Problems: []string{}, Copies: CountCopies(c, live), Moves: movesOf(c), LatencyBounds: LatencyBounds[:],
		SlotsPerNamespace: c.Slots.PerNamespace(),
	}
	if s.SlotsUnavailable > 0 {
		s.Problems = append(s.Problems, fmt.Sprintf("%d of %d slots %s no majority within reach", s.SlotsUnavailable, s.Slots, plural.Of(s.SlotsUnavailable, "has", "have")))
	}
	for _, n := range judgeNodes(c, reports) {
		disk := diskOf(n.id)
		if disk.StoodDown {
			n.State = opsapi.StoodDown
		}
		if problem := n.problem(disk); problem != "" {
			s.Problems = append(s.Problems, fmt.Sprintf("node %s %s", n.NodeName, problem))
		}
		if reports[n.id].Catalog > c.Version {
			s.Problems = append(s.Problems, fmt.Sprintf("node %s knows of a later change to the cluster", n.NodeName))
		}
		s.Nodes = append(s.Nodes, n.NodeStatus)
	}
	s.Problems = append(s.Problems, refusals(c, reports)...)
	if s.SlotsResizing > 0 {
		s.Problems = append(s.Problems, fmt.Sprintf("the replication factor is changing to %d, and %d of %d slots %s there", c.Factor, s.Slots-s.SlotsResizing, s.Slots, plural.Of(s.Slots-s.SlotsResizing, "is", "are")))
	}
	if moving := c.Moving(); moving > 0 {
		s.Problems = append(s.Problems, fmt.Sprintf("%d of %d slots %s a seat on the move", moving, s.Slots, plural.Of(moving, "has", "have")))
	} else if c.WantsMoves(live) {
		s.Problems = append(s.Problems, "seats are about to move")
	}
	slices.SortStableFunc(s.Nodes, func(a, b opsapi.NodeStatus) int { return cmp.Compare(a.Addr, b.Addr) })
	return s
}

// refusals says why commits or strong reads would fail, at some node that answers. It goes by
// what each node says that it does, so that a call made just after a healthy status is not refused.
func refusals(c *placement.Catalog, reports map[peer.NodeID]Report) (problems []string) {
	if c.Restoring != "" {
		problems = append(problems, service.ErrRestoring.Error())
	}
	for _, id := range c.NodeIDs() {
		if short := reports[id].ShortOfSpace; short != 0 {
			if problem := fmt.Sprintf("node %s is short of disk space, so commits are refused", nameOf(c, short)); !slices.Contains(problems, problem) {
				problems = append(problems, problem)
			}
		}
		if reports[id].CutOff {
			problems = append(problems, fmt.Sprintf("node %s does not reach a majority of every slot", nameOf(c, id)))
		}
	}
	return problems
}

type judgedNode struct {
	opsapi.NodeStatus
	id peer.NodeID
	// doubted says that some node, if only one, finds it behind.
	doubted bool
}

func judgeNodes(c *placement.Catalog, reports map[peer.NodeID]Report) (nodes []judgedNode) {
	live := func(id peer.NodeID) bool { _, answered := reports[id]; return answered }
	for _, member := range c.Nodes {
		var claims []raftgroup.Backlog
		for _, r := range reports {
			claims = append(claims, r.Backlogs[member.ID])
		}
		backlog := corroborated(c, member.ID, claims, live)
		n := judgedNode{NodeStatus: opsapi.NodeStatus{
			NodeName: nameOf(c, member.ID), PeerAddr: member.PeerAddr, Zone: member.Zone,
			Fate: fateOf(member), State: opsapi.Down, Lag: opsapi.Lag{Groups: backlog.Groups, Seconds: backlog.Age.Seconds()},
		}, id: member.ID, doubted: slices.ContainsFunc(claims, func(b raftgroup.Backlog) bool { return b.Overdue > 0 })}
		if r, answered := reports[member.ID]; answered {
			n.State, n.Figures = stateOf(c, member.ID, backlog), &r.Figures
		}
		for _, slot := range c.Slots {
			if seat := slot.SeatOf(member.ID); seat != 0 && !slot.Awaits(member.ID) {
				n.Seats++
				if seat == slot.HomeSeat() {
					n.Homes++
				}
			}
		}
		nodes = append(nodes, n)
	}
	return nodes
}

func (n *judgedNode) problem(disk peer.Disk) string {
	switch {
	case disk.StoodDown:
		return disk.Complaint()
	case disk.Stalled:
		return "has been waiting for its disk for seconds"
	case n.Seats == 0:
	case n.State != opsapi.CaughtUp:
		return "is " + string(n.State)
	case n.Fate != "":
		return "is " + n.Fate + ", and still has seats"
	case n.doubted:
		return "is not yet known by every other to have caught up"
	}
	return ""
}

// corroborated returns the backlog that enough nodes claim of one. A node that has
// been out of touch does not know what the others have, so its word alone would
// blame them. But what a node really lacks, a majority has, and those that are live say so.
func corroborated(c *placement.Catalog, of peer.NodeID, claims []raftgroup.Backlog, live func(peer.NodeID) bool) raftgroup.Backlog {
	witnesses := c.Tolerance() + 1
	for _, id := range c.NodeIDs() {
		if id != of && !live(id) {
			witnesses--
		}
	}
	witnesses = min(max(witnesses, 1), len(claims))
	if witnesses == 0 {
		return raftgroup.Backlog{}
	}
	agreed := func(figure func(raftgroup.Backlog) int64) raftgroup.Backlog {
		slices.SortFunc(claims, func(a, b raftgroup.Backlog) int { return cmp.Compare(figure(b), figure(a)) })
		return claims[witnesses-1]
	}
	return raftgroup.Backlog{
		Groups:  agreed(func(b raftgroup.Backlog) int64 { return int64(b.Groups) }).Groups,
		Overdue: agreed(func(b raftgroup.Backlog) int64 { return int64(b.Overdue) }).Overdue,
		Age:     agreed(func(b raftgroup.Backlog) int64 { return int64(b.Age) }).Age,
	}
}

func stateOf(c *placement.Catalog, id peer.NodeID, backlog raftgroup.Backlog) opsapi.NodeState {
	switch {
	case slices.ContainsFunc(c.Slots, func(s raftgroup.Slot) bool { return slices.Contains(s.Out, id) }):
		return opsapi.ShutOut
	case slices.ContainsFunc(c.Slots, func(s raftgroup.Slot) bool { return s.Awaits(id) }):
		return opsapi.Filling
	case backlog.Overdue > 0:
		return opsapi.Behind
	}
	return opsapi.CaughtUp
}

// CountCopies judges the slots, given which nodes are live.
func CountCopies(c *placement.Catalog, live func(peer.NodeID) bool) opsapi.Copies {
	copies := opsapi.Copies{Slots: len(c.Slots), CanLose: c.Tolerance()}
	for _, slot := range c.Slots {
		serving := 0
		for _, id := range slot.Seats {
			if live(id) && slot.Active(id) {
				serving++
			}
		}
		if serving < c.Factor {
			copies.SlotsShort++
		}
		if serving < slot.Majority() {
			copies.SlotsUnavailable++
		}
		copies.CanLose = min(copies.CanLose, max(serving-slot.Majority(), 0))
	}
	return copies
}

// CaughtUp returns nil if this node's replicas are fit for eventual reads: it has the seats
// that it is to inherit, a majority of every slot answers, and it is not overdue in any group.
func (m *Monitor) CaughtUp(ctx context.Context) error {
	catalog, err := m.catalog()
	if err != nil {
		return err
	}
	if err := m.cluster.Inheriting(); err != nil {
		return err
	}
	backlogs := ask(ctx, m, backlogCall, catalog.NodeIDs(), struct{}{})
	live := func(id peer.NodeID) bool { _, answered := backlogs[id]; return answered }
	if !catalog.Slots.HasMajorities(live) {
		return raftgroup.ErrUnreachable
	}
	self := m.endpoint.ID()
	backlog := corroborated(catalog, self, slices.Collect(maps.Values(backlogs)), live)
	if state := stateOf(catalog, self, backlog); state != opsapi.CaughtUp {
		return dberr.New(dberr.Unavailable, "this node is %s, and lacks entries of %s", state, plural.Count(backlog.Groups, "group", "groups"))
	}
	return nil
}
