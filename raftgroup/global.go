package raftgroup

import (
	"context"
	"slices"

	"github.com/kindred-db/kindred/internal/base/dberr"
	"github.com/kindred-db/kindred/internal/base/hlc"
	"github.com/kindred-db/kindred/internal/base/sched"
	"github.com/kindred-db/kindred/internal/base/wire"
	"github.com/kindred-db/kindred/internal/kv"
	"github.com/kindred-db/kindred/internal/peer"
)

// A snapshot of every group cannot probe each one, and a majority will not do:
// any seat may hold a stamped entry of a group that no other has heard of. So
// it asks every active seat to pass its time and to name its unfinished groups.

var (
	// ErrLayoutChanged means that two nodes were under different layouts. It passes quickly.
	ErrLayoutChanged = dberr.Sentinel(dberr.Unavailable, "raftgroup.layout_changed", "the cluster's layout is changing")
	// ErrBehind means that this node has too much to catch up on to serve a snapshot of everything.
	ErrBehind = dberr.Sentinel(dberr.Unavailable, "raftgroup.behind", "this node's replica is catching up")

	censusCall = peer.Method[censusRequest, census]{Name: "group.census", Lane: peer.Replication}
)

// maxDebtsNamed is the most that a node may be behind by and still be waited for.
const maxDebtsNamed = 1024

type censusRequest struct{ layoutVersion uint64 }

// AppendWire implements peer.Binary.
func (c *censusRequest) AppendWire(b []byte) []byte { return wire.AppendUint(b, c.layoutVersion) }

// ReadWire implements peer.Binary.
func (c *censusRequest) ReadWire(r *wire.Reader) { c.layoutVersion = r.Uint() }

// census names every entry stamped at or below clock that a node holds and the asker may lack.
type census struct {
	clock  hlc.Timestamp
	groups []unfinished
}

type unfinished struct {
	id            ID
	last, applied Position
}

// AppendWire implements peer.Binary.
func (c *census) AppendWire(b []byte) []byte {
	b = wire.AppendUint(b, c.clock)
	for _, g := range c.groups {
		b = appendPosition(appendPosition(wire.AppendBytes(b, g.id), g.last), g.applied)
	}
	return b
}

// ReadWire implements peer.Binary.
func (c *census) ReadWire(r *wire.Reader) {
	for c.clock = hlc.Timestamp(r.Int()); r.More(); {
		c.groups = append(c.groups, unfinished{ID(r.Bytes()), readPosition(r), readPosition(r)})
	}
}

// ConfirmAll is Snapshot for every group that this node holds, outside the
// system's slot. layout must be in force on all the nodes that it names. The
// answer leaves out whatever a seat that is shut out may hold.
func (h *Host) ConfirmAll(ctx context.Context, layout Layout) (hlc.Timestamp, error) {
	self, version := h.Endpoint.ID(), layout.Version()
	var mates []peer.NodeID
	for _, s := range layout[SystemSlot+1:] {
		for _, node := range s.Seats {
			if s.Awaits(node) && s.Expected(node) && s.Expected(self) {
				return 0, ErrLayoutChanged // It may yet be handed entries that nobody else has.
			}
			if node != self && !slices.Contains(mates, node) && s.Active(node) && s.Active(self) {
				mates = append(mates, node)
			}
		}
	}
	// The lowest clock in the census is one that all have passed. It also follows every
	// acknowledged commit, if this node and any one other are a majority everywhere.
	oneRound := len(mates) > 0 && !slices.ContainsFunc(mates, func(mate peer.NodeID) bool {
		return !layout.HasMajorities(func(node peer.NodeID) bool { return node == self || node == mate })
	})
	at, err := h.Clock.Now(), error(nil)
	if !oneRound {
		if at, err = h.Snapshot(ctx); err != nil {
			return 0, err
		}
	}
	answers := make([]census, len(mates))
	if err := sched.Parallel(h.Sched, len(mates), func(i int) (err error) {
		answers[i], err = censusCall.Call(ctx, h.Endpoint, mates[i], censusRequest{version})
		return err
	}); err != nil {
		return 0, err
	}
	var named []unfinished
	for i, answer := range answers {
		if named = append(named, answer.groups...); oneRound && (i == 0 || answer.clock < at) {
			at = answer.clock
		}
	}

	r := &read{at: at}
	return at, h.await(ctx, func(w *waiter) {
		if h.layoutVersion != version {
			h.finish(w, ErrLayoutChanged)
			return
		}
		h.awaitUnfinished(r, w, named)
	}, func(err error) { h.endRead(r, err) })
}

// awaitUnfinished waits for the groups that peers named, and for this node's own.
func (h *Host) awaitUnfinished(r *read, w *waiter, named []unfinished) {
	for _, g := range h.awake {
		if g.slot.active && g.slot.index != SystemSlot && (!g.drained() || g.Installing != 0) {
			r.groups = append(r.groups, readGroup{id: g.id, slot: g.slot, target: g.log.last()})
		}
	}
	for _, u := range named {
		if record, _ := h.peek(u.id); record.Applied.Before(u.last) {
			s := h.slotOf(u.id)
			r.groups = append(r.groups, readGroup{id: u.id, slot: s, target: u.last})
			h.learn(h.load(u.id, s), u.applied)
		}
	}
	r.unfinished, r.retryAt = len(r.groups), h.now+h.retryTime(0)
	h.register(r, w)
	for i := range r.groups {
		h.waitFor(r, &r.groups[i], r.groups[i].target)
	}
	if len(r.groups) == 0 {
		h.endRead(r, nil)
	}
}

func (h *Host) serveCensus(ctx context.Context, from peer.NodeID, req censusRequest) (c census, err error) {
	err = h.await(ctx, func(w *waiter) {
		if req.layoutVersion != h.layoutVersion {
			h.finish(w, ErrLayoutChanged)
			return
		}
		c.clock = h.Clock.Now()
		var err error
		if c.groups, err = h.unfinishedFor(from); err != nil {
			h.finish(w, err)
			return
		}
		h.finishOnceConfirmed(w, c.clock)
	}, func(error) {})
	return c, err
}

func (h *Host) unfinishedFor(asker peer.NodeID) (named []unfinished, err error) {
	shared := func(s *slot) bool { return s.active && s.index != SystemSlot && s.Active(asker) }
	for _, g := range h.awake {
		if !shared(g.slot) {
			continue
		}
		seat, last := g.slot.SeatOf(asker), g.log.last()
		// The asker waits for its own log. And what a leader has had us apply, that leader names.
		acknowledged := !g.lacks(seat) && (g.leads() || g.seatApplied[seat] >= last.Index)
		leaderNames := g.drained() && last.Term == g.Term && g.Lead != 0 && g.Lead != g.slot.seat && g.slot.Active(g.slot.Node(g.Lead))
		if !acknowledged && !leaderNames {
			named = append(named, unfinished{g.id, last, g.Applied})
		}
	}
	limit := len(named) + maxDebtsNamed
	for _, s := range h.slots {
		if seat := s.SeatOf(asker); shared(s) && s.sweeps[seat].owed && err == nil {
			prefix := debtPrefix(s, seat)
			err = kv.Scan(h.Engine, prefix, func(key, _ []byte) error {
				id := ID(key[len(prefix):])
				record, last := h.peek(id)
				if named = append(named, unfinished{id, last, record.Applied}); len(named) > limit {
					return ErrBehind
				}
				return nil
			})
		}
	}
	return named, err
}

// Sync returns once everything applied so far is durable.
func (h *Host) Sync(ctx context.Context) error {
	return h.await(ctx, func(w *waiter) {
		gen := h.afterSync()
		gen.then = append(gen.then, func() { h.finish(w, nil) })
	}, func(error) {})
}

// DropUnapplied durably drops every unapplied entry of the slots that this node
// is shut out of, and gives up those groups' terms. Snapshots have been taken
// without the entries, so they must never commit. It is safe only once the other
// seats have all applied whatever was committed with this one's help.
func (h *Host) DropUnapplied(ctx context.Context, under Layout) error {
	if err := h.onLoop(ctx, func() error {
		if h.layoutVersion != under.Version() {
			return ErrLayoutChanged
		}
		for _, g := range h.awake {
			if !slices.Contains(g.slot.Out, h.Endpoint.ID()) || g.drained() {
				continue
			}
			h.journal.write(g, g.Applied, nil)
			h.losePending(g)
			if g.node = nil; g.leads() {
				g.Lead = 0 // Resuming the term would put new entries at the old ones' positions.
				h.touch(g)
			}
		}
		return nil
	}); err != nil {
		return err
	}
	return h.Sync(ctx)
}
