package progress

import "github.com/kindred-db/kindred/raftgroup/internal/seating"

// Peers is what one seat knows of the others' logs in a group. The zero value knows nothing.
type Peers struct {
	// applied is how far each seat is known to have applied, durably.
	applied [seating.MaxSeats + 1]uint64
	// matched is how far each has acknowledged this seat's leadership, in this term and epoch.
	matched [seating.MaxSeats + 1]uint64
	// transferring has the seats that the group's state is on its way to.
	transferring seating.SeatSet
}

// Applied returns how far a seat is known to have applied, durably.
func (p *Peers) Applied(seat seating.Seat) uint64 { return p.applied[seat] }

// Has returns how much of this seat's log another is known to have.
func (p *Peers) Has(seat seating.Seat) uint64 { return max(p.applied[seat], p.matched[seat]) }

// NoteApplied takes a seat's word that it has durably applied an index. Words may come in any order.
func (p *Peers) NoteApplied(seat seating.Seat, index uint64) {
	p.applied[seat] = max(p.applied[seat], index)
}

// NoteMatched takes a seat's acknowledgement of this leader's log, and reports whether it is news.
func (p *Peers) NoteMatched(seat seating.Seat, index uint64) bool {
	if index <= p.matched[seat] {
		return false
	}
	p.matched[seat] = index
	return true
}

// ForgetMatched is for a new term or epoch, in which earlier acknowledgements say nothing.
func (p *Peers) ForgetMatched() { clear(p.matched[:]) }

// BeginTransfer reports whether a transfer to a seat may start, which is unless one is under way.
func (p *Peers) BeginTransfer(seat seating.Seat) bool {
	if p.transferring.Has(seat) {
		return false
	}
	p.transferring.Add(seat)
	return true
}

// EndTransfer notes that a transfer has arrived or failed.
func (p *Peers) EndTransfer(seat seating.Seat) { p.transferring.Remove(seat) }

// Transferring returns the seats to which a transfer is under way.
func (p *Peers) Transferring() seating.SeatSet { return p.transferring }

// NeedsLog reports whether a live seat can use the applied entries, now or once it has a transfer.
// One that is known to have none may only not have spoken since the group woke, so it counts.
func (p *Peers) NeedsLog(seat seating.Seat, applied uint64) bool { return p.Has(seat) < applied }
