package raftgroup

import (
	"bytes"
	"encoding/binary"
	"slices"
	"time"

	"github.com/kindred-db/kindred/internal/base/wire"
	"github.com/kindred-db/kindred/internal/kv"
	"github.com/kindred-db/kindred/internal/peer"
)

// Nothing is forgotten. Until a seat is known to have applied a group's log
// durably, every other seat keeps the group either in its journal or as a debt
// row. Followers keep them too, so they outlive the leader. Catching up then
// costs what was missed, however much is stored.

// notice is a seat's word on how far it has applied. All of them prove a commit.
type notice uint8

const (
	noticeCommitted notice = iota + 1
	// noticeDurable adds that the sender will not lose what it has applied.
	noticeDurable
	// noticeAsk asks for a noticeReply.
	noticeAsk
	// noticeReply is a noticeDurable that was asked for.
	noticeReply
	// noticeStalled asks the leader to settle the group.
	noticeStalled
	// noticeWait answers that a snapshot is on its way, which an election would start again.
	noticeWait
)

func (all *outboxes) notify(group ID, s *slot, to Seat, kind notice, applied Position) {
	o := all.beginLazily(s.Node(to), peer.Replication, itemNotice)
	o.items = appendPosition(append(appendAddress(o.items, group, s), byte(kind)), applied)
}

func (h *Host) announce(g *group) {
	g.unannounced = false
	for seat := range g.slot.others {
		if g.slot.active && h.up(g.slot, seat) {
			h.afterSync().frames.notify(g.id, g.slot, seat, noticeDurable, g.Applied)
		}
	}
}

func (h *Host) onNotice(from peer.NodeID, r *wire.Reader) {
	to, kind, applied := readAddress(r), notice(r.Uint()), readPosition(r)
	g, s, seat := h.resolve(from, to)
	if seat == 0 || r.Err() != nil {
		return
	}
	if kind == noticeAsk {
		record, _ := h.peek(ID(to.group))
		h.afterSync().frames.notify(ID(to.group), s, seat, noticeReply, record.Applied)
	}
	if g == nil {
		if kind != noticeReply && kind != noticeStalled && (kind != noticeDurable || !s.sweeps[seat].owed) {
			return
		}
		g = h.load(ID(to.group), s)
	}
	h.learn(g, applied)
	switch kind {
	case noticeDurable, noticeReply:
		// It is a position, not a receipt: the log may have grown since it was sent.
		g.seatApplied[seat] = max(g.seatApplied[seat], applied.Index)
		if kind == noticeReply && applied.Index < g.Applied.Index {
			h.catchUp(g)
		}
	case noticeStalled:
		switch {
		case h.leaderElsewhere(g):
			h.outboxes.notify(g.id, s, seat, noticeCommitted, g.Applied)
		case g.leads() && g.sending.has(seat):
			h.outboxes.notify(g.id, s, seat, noticeWait, g.Applied)
		default:
			h.catchUp(g)
		}
	case noticeWait:
		if seat == g.Lead {
			h.progressed(g)
		}
	default:
	}
}

// catchUp sets about bringing the live seats up to date. When too many groups
// are at it, this one is left to a later sweep, so that clients keep their share.
func (h *Host) catchUp(g *group) {
	switch {
	case h.leaderElsewhere(g):
		h.outboxes.notify(g.id, g.slot, g.Lead, noticeStalled, g.Applied)
	case g.catchingUp:
		h.demand(g)
	case h.catchingUp < h.Limits.CatchUpGroups:
		g.catchingUp = true
		h.catchingUp++
		h.demand(g)
	}
}

func (h *Host) endCatchUp(g *group) {
	if g.catchingUp {
		g.catchingUp = false
		h.catchingUp--
	}
}

// trim forgets the log that every seat has applied, and moves to disk what a slow seat holds up.
func (h *Host) trim(g *group) {
	floor := g.Applied.Index
	for seat := range g.slot.others {
		floor = min(floor, g.seatApplied[seat])
	}
	if floor >= g.log.before.Index {
		// The journal has all that any seat lacks. A busy group must not wait for sleep to say so.
		h.dropKept(g)
		h.markDebts(g, floor)
		if g.log.dropTo(floor); !g.wanted {
			h.endCatchUp(g)
		}
	}
	if len(g.log.entries) == 0 {
		return
	}
	held := 0
	for _, e := range g.log.upTo(g.Applied.Index) {
		held += len(e.data) + 64
	}
	if pinsJournal := h.journal.next-g.log.entries[0].row > h.Limits.JournalBytes; pinsJournal || held > h.Limits.TailBytes {
		h.recordDebts(g)
		if pinsJournal && !g.drained() {
			h.journal.write(g, g.log.before, slices.Clone(g.log.entries))
		}
	}
}

func debtPrefix(s *slot, seat Seat) []byte {
	return append(binary.BigEndian.AppendUint16([]byte{byte(kv.Debts)}, uint16(s.index)), byte(seat))
}

// recordDebts makes the group's debt rows true, which frees the journal of its applied entries.
func (h *Host) recordDebts(g *group) {
	h.markDebts(g, g.Applied.Index)
	h.keepApplied(g)
}

// markDebts gives a debt row to just the seats that are not known to have applied an index.
func (h *Host) markDebts(g *group, index uint64) {
	for seat := range g.slot.others {
		behind := g.seatApplied[seat] < index
		if behind == g.owed.has(seat) {
			continue
		}
		key := append(debtPrefix(g.slot, seat), g.id...)
		if behind {
			g.owed.add(seat)
			h.store.batch.Set(key, wire.AppendUint(nil, g.log.firstStamp(g.seatApplied[seat])))
			g.slot.sweeps[seat].note()
		} else {
			g.owed.remove(seat)
			h.store.batch.Delete(key)
		}
		h.touch(g)
	}
}

// sweep is the state of the repeated passes over what is owed to one seat of one slot.
type sweep struct {
	owed bool
	// found says that this pass has met a debt, or that one was recorded during it.
	found  bool
	cursor []byte
	dueAt  time.Duration
}

func (s *sweep) note() { s.owed, s.found = true, true }

func (h *Host) findDebts() {
	prefix := kv.Debts.Key("")
	it := h.Engine.Iter(prefix, kv.PrefixEnd(prefix))
	for ok := it.First(); ok; {
		s, seat := h.slots[binary.BigEndian.Uint16(it.Key()[1:])], Seat(it.Key()[3])
		if s.seat != 0 {
			s.sweeps[seat].note()
		}
		ok = it.SeekGE(kv.PrefixEnd(debtPrefix(s, seat)))
	}
	check(it.Close())
}

func (h *Host) owesAnyone() bool {
	return slices.ContainsFunc(h.slots, func(s *slot) bool {
		return slices.ContainsFunc(s.sweeps[:], func(w sweep) bool { return w.owed })
	})
}

// sweepDebts asks live seats about some of the groups in which they may be behind.
func (h *Host) sweepDebts() {
	if h.now < h.sweepAt || !h.owesAnyone() {
		return
	}
	h.flush()
	budget := h.Limits.CatchUpGroups - h.catchingUp
	// It goes on from where it stopped, so that a slot that is stuck starves no other.
	for range h.slots {
		s := h.slots[h.sweepSlot]
		for seat := range s.others {
			if w := &s.sweeps[seat]; s.active && w.owed && budget > 0 && h.now >= w.dueAt && h.up(s, seat) {
				budget -= h.askAbout(s, seat, budget)
				h.sweepAt = h.now + h.Endpoint.RoundTrip() // The answers must count against the next budget.
			}
		}
		if budget <= 0 {
			return
		}
		h.sweepSlot = (h.sweepSlot + 1) % len(h.slots)
	}
}

func (h *Host) askAbout(s *slot, seat Seat, limit int) (asked int) {
	w, prefix := &s.sweeps[seat], debtPrefix(s, seat)
	it := h.Engine.Iter(prefix, kv.PrefixEnd(prefix))
	more := it.SeekGE(w.cursor)
	for ; more && asked < limit; more = it.Next() {
		h.outboxes.notify(ID(it.Key()[len(prefix):]), s, seat, noticeAsk, Position{})
		asked++
	}
	if w.found = w.found || asked > 0; more {
		w.cursor = bytes.Clone(it.Key())
	} else {
		*w = sweep{owed: w.found, dueAt: h.now + h.retryTime(1)}
	}
	check(it.Close())
	return asked
}
