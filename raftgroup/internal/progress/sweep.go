package progress

import (
	"slices"
	"time"

	"github.com/kindred-db/kindred/raftgroup/internal/seating"
)

// Sweeper plans the repeated passes over a node's debts, in which it asks live seats how far
// they are. It bounds the groups that are catching a seat up, so that clients keep their share.
type Sweeper struct {
	passes [][seating.MaxSeats + 1]pass
	// slot is where the next sweep starts, so that a slot that is stuck starves no other.
	slot              int
	dueAt             time.Duration
	catchingUp, limit int
}

// pass is the state of the passes over what is owed to one seat.
type pass struct {
	owed bool
	// found says that this pass has met a debt, or that one was recorded during it.
	found  bool
	cursor seating.GroupID
	dueAt  time.Duration
}

// NewSweeper returns a sweeper of some slots that lets so many groups catch up at once.
func NewSweeper(slots, limit int) *Sweeper {
	return &Sweeper{passes: make([][seating.MaxSeats + 1]pass, slots), limit: limit}
}

// NoteDebt says that there is a debt to a seat.
func (s *Sweeper) NoteDebt(to seating.Place) {
	p := &s.passes[to.Slot][to.Seat]
	p.owed, p.found = true, true
}

// Owes reports whether there may be a debt to a seat. If not, there is none.
func (s *Sweeper) Owes(to seating.Place) bool { return s.passes[to.Slot][to.Seat].owed }

// OwesAnyone is Owes for any seat of any slot.
func (s *Sweeper) OwesAnyone() bool {
	for i := range s.passes {
		if slices.ContainsFunc(s.passes[i][:], func(p pass) bool { return p.owed }) {
			return true
		}
	}
	return false
}

// Forget is for a slot that the node no longer stores.
func (s *Sweeper) Forget(slot int) { clear(s.passes[slot][:]) }

// BeginCatchUp reports whether one more group may catch a seat up. If not, a later pass will come to it.
func (s *Sweeper) BeginCatchUp() bool {
	if s.catchingUp >= s.limit {
		return false
	}
	s.catchingUp++
	return true
}

// EndCatchUp follows each BeginCatchUp that reported true.
func (s *Sweeper) EndCatchUp() { s.catchingUp-- }

// Due reports whether it is time for a Sweep.
func (s *Sweeper) Due(now time.Duration) bool { return now >= s.dueAt && s.OwesAnyone() }

// AskFunc asks a seat about up to limit of the groups in which it is owed, from one on. next is empty at the end.
type AskFunc func(to seating.Place, from seating.GroupID, limit int) (asked int, next seating.GroupID)

// Sweep goes on with the passes of the live seats, and of those that their slots have lost, as far as the bound allows.
func (s *Sweeper) Sweep(t Timing, slots []*seating.Local, ask AskFunc) {
	budget := s.limit - s.catchingUp
	for range slots {
		slot := slots[s.slot]
		for seat := seating.FirstSeat; seat <= seating.MaxSeats; seat++ {
			p := &s.passes[s.slot][seat]
			if !slot.Serving || !p.owed || budget <= 0 || t.Now < p.dueAt || seat == slot.Own || (slot.Has(seat) && !slot.Up(seat)) {
				continue
			}
			asked, next := ask(seating.Place{Slot: s.slot, Seat: seat}, p.cursor, budget)
			budget -= asked
			p.found, p.cursor = p.found || asked > 0, next
			if next == "" {
				*p = pass{owed: p.found, dueAt: t.Now + t.RetryTime(1)}
			}
			s.dueAt = t.Now + t.RoundTrip // The answers must count against the next budget.
		}
		if budget <= 0 {
			return
		}
		s.slot = (s.slot + 1) % len(slots)
	}
}
