package placement

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/kindred-db/kindred/internal/peer"
	"github.com/kindred-db/kindred/raftgroup"
)

// foundedIn has three copies, and a node for each letter, which is its zone.
func foundedIn(zones string) *Catalog {
	c := &Catalog{Factor: 3, Version: 1}
	for i, zone := range zones {
		c.join()
		c.Nodes[i].Zone = string(zone)
	}
	c.Slots = spread(c.ring(), c.Factor, 1+DefaultSlots)
	c.rehearse(survey{})
	return c
}

func (c *Catalog) mostNeighbours() (most int) {
	for _, id := range c.NodeIDs() {
		sharing := map[peer.NodeID]bool{}
		for _, s := range c.Slots {
			for _, other := range s.Seats {
				if other != id && s.SeatOf(id) != 0 {
					sharing[other] = true
				}
			}
		}
		most = max(most, len(sharing))
	}
	return most
}

func TestEveryThirdNodeCoversAllSlots(t *testing.T) {
	for _, nodes := range []int{6, 12, 24, 96} {
		c := founded(nodes, 3)
		for i, s := range c.Slots {
			if !slices.ContainsFunc(s.Seats, func(id peer.NodeID) bool { return id%3 == 0 }) {
				t.Fatalf("of %d nodes, slot %d is on %v", nodes, i, s.Seats)
			}
		}
		if seats, homes := unevenness(t, c); seats > 1 || homes > 1 || c.mostNeighbours() > 4 {
			t.Errorf("of %d nodes, one has %d neighbours; seats differ by %d and homes by %d", nodes, c.mostNeighbours(), seats, homes)
		}
	}
}

func TestZonesComeBeforeTheRing(t *testing.T) {
	for _, zones := range []string{"aabbcc", "aaabbcc", "aaaaaabc", "abcabcabcab", "aaabbccdd"} {
		c := foundedIn(zones)
		c.enlist(Node{ID: 100, Zone: "b"})
		c.rehearse(survey{})
		for i, s := range c.Slots {
			if a, b, d := c.Node(s.Seats[0]).Zone, c.Node(s.Seats[1]).Zone, c.Node(s.Seats[2]).Zone; a == b || b == d || a == d {
				t.Fatalf("%s: slot %d is in %s, %s and %s", zones, i, a, b, d)
			}
		}
		for _, a := range c.Nodes {
			for _, b := range c.Nodes {
				if a.Zone == b.Zone && c.SeatsOf(a.ID) > c.SeatsOf(b.ID)+1 {
					t.Fatalf("%s: nodes of zone %s have %d and %d seats", zones, a.Zone, c.SeatsOf(a.ID), c.SeatsOf(b.ID))
				}
			}
		}
	}
}

func TestScatteredSeatsMoveToTheRingAFewAtATime(t *testing.T) {
	c, rng := founded(12, 3), rand.New(rand.NewPCG(1, 0))
	for i := 0; i < len(c.Slots); i += 4 {
		order := rng.Perm(12)
		for j := range 3 * min(4, len(c.Slots)-i) {
			c.Slots[i+j/3].Seats[j%3] = peer.NodeID(order[j] + 1)
		}
	}
	first := c.clone()
	first.tend(survey{})
	if moves := len(first.Moves); moves == 0 || moves > len(c.Slots)/4 {
		t.Errorf("%d moves were planned at once", moves)
	}
	moves := len(c.rehearse(survey{}))
	if seats, homes := unevenness(t, c); seats > 1 || homes > 1 || c.mostNeighbours() > 4 || moves > 2*len(c.Slots) {
		t.Errorf("after %d moves a node has %d neighbours; seats differ by %d and homes by %d", moves, c.mostNeighbours(), seats, homes)
	}
}

func TestSuccessorTakesItsPlaceOnTheRingAndNothingElseMoves(t *testing.T) {
	c := foundedIn("abcabcabc")
	gone := &c.Nodes[1]
	gone.Leaving, gone.Dead = true, true
	seats := c.SeatsOf(gone.ID)
	c.enlist(Node{ID: 100, Zone: "b"})
	if moves := c.rehearse(survey{2: overdue}); len(moves) != seats || c.SeatsOf(100) != seats {
		t.Errorf("%d moves gave it %d of %d seats", len(moves), c.SeatsOf(100), seats)
	}
}

func TestHomesGoToTheLeaderZoneAndBack(t *testing.T) {
	for _, zones := range []string{"abc", "abcabc", "abcdabcd"} {
		c := foundedIn(zones)
		if err := c.SetLeaderZone("b"); err != nil || !c.WantsMoves(survey{}.up) || len(c.rehearse(survey{})) > 0 {
			t.Fatalf("%s: homes should change, and no seat move (%v)", zones, err)
		}
		inZone := func(id peer.NodeID) bool { return c.Node(id).Zone == "b" }
		for i, s := range c.Slots {
			if slices.ContainsFunc(s.Seats, inZone) && !inZone(s.HomeNode()) {
				t.Fatalf("%s: slot %d has its home in %s", zones, i, c.Node(s.HomeNode()).Zone)
			}
		}
		c.LeaderZone = ""
		c.rehearse(survey{})
		if _, homes := unevenness(t, c); homes > 1 {
			t.Errorf("%s: with no leader zone, homes differ by %d", zones, homes)
		}
	}
}

func TestNewHomeHoldsElectionsForBirths(t *testing.T) {
	c := foundedIn("abc")
	before := c.clone()
	c.LeaderZone, c.Version = "b", 2
	c.tend(survey{})
	for i, s := range c.Slots {
		if changed := s.HomeNode() != before.Slots[i].HomeNode(); s.Elects != changed || (s.Epoch == 2) != changed {
			t.Fatalf("slot %d went from %+v to %+v", i, before.Slots[i], s)
		}
	}
}

func TestSeatsAndHomesAreEvenAfterTheFactorRises(t *testing.T) {
	for _, way := range [][3]int{{3, 1, 3}, {7, 1, 3}, {5, 3, 5}, {12, 3, 5}} {
		t.Run(fmt.Sprint(way), func(t *testing.T) {
			c := founded(way[0], way[1])
			if err := c.SetFactor(way[2]); err != nil {
				t.Fatal(err)
			}
			moves := c.rehearse(survey{})
			if seats, homes := unevenness(t, c); seats > 1 || homes > 1 || moves[0].Slot != raftgroup.SystemSlot || moves[1].Slot != raftgroup.SystemSlot {
				t.Errorf("seats differ by %d and homes by %d, and the first moves are %v", seats, homes, moves[:2])
			}
			if added := 2 * len(c.Slots); len(moves) > added+added/10 {
				t.Errorf("%d moves added %d seats", len(moves), added)
			}
		})
	}
}

func TestFactorIsRefusedWhereItCannotBeReached(t *testing.T) {
	c := founded(4, 3)
	for _, factor := range []int{-1, 0, 2, 4, 5, 7} {
		if err := c.SetFactor(factor); err == nil || c.Factor != 3 {
			t.Errorf("four nodes took factor %d", factor)
		}
	}
	c = founded(3, 3)
	c.tend(survey{2: overdue})
	if c.SetFactor(1) == nil || c.SetFactor(3) != nil {
		t.Error("three nodes of which one is dead should stay at factor 3")
	}
}

func TestOnlyASlotThatGrewToTwoSeatsGivesUpASecondThatIsDown(t *testing.T) {
	for shrunk, want := range map[bool]int{false: 1, true: 2} {
		c := founded(3, 3)
		c.Slots[1].Seats, c.Slots[1].Home, c.Slots[1].Shrunk = []peer.NodeID{1, 2}, 0, shrunk
		c.tend(survey{2: down})
		if got := len(c.Slots[1].Seats); got != want {
			t.Errorf("shrunk %v: the slot has %d seats", shrunk, got)
		}
	}
}

func TestCatchingUpCountsOnlyForItsOwnEpoch(t *testing.T) {
	c := founded(3, 3)
	c.Factor = 1
	seen, slots := c.clone().Slots, c.shrinkable(survey{}.up)
	for range 2 { // As by two nodes.
		c.Version++
		_ = c.shrink(seen, slots)
	}
	if system, other := c.Slots[raftgroup.SystemSlot], c.Slots[1]; len(system.Seats) != 3 || len(other.Seats) != 2 || !other.Shrunk {
		t.Errorf("the system's slot is %+v, and another %+v", system, other)
	}
}

func TestPlannersAcrossABrokenLinkTakeTheOthersWord(t *testing.T) {
	own := survey{2: overdue, 5: overdue}
	got := founded(5, 3).agreed(own, []survey{own, {5: overdue}, {4: down, 5: down}})
	if want := (survey{1: reachable, 2: silent, 3: reachable, 4: reachable, 5: overdue}); fmt.Sprint(got) != fmt.Sprint(want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestSlotShrinksPastADeadNodeThatWasTakingASeat(t *testing.T) {
	for seat := raftgroup.FirstSeat; seat <= 5; seat++ {
		c, filling := founded(5, 5), raftgroup.Filling{Seat: seat, Since: 1}
		s := &c.Slots[1]
		s.Filling, s.Home, c.Factor = filling, 5, 3
		nodes := survey{s.Node(seat): overdue}
		if slices.Contains(c.shrinkable(nodes.up), 1) {
			t.Errorf("seat %d is given up before its node is taken for dead", seat)
		}
		c.tend(nodes)
		if err := c.shrink(c.clone().Slots, c.shrinkable(nodes.up)); err != nil {
			t.Fatal(err)
		}
		if seat == 5 {
			filling = raftgroup.Filling{}
		}
		if len(s.Seats) != 4 || s.Filling != filling || !s.Active(s.HomeNode()) || !s.Elects {
			t.Errorf("with seat %d still to be taken, the slot became %+v", seat, *s)
		}
	}
}

func TestDrainIsToldToWaitForSlotsOfTwoSeats(t *testing.T) {
	c := founded(3, 3)
	c.Factor = 1
	if err := c.shrink(c.clone().Slots, c.shrinkable(survey{}.up)); err != nil {
		t.Fatal(err)
	}
	if _, err := c.leave(c.Nodes[0].ID.String(), Drain, survey{}); err == nil || !strings.Contains(err.Error(), "factor is changing") {
		t.Errorf("got %v", err)
	}
}
