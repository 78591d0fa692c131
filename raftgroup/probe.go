package raftgroup

import (
	"cmp"
	"slices"

	"github.com/kindred-db/kindred/internal/base/hlc"
	"github.com/kindred-db/kindred/internal/base/wire"
	"github.com/kindred-db/kindred/internal/peer"
)

// report is one seat's answer to a probe. The zero value is no answer.
type report struct {
	term  uint64
	lead  Seat
	leads bool
	// last counts entries that are not yet synced.
	last, applied Position
	// clock is a time at or below which the seat will stamp nothing more.
	clock hlc.Timestamp
}

func reportOf(record *Record, last Position, seat Seat, clock hlc.Timestamp) report {
	return report{record.Term, record.Lead, record.ledBy(seat), last, record.Applied, clock}
}

func (r *report) counts(at hlc.Timestamp) bool { return r.term != 0 && r.clock >= at }

// hasMajority reports whether this seat would make a majority with those that have answered.
func (rg *readGroup) hasMajority(at hlc.Timestamp) bool {
	n := 1
	for seat := range rg.slot.others {
		if rg.reports[seat].counts(at) {
			n++
		}
	}
	return n >= rg.slot.Majority()
}

// weigh returns the most advanced entry reported, who is said to lead the
// highest term, and whether that leader itself has reported.
func weigh(reports []report, at hlc.Timestamp) (target Position, lead Seat, led bool) {
	var term uint64
	for i := range reports {
		r := &reports[i]
		if !r.counts(at) {
			continue
		}
		if target.Before(r.last) {
			target = r.last
		}
		if r.term > term {
			term, lead, led = r.term, 0, false
		}
		if r.term == term {
			lead, led = max(lead, r.lead), led || r.leads
		}
	}
	return target, lead, led
}

// inquiry is the groups of a read, by index, that one node is asked about.
type inquiry struct {
	node   peer.NodeID
	groups []int
}

// probe sends a wave of probes. The first asks as few nodes as will do; later ones ask all.
func (h *Host) probe(r *read) {
	var wave []inquiry
	asked := func(node peer.NodeID) int {
		return slices.IndexFunc(wave, func(q inquiry) bool { return q.node == node })
	}
	ask := func(node peer.NodeID) *inquiry {
		if asked(node) < 0 {
			wave = append(wave, inquiry{node: node})
		}
		return &wave[asked(node)]
	}
	for i := range r.groups {
		if rg := &r.groups[i]; rg.probing() {
			for _, seat := range h.seatsToAsk(r, rg) {
				q := ask(rg.slot.Node(seat))
				q.groups = append(q.groups, i)
			}
		}
	}
	if r.picking {
		covered := func(node peer.NodeID) bool { return node == h.Endpoint.ID() || asked(node) >= 0 }
		for _, set := range h.seatSets {
			for _, node := range set.Seats {
				if !covered(node) && h.Endpoint.Up(node) && (r.waves > 0 || !set.HasMajority(covered)) {
					ask(node)
				}
			}
		}
	}
	for _, q := range wave {
		o := h.outboxes.begin(q.node, peer.Replication, itemProbe)
		b := wire.AppendUint(wire.AppendBool(wire.AppendUint(o.items, r.id), r.at != 0), len(q.groups))
		for _, i := range q.groups {
			b = appendAddress(wire.AppendUint(b, i), r.groups[i].id, r.groups[i].slot)
		}
		o.items = b
	}
	r.unanswered, r.retryAt = len(wave), h.now+h.retryTime(r.waves-1)
	r.waves++
}

// seatsToAsk starts from the leader, which alone knows what it has stamped and not yet
// sent. A snapshot needs its answer. Any other read is the better for it: one that missed
// such an entry would disagree with snapshots on its order. Then come the next nodes, so
// that concurrent reads share frames.
func (h *Host) seatsToAsk(r *read, rg *readGroup) []Seat {
	s, seats := rg.slot, h.seatScratch[:0]
	for seat := range s.others {
		if h.upFor(rg.id, s, seat) {
			seats = append(seats, seat)
		}
	}
	if r.waves > 0 || len(seats) < s.Majority() {
		return seats
	}
	record, _ := h.peek(rg.id)
	distance := func(seat Seat) peer.NodeID {
		if seat == record.Lead {
			return 0
		}
		return s.Node(seat) - h.Endpoint.ID()
	}
	slices.SortFunc(seats, func(a, b Seat) int { return cmp.Compare(distance(a), distance(b)) })
	return seats[:s.Majority()-1]
}

func (h *Host) onProbe(from peer.NodeID, r *wire.Reader) {
	id, timed, count := r.Uint(), r.Bool(), r.Count()
	// The frame has raised the clock past the reader's time.
	frames, clock := &h.outboxes, hlc.Timestamp(0)
	if timed {
		if clock = h.Clock.Now(); !h.confirmed(clock) {
			frames = &h.afterSync().frames
		}
	}
	o := frames.begin(from, peer.Replication, itemProbeReply)
	b := wire.AppendUint(wire.AppendUint(wire.AppendUint(wire.AppendUint(o.items, id), clock), h.layoutVersion), count)
	for range count {
		i, to := r.Uint(), readAddress(r)
		var answer report
		if s := h.heldSlot(ID(to.group), to.epoch); s != nil {
			record, last := h.peek(ID(to.group))
			answer = reportOf(&record, last, s.seat, clock)
		}
		b = wire.AppendUint(wire.AppendUint(wire.AppendUint(b, i), to.epoch), answer.term)
		b = appendPosition(appendPosition(wire.AppendBool(append(b, byte(answer.lead)), answer.leads), answer.last), answer.applied)
	}
	o.items = b
}

func (h *Host) onProbeReply(from peer.NodeID, in *wire.Reader) {
	r, clock, version := h.reads.byID[in.Uint()], hlc.Timestamp(in.Int()), in.Uint()
	for range in.Count() {
		i, epoch := in.Uint(), in.Uint()
		answer := report{in.Uint(), Seat(in.Uint()), in.Bool(), readPosition(in), readPosition(in), clock}
		if r == nil || in.Err() != nil || i >= uint64(len(r.groups)) {
			continue
		}
		if rg := &r.groups[i]; epoch == rg.slot.Epoch && answer.term != 0 && clock >= rg.reports[rg.slot.SeatOf(from)].clock {
			rg.reports[rg.slot.SeatOf(from)] = answer
		}
	}
	if r == nil || in.Err() != nil {
		return
	}
	if r.picking && version == h.layoutVersion {
		r.clocks = append(r.clocks, nodeClock{from, clock})
	}
	r.unanswered = max(r.unanswered-1, 0)
	h.judge(r)
}
