// Package retire has the groups that a seat has promised to leave as they are until their slot's
// epoch ends, so that all the seats can drop their records together. See docs/design/reclaiming.md.
package retire

import (
	"encoding/binary"
	"fmt"
	"maps"
	"slices"

	"github.com/kindred-db/kindred/internal/base/wire"
	"github.com/kindred-db/kindred/internal/kv"
	"github.com/kindred-db/kindred/raftgroup/internal/seating"
)

// List is some groups of a slot, under one of its epochs.
type List struct {
	Slot  int
	Epoch uint64
	// Ticket names the attempt. A seat takes part in only one under each epoch, so no other can shorten its list.
	Ticket uint64
	Groups []seating.GroupID
}

// AppendWire appends the list to a row or a message.
func (l *List) AppendWire(b []byte) []byte {
	b = wire.AppendUint(b, l.Slot)
	b = wire.AppendUint(b, l.Epoch)
	b = wire.AppendUint(b, l.Ticket)
	b = wire.AppendUint(b, len(l.Groups))
	for _, id := range l.Groups {
		b = wire.AppendBytes(b, id)
	}
	return b
}

// ReadWire reads what AppendWire wrote.
func (l *List) ReadWire(r *wire.Reader) {
	l.Slot = int(r.Uint())
	l.Epoch = r.Uint()
	l.Ticket = r.Uint()
	l.Groups = nil
	for n := r.Count(); n > 0 && r.Err() == nil; n-- {
		l.Groups = append(l.Groups, seating.GroupID(r.Bytes()))
	}
}

// Reclaimed reports whether a layout has decided that the groups' records go.
func (l *List) Reclaimed(layout seating.Layout) bool { return layout[l.Slot].Reclaimed == l.Epoch }

// Table has a node's lists, at most one for each slot. The zero value is empty.
type Table struct {
	lists  map[int]List
	groups map[seating.GroupID]struct{}
}

var rowPrefix = kv.Meta.Key("retired/")

func rowOf(slot int) []byte {
	return binary.BigEndian.AppendUint16(slices.Clone(rowPrefix), uint16(slot))
}

// Load returns the lists that were stored.
func Load(from kv.Walker) (t Table, err error) {
	err = kv.Scan(from, rowPrefix, func(_, value []byte) error {
		var l List
		r := wire.NewReader(value)
		if l.ReadWire(r); r.Done() != nil {
			return fmt.Errorf("a list of retired groups: %w", r.Done())
		}
		t.put(l)
		return nil
	})
	return t, err
}

// Has reports whether a group is retired.
func (t *Table) Has(id seating.GroupID) bool {
	_, retired := t.groups[id]
	return retired
}

// Of returns a slot's list, if it has one.
func (t *Table) Of(slot int) (List, bool) {
	l, found := t.lists[slot]
	return l, found
}

// Lists returns them all, in order of slot.
func (t *Table) Lists() (all []List) {
	for _, slot := range slices.Sorted(maps.Keys(t.lists)) {
		all = append(all, t.lists[slot])
	}
	return all
}

// Offer retires those of a list's groups that are at rest, and returns them. If the slot has a list already, that can only
// shrink, to what both have: so a late copy of an earlier offer changes nothing. It reports false for another attempt's list.
func (t *Table) Offer(offered List, atRest func(seating.GroupID) bool) (taken List, ok bool) {
	if earlier, found := t.lists[offered.Slot]; found {
		if earlier.Epoch != offered.Epoch || earlier.Ticket != offered.Ticket {
			return List{}, false
		}
		atRest = t.Has
	}
	offered.Groups = slices.DeleteFunc(slices.Clone(offered.Groups), func(id seating.GroupID) bool { return !atRest(id) })
	t.remove(offered.Slot)
	t.put(offered)
	return offered, true
}

// Store stages a slot's list as it is now.
func (t *Table) Store(w kv.Writer, slot int) {
	l := t.lists[slot]
	w.Set(rowOf(slot), l.AppendWire(nil))
}

// End lets a slot's groups go, and stages that.
func (t *Table) End(w kv.Writer, slot int) {
	t.remove(slot)
	w.Delete(rowOf(slot))
}

func (t *Table) put(l List) {
	if t.lists == nil {
		t.lists, t.groups = map[int]List{}, map[seating.GroupID]struct{}{}
	}
	t.lists[l.Slot] = l
	for _, id := range l.Groups {
		t.groups[id] = struct{}{}
	}
}

func (t *Table) remove(slot int) {
	for _, id := range t.lists[slot].Groups {
		delete(t.groups, id)
	}
	delete(t.lists, slot)
	if len(t.lists) == 0 {
		*t = Table{}
	}
}
