package raftgroup

import (
	"time"

	"go.etcd.io/raft/v3/raftpb"
)

// group is an awake group.
type group struct {
	id   ID
	slot *slot
	Record
	log tail
	// node is nil whenever raft has nothing to do, even in an awake group.
	node *node
	// held are the messages that may not leave until the group's sync is done.
	held []*raftpb.Message

	// seatApplied is how far each seat is known to have applied, durably.
	seatApplied [MaxSeats + 1]uint64
	// seatMatched is how far each seat has acknowledged this seat's leadership.
	seatMatched [MaxSeats + 1]uint64
	// committed is the latest entry that another seat says it has applied.
	committed Position

	// waiting are the proposals not yet in the log; pending are those in it.
	waiting, pending []*submission
	gate             Gate
	readers          []reader
	// sending has the seats that a snapshot is on its way to.
	sending seatSet
	// restoring has those that have acknowledged nothing since one set out.
	restoring seatSet

	// activeAt is the time of the last progress, or of the last attempt to make some.
	activeAt   time.Duration
	attempts   int
	campaigns  int
	campaignAt time.Duration
	holdUntil  time.Duration
	// silent has the seats that lacked entries at the last roll call, and have acknowledged none since.
	silent seatSet
	// rollCalls counts those in a row that found such a seat.
	rollCalls  uint8
	rollCallAt time.Duration
	// appliedIn is the flush that will show the last applied command.
	appliedIn uint64

	stirred, changed, syncing bool
	// unannounced is set while the other seats have not been told what was applied.
	unannounced bool
	// wanted asks for a leader to bring the live seats up to date.
	wanted bool
	// catchingUp marks a group that was woken to pay a debt.
	catchingUp bool
}

// leads reports whether this seat won the group's term. Another seat may have won a later one.
func (g *group) leads() bool { return g.ledBy(g.slot.seat) }

func (rec *Record) ledBy(seat Seat) bool { return rec.Lead == seat && rec.Vote == seat }

// blocked reports whether raft must wait for the disk before its next step.
func (g *group) blocked() bool { return g.syncing || g.Installing != 0 }

// drained reports whether this seat has applied all of its log.
func (g *group) drained() bool { return g.Applied.Index == g.log.last().Index }

// lacks reports whether a seat may be missing some of this seat's log.
func (g *group) lacks(seat Seat) bool {
	return max(g.seatApplied[seat], g.seatMatched[seat]) < g.log.last().Index
}

// leaderElsewhere reports whether another seat leads the group and is up.
func (h *Host) leaderElsewhere(g *group) bool {
	return g.Lead != 0 && g.Lead != g.slot.seat && h.upFor(g.id, g.slot, g.Lead)
}

// load returns a group of a slot that this node holds, reading its record if it is asleep.
func (h *Host) load(id ID, s *slot) *group {
	if g := h.groups[id]; g != nil {
		return g
	}
	return h.wakeAs(id, s, h.recordOf(id, s))
}

func (h *Host) wakeAs(id ID, s *slot, record Record) *group {
	g := &group{id: id, slot: s, Record: record, log: tail{before: record.Applied}, activeAt: h.now}
	for seat := range s.others {
		if !g.owed.has(seat) {
			g.seatApplied[seat] = g.Applied.Index
		}
	}
	h.groups[id], h.awake = g, append(h.awake, g)
	return g
}

// peek returns a group's record and last entry without waking it.
func (h *Host) peek(id ID) (Record, Position) {
	if g := h.groups[id]; g != nil {
		return g.Record, g.log.last()
	}
	record := h.recordOf(id, h.slotOf(id))
	return record, record.Applied
}

// stir gives the group a turn in this round.
func (h *Host) stir(g *group) {
	if !g.stirred {
		g.stirred = true
		h.stirred = append(h.stirred, g)
	}
}

// progressed restarts the group's wait for something to go wrong.
func (h *Host) progressed(g *group) { g.activeAt, g.attempts, g.campaigns = h.now, 0, 0 }

// learn notes that an entry is committed. Any seat's word is good for that.
func (h *Host) learn(g *group, committed Position) {
	if g.Applied.Before(committed) && g.committed.Before(committed) {
		g.committed = committed
		h.stir(g)
	}
}
