package read

import (
	"cmp"
	"slices"

	"github.com/kindred-db/kindred/internal/base/hlc"
	"github.com/kindred-db/kindred/internal/base/wire"
	"github.com/kindred-db/kindred/internal/peer"
	"github.com/kindred-db/kindred/raftgroup/internal/frame"
	"github.com/kindred-db/kindred/raftgroup/internal/progress"
	"github.com/kindred-db/kindred/raftgroup/internal/raftlog"
	"github.com/kindred-db/kindred/raftgroup/internal/seating"
)

// Probe asks a node for its last entry in some groups. It wakes nothing, and writes nothing.
type Probe struct {
	Read uint64
	// Timed asks the node to confirm its clock too. The frame has raised that past the reader's time.
	Timed  bool
	Groups []Question
}

// Question names a group, and its number among those of the read.
type Question struct {
	Number uint64
	To     frame.Address
}

// AppendWire appends the probe to a frame.
func (p *Probe) AppendWire(b []byte) []byte {
	b = wire.AppendUint(b, p.Read)
	b = wire.AppendBool(b, p.Timed)
	b = wire.AppendUint(b, len(p.Groups))
	for i := range p.Groups {
		b = wire.AppendUint(b, p.Groups[i].Number)
		b = p.Groups[i].To.AppendWire(b)
	}
	return b
}

// ReadWire reads what AppendWire wrote. It reuses p.Groups.
func (p *Probe) ReadWire(r *wire.Reader) {
	p.Read = r.Uint()
	p.Timed = r.Bool()
	p.Groups = p.Groups[:0]
	for range r.Count() {
		q := Question{Number: r.Uint()}
		q.To.ReadWire(r)
		p.Groups = append(p.Groups, q)
	}
}

// Report is what one seat says of a group. The zero value is no answer.
type Report struct {
	Term uint64
	// Lead is who leads Term, if that is known. Leads says that the seat itself won it.
	Lead  seating.Seat
	Leads bool
	// Adrift says that entries which the seat has lost may still be on their way to the others.
	Adrift bool
	// Last counts entries that are not yet synced.
	Last, Applied raftlog.Position
}

// Reply answers a probe.
type Reply struct {
	Read uint64
	// Clock, for a timed probe, is a time at or below which the node will stamp nothing more.
	Clock         hlc.Timestamp
	LayoutVersion uint64
	Groups        []Answer
}

// Answer is the report on one Question.
type Answer struct {
	Number, Epoch uint64
	Report
}

// AppendWire appends the reply to a frame.
func (p *Reply) AppendWire(b []byte) []byte {
	b = wire.AppendUint(b, p.Read)
	b = wire.AppendUint(b, p.Clock)
	b = wire.AppendUint(b, p.LayoutVersion)
	b = wire.AppendUint(b, len(p.Groups))
	for i := range p.Groups {
		a := &p.Groups[i]
		b = wire.AppendUint(b, a.Number)
		b = wire.AppendUint(b, a.Epoch)
		b = wire.AppendUint(b, a.Term)
		b = wire.AppendUint(b, a.Lead)
		b = wire.AppendBool(b, a.Leads)
		b = wire.AppendBool(b, a.Adrift)
		b = raftlog.AppendPosition(b, a.Last)
		b = raftlog.AppendPosition(b, a.Applied)
	}
	return b
}

// ReadWire reads what AppendWire wrote. It reuses p.Groups.
func (p *Reply) ReadWire(r *wire.Reader) {
	p.Read = r.Uint()
	p.Clock = hlc.Timestamp(r.Int())
	p.LayoutVersion = r.Uint()
	p.Groups = p.Groups[:0]
	for range r.Count() {
		var a Answer
		a.Number = r.Uint()
		a.Epoch = r.Uint()
		a.Term = r.Uint()
		a.Lead = seating.Seat(r.Uint())
		a.Leads = r.Bool()
		a.Adrift = r.Bool()
		a.Last = raftlog.ReadPosition(r)
		a.Applied = raftlog.ReadPosition(r)
		p.Groups = append(p.Groups, a)
	}
}

// Outgoing is a probe, and the node to send it to.
type Outgoing struct {
	To peer.NodeID
	Probe
}

// wave is the probes that leave together. Its buffers are reused.
type wave []Outgoing

func (w wave) index(node peer.NodeID) int {
	return slices.IndexFunc(w, func(o Outgoing) bool { return o.To == node })
}

func (w *wave) to(node peer.NodeID, r *Read) *Outgoing {
	if i := w.index(node); i >= 0 {
		return &(*w)[i]
	}
	*w = slices.Grow(*w, 1)[:len(*w)+1]
	o := &(*w)[len(*w)-1]
	*o = Outgoing{node, Probe{Read: r.id, Timed: r.At != 0, Groups: o.Groups[:0]}}
	return o
}

// NextWave returns the probes to send for a read, which are valid until the next call.
// The first wave asks as few nodes as will do; later ones ask all.
func (t *Tracker) NextWave(r *Read, now progress.Timing) []Outgoing {
	t.wave = t.wave[:0]
	for i := range r.groups {
		g := &r.groups[i]
		if !g.probing() {
			continue
		}
		for _, seat := range t.seatsToAsk(r, g) {
			o := t.wave.to(g.Slot.Node(seat), r)
			o.Groups = append(o.Groups, Question{uint64(i), frame.Address{Group: g.ID, Epoch: g.Slot.Epoch}})
		}
	}
	if r.dating == picking {
		self := t.seats.Self()
		covered := func(node peer.NodeID) bool { return node == self || t.wave.index(node) >= 0 }
		for _, set := range t.seats.NodeSets {
			for _, node := range set.Seats {
				if !covered(node) && t.seats.Peers.Up(node) && (r.waves > 0 || !set.HasMajority(covered)) {
					t.wave.to(node, r)
				}
			}
		}
	}
	r.unanswered, r.retryAt = len(t.wave), now.Now+now.RetryTime(r.waves-1)
	r.waves++
	return t.wave
}

// seatsToAsk starts from the leader. Then come the next nodes, so that concurrent reads
// share frames. With no leader to ask, it takes every seat.
func (t *Tracker) seatsToAsk(r *Read, g *Group) []seating.Seat {
	s, seats := g.Slot, t.seatScratch[:0]
	for seat := range s.Others {
		if s.Reachable(g.ID, seat) {
			seats = append(seats, seat)
		}
	}
	if r.waves > 0 || len(seats) < s.Majority() {
		return seats
	}
	own, _ := t.replica.Report(g.ID, s)
	if !own.Leads && !slices.Contains(seats, own.Lead) {
		return seats
	}
	self := t.seats.Self()
	distance := func(seat seating.Seat) peer.NodeID {
		if seat == own.Lead {
			return 0
		}
		return s.Node(seat) - self
	}
	slices.SortFunc(seats, func(a, b seating.Seat) int { return cmp.Compare(distance(a), distance(b)) })
	return seats[:s.Majority()-1]
}
