package raftgroup

import (
	"fmt"
	"slices"

	"github.com/kindred-db/kindred/internal/base/hlc"
	"github.com/kindred-db/kindred/internal/base/wire"
	"github.com/kindred-db/kindred/internal/kv"
)

var holdingsKey = kv.Meta.Key("holdings")

// stage says what a node's rows of a slot amount to.
type stage uint8

const (
	// empty means that there are none.
	empty stage = iota
	// copying rows are committed, but may lack any group or any entry.
	copying
	// seated rows are a seat's. This is stored last, and withdrawn first.
	seated
	dropping
)

// holding is what a node stores of one slot. The catalog says which seats a node
// should fill; only this says that it does.
type holding struct {
	stage stage
	seat  Seat
	// journalFrom is where the journal stood when the seat was taken. Older rows are of an earlier stay.
	journalFrom uint64
	// elects is what Slot.Elects must become, now that the seat is taken.
	elects bool
	// takenAt is when. The rows came without their history.
	takenAt hlc.Timestamp
}

// Holdings is what a node answers for at one moment. It is never changed: a new
// one is published before any slot's rows are dropped and after any are complete.
// So a view opened between two loads of the same Holdings has those slots whole.
type Holdings struct {
	// Layout is the one in force, without the Filling of seats known to be taken.
	Layout Layout
	slots  []holding
	has    []bool
}

// Has reports whether the node has taken a seat in a slot, and still fills it. It may be shut out.
func (h *Holdings) Has(slot int) bool { return h.has[slot] }

// HasGroup is Has for a group's slot.
func (h *Holdings) HasGroup(group ID) bool { return h.has[h.Layout.Index(group)] }

// TakenAt returns the earliest time at which the node can tell what a slot held.
func (h *Holdings) TakenAt(slot int) hlc.Timestamp { return h.slots[slot].takenAt }

// Elects returns what Slot.Elects must become for a slot in which this node has taken the home's seat.
func (h *Holdings) Elects(slot int) bool { return h.slots[slot].elects }

// Holdings returns what this node answers for now.
func (h *Host) Holdings() *Holdings { return h.shared.Load() }

func readHoldings(r kv.Reader) (all []holding, err error) {
	value, _, err := r.Get(holdingsKey)
	if err != nil {
		return nil, err
	}
	in := wire.NewReader(value)
	for in.More() {
		all = append(all, holding{stage(in.Uint()), Seat(in.Uint()), in.Uint(), in.Bool(), hlc.Timestamp(in.Int())})
	}
	if err := in.Err(); err != nil {
		return nil, fmt.Errorf("the list of seats taken: %w", err)
	}
	return all, nil
}

// openHoldings seats a node that has never run in the seats that it was founded with.
func (h *Host) openHoldings(layout Layout) {
	stored, err := readHoldings(h.Engine)
	check(err)
	for i, placed := range layout {
		s := &slot{index: i}
		if stored != nil {
			s.held = stored[i]
		} else if seat := placed.SeatOf(h.Endpoint.ID()); seat != 0 && seat != placed.Filling.Seat {
			s.held = holding{stage: seated, seat: seat}
		}
		h.slots, h.journal.next = append(h.slots, s), max(h.journal.next, s.held.journalFrom)
	}
	if h.placed = layout; stored == nil {
		h.saveHoldings()
	} else {
		h.adopt(layout)
	}
}

// saveHoldings stores and publishes the slots' holdings, in one batch with all that is staged.
func (h *Host) saveHoldings() {
	var b []byte
	for _, s := range h.slots {
		b = wire.AppendBool(wire.AppendUint(append(b, byte(s.held.stage), byte(s.held.seat)), s.held.journalFrom), s.held.elects)
		b = wire.AppendUint(b, s.held.takenAt)
	}
	h.store.batch.Set(holdingsKey, b)
	h.flush()
	h.adopt(h.placed)
}

// adopt works out this node's part in each slot of a layout, and publishes that.
func (h *Host) adopt(placed Layout) {
	self := h.Endpoint.ID()
	now := &Holdings{Layout: slices.Clone(placed), slots: make([]holding, len(placed)), has: make([]bool, len(placed))}
	for i, s := range h.slots {
		s.Slot, s.seat = placed[i], 0
		s.electing = s.Elects || s.Filling.Seat == Home
		if s.held.stage == seated {
			s.seat = s.held.seat
		}
		has := s.seat != 0 && s.Node(s.seat) == self
		if s.Filling.Since == s.takenSince || (has && s.Filling.Seat == s.seat) {
			s.Filling = Filling{}
		}
		s.active = has && s.Active(self)
		now.Layout[i], now.slots[i], now.has[i] = s.Slot, s.held, has
	}
	// A clock that a node reported before it took its seat must not count, so seatSets goes by the catalog alone.
	h.placed, h.layout, h.layoutVersion, h.seatSets = placed, now.Layout, placed.Version(), placed.distinct()
	h.shared.Store(now)
}

// vouched reports whether a majority of the seats, this one included, have found
// that this node's disk is no older than they remember. Until then it stays silent.
func (h *Host) vouched(s *slot) bool {
	if !s.vouched {
		n := 1
		for seat := range s.others {
			if h.Endpoint.Vouches(s.Node(seat)) {
				n++
			}
		}
		s.vouched = n >= s.Majority()
	}
	return s.vouched
}

// recordOf reads the record of a sleeping group.
func (h *Host) recordOf(id ID, s *slot) Record {
	record, found, err := findRecord(h.Engine, id)
	check(err)
	if !found && s.electing && s.seat == Home {
		record.Lead = 0 // The seat's last holder may have used term 1.
	}
	return record
}
