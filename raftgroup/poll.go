package raftgroup

import (
	"context"

	"github.com/kindred-db/kindred/internal/base/dberr"
	"github.com/kindred-db/kindred/internal/base/hlc"
	"github.com/kindred-db/kindred/internal/base/sched"
	"github.com/kindred-db/kindred/internal/peer"
	"github.com/kindred-db/kindred/raftgroup/internal/logstore"
	"github.com/kindred-db/kindred/raftgroup/internal/loop"
	"github.com/kindred-db/kindred/raftgroup/internal/read"
	"github.com/kindred-db/kindred/raftgroup/internal/seating"
)

var (
	// ErrBehind means that this node has too much to catch up on to serve a snapshot of everything.
	ErrBehind = dberr.Sentinel(dberr.Unavailable, "raftgroup.behind", "this node's replica is catching up")

	pollCall = peer.Method[read.Poll, read.PollReply]{Name: "group.poll", Lane: peer.Replication}
)

// maxDebtsListed is the most that a node may be behind by and still be waited for.
const maxDebtsListed = 1024

// GlobalReadBarrier is PickReadTime for every group that this node holds, outside the
// system's slot. layout must be in force on all the nodes that it names. The
// answer leaves out whatever a seat that is shut out may have.
func (h *Host) GlobalReadBarrier(ctx context.Context, layout Layout) (hlc.Timestamp, error) {
	c, version := &h.config, layout.Version()
	nodes, picksTime, err := read.PlanPoll(layout, c.Endpoint.ID())
	if err != nil {
		return 0, err
	}
	at := c.Clock.Now()
	if !picksTime {
		if at, err = h.PickReadTime(ctx); err != nil {
			return 0, err
		}
	}
	replies := make([]read.PollReply, len(nodes))
	if err := sched.Parallel(c.Sched, len(nodes), func(i int) (err error) {
		replies[i], err = pollCall.Call(ctx, c.Endpoint, nodes[i], read.Poll{LayoutVersion: version})
		return err
	}); err != nil {
		return 0, err
	}
	var listed []read.Unfinished
	for i, reply := range replies {
		listed = append(listed, reply.Groups...)
		if picksTime && (i == 0 || reply.Clock < at) {
			at = reply.Clock
		}
	}

	r := read.New(at, nil)
	return at, h.loop.Await(ctx, func(w *loop.Waiter) {
		r.Caller = w
		if !h.mayPoll(version) {
			h.loop.Finish(w, ErrLayoutChanged)
			return
		}
		h.awaitUnfinished(r, h.groups.ownUnfinished(polled), listed)
	}, func(err error) { h.endRead(r, err) })
}

// mayPoll reports whether this node can take part in a poll under a version of the layout.
func (h *Host) mayPoll(version uint64) bool {
	return version == h.seats.Version && !h.doubts.AnyAdrift()
}

func polled(s *seating.Local) bool { return s.Serving && s.Index != SystemSlot }

// ownUnfinished lists the groups of some slots whose rows here do not yet show their whole log.
func (t *groupTable) ownUnfinished(meant func(*seating.Local) bool) (own []read.Unfinished) {
	for _, g := range t.awake {
		if meant(g.slot) && (!g.AllApplied() || g.Installing != 0) {
			own = append(own, read.Unfinished{ID: g.ID, Last: g.Log.Last()})
		}
	}
	return own
}

// awaitUnfinished waits for the groups that peers listed, and for those that were this node's own once they had.
func (h *Host) awaitUnfinished(r *read.Read, own, listed []read.Unfinished) {
	var ids []ID
	var targets []Position
	for _, u := range own {
		if record, _ := h.groups.peek(u.ID, h.seats.Of(u.ID)); record.Applied.Before(u.Last) || record.Installing != 0 {
			ids, targets = append(ids, u.ID), append(targets, u.Last)
		}
	}
	for _, u := range listed {
		s := h.seats.Of(u.ID)
		if record, _ := h.groups.peek(u.ID, s); record.Applied.Before(u.Last) || record.Installing != 0 {
			ids, targets = append(ids, u.ID), append(targets, u.Last)
			h.groups.learnCommit(h.groups.load(u.ID, s), u.Applied)
		}
	}
	h.reads.BeginTargeted(r, ids, h.timing())
	for i, target := range targets {
		h.awaitApply(r, &r.Groups()[i], Position{}, target)
	}
	if len(ids) == 0 {
		h.endRead(r, nil)
	}
}

func (h *Host) servePoll(ctx context.Context, from peer.NodeID, req read.Poll) (reply read.PollReply, err error) {
	err = h.loop.Await(ctx, func(w *loop.Waiter) {
		if !h.mayPoll(req.LayoutVersion) {
			h.loop.Finish(w, ErrLayoutChanged)
			return
		}
		reply.Clock = h.config.Clock.Now()
		var err error
		if reply.Groups, err = h.groups.unfinishedFor(from, polled); err != nil {
			h.loop.Finish(w, err)
			return
		}
		h.finishOnceConfirmed(w, reply.Clock)
	}, nil)
	return reply, err
}

// unfinishedFor lists the groups of some slots in which another node may lack an entry that this one has.
func (t *groupTable) unfinishedFor(asker peer.NodeID, meant func(*seating.Local) bool) (listed []read.Unfinished, err error) {
	for _, g := range t.awake {
		if !meant(g.slot) || !g.slot.Active(asker) {
			continue
		}
		if u, must := g.unfinishedAt(g.slot.SeatOf(asker)); must {
			listed = append(listed, u)
		}
	}
	limit := len(listed) + maxDebtsListed
	for _, s := range t.seats.Slots {
		to := Place{Slot: s.Index, Seat: s.SeatOf(asker)}
		if !t.sweeper.Owes(to) || !meant(s) || !s.Active(asker) {
			continue
		}
		if err := logstore.ScanDebts(t.engine, to, "", func(id ID, _ hlc.Timestamp) bool {
			record, last := t.peek(id, s)
			listed = append(listed, read.Unfinished{ID: id, Last: last, Applied: record.Applied})
			return len(listed) <= limit
		}); err != nil {
			return nil, err
		}
		if len(listed) > limit {
			return nil, ErrBehind
		}
	}
	return listed, nil
}

// unfinishedAt returns how to list a group, and whether a seat must be told of it.
func (g *group) unfinishedAt(seat Seat) (u read.Unfinished, must bool) {
	own := g.report()
	return read.Unfinished{ID: g.ID, Last: own.Last, Applied: own.Applied}, read.MustList(g.slot, own, g.peers.Has(seat), g.peers.Applied(seat))
}
