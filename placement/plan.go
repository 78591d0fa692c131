package placement

import (
	"cmp"
	"slices"

	"github.com/kindred-db/kindred/internal/peer"
	"github.com/kindred-db/kindred/raftgroup"
)

// Seats that must move do so first. Every other move lowers, in this order, the seats of a slot that share
// a zone, the seats that are off the ring, or the spread of seats. Those depend on the catalog alone, and count
// planned moves as made. So moves come to an end, and no planner undoes another's.

// share is what a node will hold once the planned moves are done.
type share struct {
	*Node
	seats, homes int
}

// clashes counts those of some nodes that are in this one's zone.
func (s *share) clashes(others []*share) (n int) {
	for _, other := range others {
		if s.Zone != "" && other.Zone == s.Zone {
			n++
		}
	}
	return n
}

// option is a move that could be planned.
type option struct {
	raftgroup.Place
	from, to *share
	// home says that the seat is the home. clashes and strays are what the move adds to the slot's seats that share a zone, and that are off the ring.
	home            bool
	clashes, strays int
	// corners says that the seat is new, and leaves the slot's next one no choice of node.
	corners bool
}

// misplaces is negative if the move brings the slot nearer to where it belongs, and zero if it makes no difference.
func (o option) misplaces() int { return cmp.Or(o.clashes, o.strays) }

// skews is negative if the move evens out the seats.
func (o option) skews() int { return o.to.seats + 1 - o.from.seats }

func (o option) skewsHomes() int {
	if !o.home {
		return 0
	}
	return o.to.homes + 1 - o.from.homes
}

func better(a, b option) int {
	return cmp.Or(a.clashes-b.clashes, a.strays-b.strays, count(a.corners)-count(b.corners), a.skews()-b.skews(), a.skewsHomes()-b.skewsHomes())
}

func count(b bool) int {
	if b {
		return 1
	}
	return 0
}

type planner struct {
	*Catalog
	nodes survey
	arcs  arcs
	// holders has the shares of each slot's seats, and busy says that the slot can be given no change now.
	holders   [][]*share
	busy      []bool
	receivers []*share
	// calm says that every node that is staying can receive.
	calm bool
}

func newPlanner(c *Catalog, nodes survey) *planner {
	p := &planner{Catalog: c, nodes: nodes, holders: make([][]*share, len(c.Slots)), busy: make([]bool, len(c.Slots))}
	shares := map[peer.NodeID]*share{}
	for i, n := range c.Nodes {
		shares[n.ID] = &share{Node: &c.Nodes[i]}
	}
	var ring []*share
	for _, id := range c.ring() {
		ring = append(ring, shares[id])
		// One that has just been replaced may still seem to be up.
		if nodes.up(id) && c.AbsenceOf(id) == nil && !shares[id].Replaced {
			p.receivers = append(p.receivers, shares[id])
		}
	}
	p.arcs, p.calm = arcsOf(ring, c.Factor), len(p.receivers) == len(ring)
	for i, s := range c.Slots {
		for _, id := range s.Seats {
			p.holders[i] = append(p.holders[i], shares[id])
			shares[id].seats++
		}
		shares[s.HomeNode()].homes++
	}
	for _, m := range c.Moves {
		p.project(m.Place, shares[m.To])
	}
	return p
}

// plan adds moves, and gives slots other homes.
func (c *Catalog) plan(nodes survey) {
	p := newPlanner(c, nodes)
	for i := range c.Slots {
		if seat := p.mustMove(i); seat != 0 {
			p.addBest(raftgroup.Place{Slot: i, Seat: seat}, true)
		}
	}
	if !p.calm {
		return
	}
	for i, s := range c.Slots {
		p.busy[i] = p.busy[i] || slices.ContainsFunc(p.holders[i], func(h *share) bool { return !s.Active(h.ID) })
	}
	if c.Resizing() > 0 {
		p.grow()
		return
	}
	for i, holders := range p.holders {
		p.busy[i] = p.busy[i] || slices.ContainsFunc(holders, func(h *share) bool { return !h.staying() })
	}
	if p.straighten() {
		p.evenOutSeats()
	}
	p.placeHomes()
}

func (p *planner) project(place raftgroup.Place, to *share) {
	holders := &p.holders[place.Slot]
	to.seats++
	p.busy[place.Slot] = true
	if !p.Slots[place.Slot].Has(place.Seat) {
		*holders = append(*holders, to)
		return
	}
	from := (*holders)[place.Seat-1]
	from.seats--
	if place.Seat == p.Slots[place.Slot].HomeSeat() {
		from.homes--
		to.homes++
	}
	(*holders)[place.Seat-1] = to
}

func (p *planner) add(o option, forced bool) {
	p.project(o.Place, o.to)
	p.Moves = append(p.Moves, Move{o.Place, o.to.ID, forced})
}

func (p *planner) addBest(place raftgroup.Place, forced bool) {
	if options := p.optionsFor(place); len(options) > 0 {
		p.add(slices.MinFunc(options, better), forced)
	}
}

// optionsFor lists the moves of a seat, which may be one that its slot is to gain.
func (p *planner) optionsFor(place raftgroup.Place) (options []option) {
	s, holders := p.Slots[place.Slot], p.holders[place.Slot]
	from, rest := &share{Node: &Node{}}, holders
	if s.Has(place.Seat) {
		from, rest = holders[place.Seat-1], slices.Concat(holders[:place.Seat-1], holders[place.Seat:])
	}
	nearest := p.arcs.nearest(rest)
	strays := func(n *share) int { return count(!slices.Contains(nearest, n)) }
	growsAgain := !s.Has(place.Seat) && int(place.Seat) < p.Factor
	for _, to := range p.receivers {
		if !slices.Contains(holders, to) && s.Filling.From != to.ID {
			options = append(options, option{
				Place: place, from: from, to: to, home: place.Seat == s.HomeSeat(),
				clashes: to.clashes(rest) - from.clashes(rest), strays: strays(to) - strays(from),
				corners: growsAgain && !slices.Contains(nearest[slices.Index(nearest, to)+1:], to),
			})
		}
	}
	return options
}

// optionsIn lists the moves of a slot's seats that take it no further from where it belongs.
func (p *planner) optionsIn(slot int) (options []option) {
	for i := range p.holders[slot] {
		options = append(options, p.optionsFor(raftgroup.Place{Slot: slot, Seat: raftgroup.Seat(i + 1)})...)
	}
	return slices.DeleteFunc(options, func(o option) bool { return o.misplaces() > 0 })
}

// mustMove returns a seat of a slot whose holder is dead or else leaving, if it can move now.
func (p *planner) mustMove(slot int) (chosen raftgroup.Seat) {
	s := p.Slots[slot]
	for i, holder := range p.holders[slot] {
		seat := raftgroup.Seat(i + 1)
		switch {
		case p.busy[slot] || holder.staying() || !movable(s, seat, p.nodes.up):
		case holder.Dead:
			return seat
		case chosen == 0 && s.Filling.Seat == 0:
			chosen = seat
		}
	}
	return chosen
}

// grow adds a seat to each slot that has too few. The system's has all of its own first, so that a node which dies meanwhile cannot stop the catalog.
func (p *planner) grow() {
	if len(p.receivers) < p.Factor {
		return
	}
	for i, s := range p.Slots {
		seat := raftgroup.Seat(len(s.Seats) + 1)
		if len(s.Seats) < p.Factor && !p.busy[i] && movable(s, seat, p.nodes.up) {
			p.addBest(raftgroup.Place{Slot: i, Seat: seat}, false)
		}
		if i == raftgroup.SystemSlot && len(s.Seats) < p.Factor {
			return
		}
	}
}

// straighten moves seats out of shared zones and onto the ring, and reports whether that leaves none to move.
// A move that does nothing for zones or for evenness is in no hurry, so it waits while many others are under way.
func (p *planner) straighten() (done bool) {
	const leisurelyShare = 16
	moving, done := p.Moving(), true
	mends := func(slot int) (best option, found bool) {
		if options := p.optionsIn(slot); len(options) > 0 {
			best = slices.MinFunc(options, better)
		}
		return best, best.misplaces() < 0
	}
	for i := range p.Slots {
		o, found := mends(i)
		if found && !p.busy[i] && (o.clashes < 0 || o.skews() < 0 || moving <= len(p.Slots)/leisurelyShare) {
			p.add(o, false)
			moving++
			_, found = mends(i)
		}
		done = done && !found
	}
	return done
}

func (p *planner) evenOutSeats() {
	var options []option
	for i := range p.Slots {
		options = append(options, p.optionsIn(i)...)
	}
	p.evenOut(options, func(s *share) int { return s.seats }, func(o option) { p.add(o, false) })
}

// rehearse carries out at once all that would be planned, round after round, and returns the moves. It takes no seat from a slot.
func (c *Catalog) rehearse(nodes survey) (all []Move) {
	for i := range c.Slots {
		c.Slots[i].Filling, c.Slots[i].Elects = raftgroup.Filling{}, false
	}
	for more := true; more; {
		c.plan(nodes)
		more = len(c.Moves) > 0
		for _, m := range c.Moves {
			m.seatIn(&c.Slots[m.Slot])
		}
		for i := range c.Slots {
			more, c.Slots[i].Elects = more || c.Slots[i].Elects, false
		}
		all, c.Moves = append(all, c.Moves...), nil
	}
	return all
}
