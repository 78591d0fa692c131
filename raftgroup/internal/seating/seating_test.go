package seating

import (
	"slices"
	"testing"

	"github.com/kindred-db/kindred/internal/peer"
	"github.com/kindred-db/kindred/internal/testkit/codectest"
	"github.com/kindred-db/kindred/internal/testkit/peertest"
)

// layoutOf returns the system's slot, on nodes 1 to 3, and one more.
func layoutOf(s Slot) Layout { return Layout{{Epoch: 1, Seats: []peer.NodeID{1, 2, 3}}, s} }

func nodes(ids ...peer.NodeID) []peer.NodeID { return ids }

func FuzzHolding(f *testing.F) {
	codectest.Wire[Holding]().Fuzz(f, map[string]Holding{
		"00 00 00 00 00":     {},
		"04 03 00 00 00":     {Stage: Copying, Seat: 3},
		"02 01 ac02 01 e807": {Stage: Seated, Seat: FirstSeat, JournalFrom: 300, Elects: true, TakenAt: 1000},
		"03 00 00 00 00":     {Stage: Dropping},
	})
}

func TestACopyOfFormatOneIsDroppedSinceItHasNoHistory(t *testing.T) {
	held, err := codectest.Wire[Holding]().Decode(codectest.Hex(t, "01 03 00 00 00"))
	if held != (Holding{Stage: Dropping}) || err != nil {
		t.Errorf("it is read as %+v, %v", held, err)
	}
}

// Stored rows are found by it. XXH64 gives 0xd24ec4f1a98c6e5b for "a", and 0x44bc2cf5ad770999 for "abc".
func TestAGroupsSlotNeverChanges(t *testing.T) {
	layout := make(Layout, 1+256)
	for group, want := range map[GroupID]int{"": SystemSlot, "\x00catalog": SystemSlot, "a": 1 + 0x5b, "abc": 1 + 0x99} {
		if got := layout.Index(group); got != want {
			t.Errorf("%q is in slot %d, want %d", group, got, want)
		}
	}
}

func TestASpanLeavesOutTheSystemsGroups(t *testing.T) {
	all := []GroupID{"\x00catalog", "a", "ab", "b"}
	for span, want := range map[Span][]GroupID{"": {"a", "ab", "b"}, "a": {"a", "ab"}, "c": nil} {
		lower, upper := span.Bounds([]byte("head"))
		for _, group := range all {
			key := "head" + string(group)
			bounded := string(lower) <= key && key < string(upper)
			if in := slices.Contains(want, group); span.Has(group) != in || bounded != in {
				t.Errorf("span %q, group %q: Has is %v and within Bounds is %v, want %v", span, group, span.Has(group), bounded, in)
			}
		}
	}
}

func TestAMajorityIsOfSeatsThatTakePart(t *testing.T) {
	three := nodes(1, 2, 3)
	for name, c := range map[string]struct {
		slot Slot
		view peertest.View
		want bool
	}{
		"one is down":                    {Slot{Seats: three}, peertest.View{Down: nodes(2)}, true},
		"two are down":                   {Slot{Seats: three}, peertest.View{Down: nodes(2, 3)}, false},
		"one is down, one outdated":      {Slot{Seats: three}, peertest.View{Down: nodes(2), Outdated: nodes(3)}, false},
		"one is down, one shut out":      {Slot{Seats: three, Out: nodes(3)}, peertest.View{Down: nodes(2)}, false},
		"one is down, one yet to arrive": {Slot{Seats: three, Filling: Filling{Seat: 3, Since: 2}}, peertest.View{Down: nodes(2)}, false},
		"this one is shut out":           {Slot{Seats: three, Out: nodes(1)}, peertest.View{}, false},
		"two of five are down":           {Slot{Seats: nodes(1, 2, 3, 4, 5)}, peertest.View{Down: nodes(2, 3)}, true},
	} {
		c.view.Self = 1
		if got := NewTable(layoutOf(c.slot), nil, &c.view, nil).Of("g").CanMakeProgress(); got != c.want {
			t.Errorf("%s: CanMakeProgress is %v", name, got)
		}
	}
}

func TestASeatHearsOnlyTheSeatsOfItsEpoch(t *testing.T) {
	slot := Slot{Epoch: 7, Seats: nodes(2, 1, 3), Out: nodes(3)}
	for name, c := range map[string]struct {
		from     peer.NodeID
		epoch    uint64
		doubting []peer.NodeID
		want     Seat
	}{
		"a seat":                      {2, 7, nil, 1},
		"an earlier epoch":            {2, 6, nil, 0},
		"a later epoch":               {2, 8, nil, 0},
		"a seat that is shut out":     {3, 7, nil, 0},
		"a node with no seat":         {4, 7, nil, 0},
		"a majority has verified us":  {2, 7, nodes(3), 1},
		"our disk may be an old copy": {2, 7, nodes(2, 3), 0},
	} {
		s := NewTable(layoutOf(slot), nil, &peertest.View{Self: 1, Doubting: c.doubting}, nil).Of("g")
		if got := s.Sender(c.from, "g", c.epoch); got != c.want {
			t.Errorf("%s: the sender is seat %d, want %d", name, got, c.want)
		}
	}
}

func TestWithholdingTakesANodeDownForOneGroup(t *testing.T) {
	withheld := func(node peer.NodeID, group GroupID) bool { return node == 2 && group == "g" }
	s := NewTable(layoutOf(Slot{Seats: nodes(1, 2, 3)}), nil, &peertest.View{Self: 1}, withheld).Of("g")
	if s.Reachable("g", 2) || s.Sender(2, "g", 0) != 0 {
		t.Error("the node takes part in the group")
	}
	if !s.Reachable("other", 2) || !s.Reachable("g", 3) {
		t.Error("more than that is withheld")
	}
}

func TestANodeServesASeatOnlyOnceItHasStoredIt(t *testing.T) {
	layout := layoutOf(Slot{Epoch: 2, Seats: nodes(4, 2, 3), Filling: Filling{Seat: FirstSeat, From: 1, Since: 2}})
	table := NewTable(layout, nil, &peertest.View{Self: 4}, nil)
	s, before := table.Of("g"), table.Holdings()
	if s.Serving || before.HasGroup("g") {
		t.Fatal("the catalog's word alone seats the node")
	}
	s.Held = Holding{Stage: Seated, Seat: FirstSeat, Elects: true, TakenAt: 9}
	table.Refresh()
	if now := table.Holdings(); !s.Serving || !now.Has(1) || now.TakenAt(1) != 9 || !now.Elects(1) {
		t.Errorf("the seat is not taken: %+v", now)
	}
	if !s.ElectsBirths {
		t.Error("the new home assumes term 1 before the catalog says that it may")
	}
	if before.Has(1) {
		t.Error("published holdings changed")
	}
}

func TestOthersCountANewSeatOnItsOwnWord(t *testing.T) {
	layout := layoutOf(Slot{Epoch: 5, Seats: nodes(1, 2, 4), Filling: Filling{Seat: 3, Since: 5}})
	table := NewTable(layout, nil, &peertest.View{Self: 1}, nil)
	for _, since := range []uint64{4, 5} {
		table.NoteTaken(1, since)
		table.Refresh()
		if up := table.Of("g").Up(3); up != (since == 5) {
			t.Errorf("after word of the change of hands in version %d, Up is %v", since, up)
		}
	}
}

func TestSurplusRows(t *testing.T) {
	seated, copying := Holding{Stage: Seated, Seat: 1}, Holding{Stage: Copying, Seat: 1}
	ours, theirs := Slot{Seats: nodes(1)}, Slot{Seats: nodes(2)}
	for name, c := range map[string]struct {
		held   Holding
		slot   Slot
		coming []Place
		want   bool
	}{
		"none":                   {Holding{}, theirs, nil, false},
		"of our seat":            {seated, ours, nil, false},
		"yet to be handed over":  {seated, Slot{Seats: nodes(2), Filling: Filling{Seat: 1, From: 1}}, nil, false},
		"handed over":            {seated, theirs, nil, true},
		"of a copy still wanted": {copying, theirs, []Place{{0, 1}}, false},
		"of a copy called off":   {copying, theirs, nil, true},
		"half dropped":           {Holding{Stage: Dropping}, ours, nil, true},
	} {
		layout := Layout{c.slot}
		held := NewTable(layout, []Holding{c.held}, &peertest.View{Self: 1}, nil).Holdings()
		if got := held.Surplus(1, layout, c.coming) != nil; got != c.want {
			t.Errorf("rows %s: surplus is %v", name, got)
		}
	}
}
