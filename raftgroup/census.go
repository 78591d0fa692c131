package raftgroup

import (
	"cmp"
	"context"
	"slices"

	"github.com/kindred-db/kindred/internal/base/dberr"
	"github.com/kindred-db/kindred/internal/base/hlc"
	"github.com/kindred-db/kindred/internal/base/wire"
	"github.com/kindred-db/kindred/raftgroup/internal/cut"
	"github.com/kindred-db/kindred/raftgroup/internal/loop"
	"github.com/kindred-db/kindred/raftgroup/internal/read"
)

var errNoCensus = dberr.Sentinel(dberr.Unavailable, "raftgroup.no_census", "no recent cut has brought this node a census")

// keptCensuses is enough that a query's parts mostly find that of their own cut. A later one has more to wait for.
const keptCensuses = 8

// census is what a cut has told this node to wait for. Nothing is done about it until a read needs that.
type census struct {
	at   hlc.Timestamp
	held *Holdings
	// listed is what the others listed, still encoded. own is noted after all of that, since they leave out what this node has.
	listed []byte
	own    []read.Unfinished
}

// CensusBarrier is GlobalReadBarrier with no message sent, for a time at or after one given.
// It fails unless a recent CutWithCensus, on any node, has left this one a census that will do.
func (h *Host) CensusBarrier(ctx context.Context, layout Layout, atLeast hlc.Timestamp) (hlc.Timestamp, error) {
	r := read.New(0, nil)
	if err := h.loop.Await(ctx, func(w *loop.Waiter) {
		r.Caller = w
		i := slices.IndexFunc(h.censuses, func(c census) bool { return c.at >= atLeast && c.held == h.Holdings() })
		if i < 0 || layout.Version() != h.seats.Version {
			h.loop.Finish(w, errNoCensus)
			return
		}
		c := h.censuses[i]
		list := wire.NewReader(c.listed)
		listed := read.DecodeUnfinished(list)
		if err := cmp.Or(list.Err(), read.CheckPollable(layout, h.seats.Self())); err != nil {
			h.loop.Finish(w, err)
			return
		}
		r.At = c.at
		h.awaitUnfinished(r, c.own, listed)
	}, func(err error) { h.endRead(r, err) }); err != nil {
		return 0, err
	}
	return r.At, nil
}

// keepCensus takes the second round of a cut that has one.
func (h *Host) keepCensus(q *cut.Request) {
	if mine := q.Listed.For(h.seats.Self()); !mine.Partial && h.mayPoll(q.LayoutVersion) {
		h.censuses = slices.Delete(h.censuses, 0, max(len(h.censuses)+1-keptCensuses, 0))
		h.censuses = append(h.censuses, census{q.Above, h.Holdings(), slices.Clone(mine.Groups), h.groups.ownUnfinished(polled)})
	}
}

// unfinishedForAll is unfinishedFor every other node. Debts are on disk, and are left for a poll to list.
// A seat that is adrift cannot list what it has lost.
func (t *groupTable) unfinishedForAll() (all cut.Listings) {
	var encoded []byte
	for _, g := range t.awake {
		if !polled(g.slot) {
			continue
		}
		for seat := range g.slot.Others {
			if u, must := g.unfinishedAt(seat); must {
				encoded = u.AppendWire(encoded[:0])
				all.Add(cut.Listing{For: g.slot.Node(seat), Groups: encoded})
			}
		}
	}
	for _, s := range t.seats.Slots {
		if !polled(s) {
			continue
		}
		for seat := range s.Others {
			if t.sweeper.Owes(Place{Slot: s.Index, Seat: seat}) || t.doubts.Adrift(s) {
				all.Add(cut.Listing{For: s.Node(seat), Partial: true})
			}
		}
	}
	return all
}
