package read

import (
	"slices"

	"github.com/kindred-db/kindred/internal/base/hlc"
	"github.com/kindred-db/kindred/internal/base/wire"
	"github.com/kindred-db/kindred/internal/peer"
	"github.com/kindred-db/kindred/raftgroup/internal/raftlog"
	"github.com/kindred-db/kindred/raftgroup/internal/seating"
)

// A read of every group cannot probe each one, and a majority will not do: any seat may
// have a stamped entry of a group that no other has heard of. So it polls every node that
// shares a slot with this one, to pass the read's time and to list its unfinished groups.

// Poll is the request.
type Poll struct{ LayoutVersion uint64 }

// AppendWire implements peer.Binary.
func (p *Poll) AppendWire(b []byte) []byte { return wire.AppendUint(b, p.LayoutVersion) }

// ReadWire implements peer.Binary.
func (p *Poll) ReadWire(r *wire.Reader) { p.LayoutVersion = r.Uint() }

// PollReply lists every entry stamped at or below Clock that a node has and the asker may lack.
type PollReply struct {
	Clock  hlc.Timestamp
	Groups []Unfinished
}

// Unfinished is one group in a PollReply.
type Unfinished struct {
	ID            seating.GroupID
	Last, Applied raftlog.Position
}

// AppendWire appends the group to a list, which has no count.
func (g *Unfinished) AppendWire(b []byte) []byte {
	b = wire.AppendBytes(b, g.ID)
	b = raftlog.AppendPosition(b, g.Last)
	return raftlog.AppendPosition(b, g.Applied)
}

// DecodeUnfinished reads such a list, to the end of its input.
func DecodeUnfinished(r *wire.Reader) (groups []Unfinished) {
	for r.More() {
		var g Unfinished
		g.ID = seating.GroupID(r.Bytes())
		g.Last = raftlog.ReadPosition(r)
		g.Applied = raftlog.ReadPosition(r)
		groups = append(groups, g)
	}
	return groups
}

// AppendWire implements peer.Binary.
func (p *PollReply) AppendWire(b []byte) []byte {
	b = wire.AppendUint(b, p.Clock)
	for i := range p.Groups {
		b = p.Groups[i].AppendWire(b)
	}
	return b
}

// ReadWire implements peer.Binary.
func (p *PollReply) ReadWire(r *wire.Reader) {
	p.Clock = hlc.Timestamp(r.Int())
	p.Groups = DecodeUnfinished(r)
}

// CheckPollable refuses a node that shares a slot with a seat which is changing hands. That may yet be handed entries that nobody else has.
func CheckPollable(layout seating.Layout, self peer.NodeID) error {
	for _, s := range layout[seating.SystemSlot+1:] {
		if s.Filling.Seat != 0 && s.Expected(s.Node(s.Filling.Seat)) && s.Expected(self) {
			return seating.ErrLayoutChanged
		}
	}
	return nil
}

// PlanPoll returns the nodes that a node must poll. With picksTime, the lowest clock in their replies
// is a good read time: all have passed it, and it follows every acknowledged commit, because this
// node and any one of them are a majority everywhere. Otherwise the time must be picked first.
func PlanPoll(layout seating.Layout, self peer.NodeID) (nodes []peer.NodeID, picksTime bool, err error) {
	if err := CheckPollable(layout, self); err != nil {
		return nil, false, err
	}
	for _, s := range layout[seating.SystemSlot+1:] {
		for _, node := range s.Seats {
			if node != self && !slices.Contains(nodes, node) && s.Active(node) && s.Active(self) {
				nodes = append(nodes, node)
			}
		}
	}
	return nodes, len(nodes) > 0 && !slices.ContainsFunc(nodes, func(other peer.NodeID) bool {
		return !layout.HasMajorities(func(node peer.NodeID) bool { return node == self || node == other })
	}), nil
}

// MustList reports whether a reply to a poll must list a group, of which own is this seat's report.
// askerMatched and askerApplied are how far the asker is known to have this seat's log, and to have applied it.
//
// A group may be left out in two cases:
//
//  1. The asker has our last entry. It waits for its own unapplied entries anyway.
//  2. We have applied our whole log, and its end came from the present leader, which takes part.
//     The asker polls that leader too, and the leader lists the group if need be.
func MustList(s *seating.Local, own Report, askerMatched, askerApplied uint64) bool {
	askerHasLast := askerApplied >= own.Last.Index || (own.Leads && askerMatched >= own.Last.Index)
	leaderLists := own.Applied.Index == own.Last.Index && own.Last.Term == own.Term &&
		own.Lead != 0 && own.Lead != s.Own && s.Active(s.Node(own.Lead))
	return !askerHasLast && !leaderLists
}
