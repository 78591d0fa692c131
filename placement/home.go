package placement

import (
	"slices"

	"github.com/kindred-db/kindred/internal/base/dberr"
	"github.com/kindred-db/kindred/raftgroup"
)

// SetLeaderZone has homes go to a zone, or to any if it is empty.
func (c *Catalog) SetLeaderZone(zone string) error {
	if zone != "" && zone != c.LeaderZone && !slices.ContainsFunc(c.Nodes, func(n Node) bool { return n.Zone == zone }) {
		return dberr.New(dberr.Precondition, "no node is in the zone %.80q; `kindred status` lists the zones, which `kindred serve --zone` sets", zone)
	}
	c.LeaderZone = zone
	return nil
}

// rehome makes another seat a slot's home. No data moves. The last home may have used term 1 of a group that this one has not heard of.
func (c *Catalog) rehome(place raftgroup.Place) {
	s := &c.Slots[place.Slot]
	s.Epoch, s.Home, s.Elects = c.Version, place.Seat, true
}

// placeHomes brings homes into the leader zone. Once nothing else is under way that could do it, it evens them out.
func (p *planner) placeHomes() {
	take := func(o option) {
		p.rehome(o.Place)
		p.busy[o.Slot] = true
		o.from.homes--
		o.to.homes++
	}
	var options []option
	for i, s := range p.Slots {
		p.busy[i] = p.busy[i] || s.Elects
		switch others, misplaced := p.otherHomes(i); {
		case p.busy[i]:
		case misplaced:
			take(slices.MinFunc(others, func(a, b option) int { return a.to.homes - b.to.homes }))
		default:
			options = append(options, others...)
		}
	}
	if !slices.Contains(p.busy, true) {
		p.evenOut(options, func(s *share) int { return s.homes }, take)
	}
}

// otherHomes lists the other seats that may be a slot's home, and reports whether the present one may not.
func (p *planner) otherHomes(slot int) (others []option, misplaced bool) {
	holders := p.holders[slot]
	inZone := func(h *share) bool { return p.LeaderZone != "" && h.Zone == p.LeaderZone }
	home, confined := holders[p.Slots[slot].HomeSeat()-1], slices.ContainsFunc(holders, inZone)
	for i, h := range holders {
		if h != home && (!confined || inZone(h)) {
			others = append(others, option{Place: raftgroup.Place{Slot: slot, Seat: raftgroup.Seat(i + 1)}, from: home, to: h})
		}
	}
	return others, confined && !inZone(home)
}
