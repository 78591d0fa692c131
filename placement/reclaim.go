package placement

import (
	"slices"

	"github.com/kindred-db/kindred/internal/base/hlc"
	"github.com/kindred-db/kindred/raftgroup"
)

// AtRest reports whether all of a slot's seats take part, and none is about to change hands.
func (c *Catalog) AtRest(slot int) bool {
	s := c.Slots[slot]
	return len(s.Out) == 0 && s.Filling.Seat == 0 && !s.Elects && len(s.Seats) == c.Factor && !c.hasMove(slot)
}

// EndRetirements gives a new epoch to the slots that are still under their lists'. It reclaims the groups of the lists
// that every seat has agreed to, which were vacant from a floor on, unless someone has since asked to read below that.
func (c *Catalog) EndRetirements(lists []raftgroup.Retirement, agreed func(slot int) bool, floor, now hlc.Timestamp) error {
	pinned := slices.ContainsFunc(c.Pins, func(p Pin) bool { return p.At < floor && !p.Lapsed(now) })
	err := ErrUnchanged
	for _, list := range lists {
		s := &c.Slots[list.Slot]
		if s.Epoch != list.Epoch {
			continue
		}
		if agreed(list.Slot) && c.AtRest(list.Slot) && !pinned {
			s.Reclaimed, c.Floor = list.Epoch, max(c.Floor, floor)
		}
		s.Epoch, err = c.Version, nil
	}
	return err
}

// Purge is an order to remove from every member's files all that was deleted before a time.
type Purge struct {
	At   hlc.Timestamp `json:"At"`
	Done bool          `json:"Done"`
}

// BeginPurge gives up all history before a time, in place of any purge that has not finished.
func (c *Catalog) BeginPurge(at hlc.Timestamp) {
	c.Floor, c.Pins = max(c.Floor, at), nil
	c.Purge = Purge{At: c.Floor}
}

// Purging reports whether a purge has yet to finish.
func (c *Catalog) Purging() bool { return c.Purge.At != 0 && !c.Purge.Done }
