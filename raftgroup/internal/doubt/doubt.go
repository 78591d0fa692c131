// Package doubt lets a leader send entries while it is still syncing them. It reads no clock, and does no I/O.
//
// A crash can then leave, on other seats or still in the network, entries that their leader has lost. So a node
// first stores that it sends ahead of its disk, and withdraws that only at a clean stop. If it starts and finds
// it, each of its seats goes through three states:
//
//	adrift  lost entries may still arrive anywhere, so no seat's word on its log is final. A new epoch ends that
//	unsure  they may be on other seats, so this one resumes no term. It asks them all in which groups it is behind
//	sure    it has given up its terms in those groups, and may resume the rest
//
// The system's slot is never sent ahead, since the new epoch is decided there. docs/design/sending-ahead.md has the argument.
package doubt

import (
	"slices"

	"github.com/kindred-db/kindred/raftgroup/internal/logstore"
	"github.com/kindred-db/kindred/raftgroup/internal/seating"
)

// Table has a node's doubts. One task owns it.
type Table struct {
	seats *seating.Table
	slots []doubt
	// warned says that this run has staged the warning. pauses counts the syncs that must end before anything is sent ahead.
	warned bool
	pauses int
}

type doubt struct {
	unsure bool
	// settledFrom is the first epoch in which no lost entry can be sent.
	settledFrom uint64
}

// New returns the table of a node that is starting. warned says that its store has the warning.
func New(seats *seating.Table, warned bool) *Table {
	t := &Table{seats: seats, slots: make([]doubt, len(seats.Slots))}
	for i, s := range seats.Slots {
		if !warned || s.Own == 0 || !Applies(s) {
			continue
		}
		t.slots[i].unsure = true
		if s.Expected(seats.Self()) { // It may not serve yet, if the crash undid what it did to enter this epoch.
			t.slots[i].settledFrom = s.Epoch + 1
		}
	}
	return t
}

// Applies reports whether a slot's entries are ever sent ahead.
func Applies(s *seating.Local) bool { return s.Index != seating.SystemSlot && len(s.Seats) > 1 }

// Warn reports whether the caller must stage the warning, and then call Resume once that is durable.
func (t *Table) Warn() bool {
	if t.warned {
		return false
	}
	t.warned = true
	t.pauses++
	return true
}

// Take notes that seats have been taken, of which some were handed over unsure. The caller must stage the warning,
// and call Resume once that is durable: a crash that undid the taking would leave no doubt about what was sent meanwhile.
func (t *Table) Take(taken []seating.Place, unsure []int) {
	for _, p := range taken {
		t.slots[p.Slot] = doubt{unsure: slices.Contains(unsure, p.Slot)}
	}
	t.warned = true
	t.pauses++
}

// Resume follows the sync that Warn or Take asked for.
func (t *Table) Resume() { t.pauses-- }

// MaySendAhead reports whether a crash would now leave the node in doubt.
func (t *Table) MaySendAhead() bool { return t.warned && t.pauses == 0 }

// Unsure reports whether another seat may have entries that this one sent and lost.
func (t *Table) Unsure(s *seating.Local) bool { return t.slots[s.Index].unsure && s.Own != 0 }

// CountUnsure counts such seats. While there are any, the warning must outlast even a clean stop.
func (t *Table) CountUnsure() (n int) {
	for _, s := range t.seats.Slots {
		if t.Unsure(s) {
			n++
		}
	}
	return n
}

// Adrift reports whether such entries may still be on their way.
func (t *Table) Adrift(s *seating.Local) bool { return s.Epoch < t.slots[s.Index].settledFrom }

// AnyAdrift is Adrift for any slot.
func (t *Table) AnyAdrift() bool { return slices.ContainsFunc(t.seats.Slots, t.Adrift) }

// Disown takes a record as it is stored, or assumed, and gives up its term unless the seat is sure.
func (t *Table) Disown(record *logstore.Record, s *seating.Local) {
	if t.Unsure(s) && record.LedBy(s.Own) {
		record.Lead = 0
	}
}
