package placement

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/kindred-db/kindred/internal/peer"
	"github.com/kindred-db/kindred/raftgroup"
)

func founded(nodes, factor int) *Catalog {
	c := &Catalog{Factor: factor, Version: 1}
	for range nodes {
		c.join()
	}
	c.Slots = spread(c.NodeIDs(), factor, 1+DefaultSlots)
	c.rehearse(survey{})
	return c
}

func (c *Catalog) join() { c.Nodes = append(c.Nodes, Node{ID: peer.NodeID(len(c.Nodes) + 1)}) }

// unevenness returns by how much the staying nodes' seats and homes differ, and fails if a slot is not theirs alone.
func unevenness(t *testing.T, c *Catalog) (seats, homes int) {
	t.Helper()
	var seatsOf, homesOf []int
	total := 0
	for _, n := range c.Nodes {
		if n.staying() {
			led := slices.DeleteFunc(slices.Clone(c.Slots), func(s raftgroup.Slot) bool { return s.HomeNode() != n.ID })
			seatsOf, homesOf, total = append(seatsOf, c.SeatsOf(n.ID)), append(homesOf, len(led)), total+c.SeatsOf(n.ID)
		}
	}
	if total != c.Factor*len(c.Slots) {
		t.Fatalf("the staying nodes have %d of %d seats", total, c.Factor*len(c.Slots))
	}
	return slices.Max(seatsOf) - slices.Min(seatsOf), slices.Max(homesOf) - slices.Min(homesOf)
}

// On a ring, seats also shift towards the new node from afar.
func TestNewNodeTakesItsShareAndLittleElseMoves(t *testing.T) {
	for _, factor := range []int{1, 3, 5} {
		c := founded(factor, factor)
		for len(c.Nodes) < 12 {
			c.join()
			moves, share := len(c.rehearse(survey{})), factor*len(c.Slots)/len(c.Nodes)
			if seats, homes := unevenness(t, c); seats > 1 || homes > 1 || moves > share+share/10+1+min(factor-1, 1)*len(c.Slots)/3 {
				t.Errorf("factor %d, %d nodes: seats differ by %d and homes by %d, after %d moves for a share of %d", factor, len(c.Nodes), seats, homes, moves, share)
			}
		}
	}
}

func TestNodesStayEvenThroughJoinsAndDrains(t *testing.T) {
	for seed := range uint64(5) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			rng, c, staying := rand.New(rand.NewPCG(seed, 0)), founded(5, 3), 5
			for range 12 {
				if n := &c.Nodes[rng.IntN(len(c.Nodes))]; n.staying() && staying > 3 {
					n.Leaving, staying = true, staying-1
				} else {
					c.join()
					staying++
				}
				c.rehearse(survey{})
				if seats, homes := unevenness(t, c); seats > 1 || homes > 1 {
					t.Fatalf("on %d nodes, seats differ by %d and homes by %d", staying, seats, homes)
				}
			}
		})
	}
}

func TestNothingIsTidiedWhileANodeIsDown(t *testing.T) {
	c := founded(4, 3)
	c.join()
	c.tend(survey{1: down})
	if len(c.Moves) > 0 {
		t.Errorf("%d moves were planned", len(c.Moves))
	}
	c.tend(survey{1: overdue})
	if len(c.Moves) < c.SeatsOf(1) {
		t.Errorf("%d moves were planned for a dead node's %d seats", len(c.Moves), c.SeatsOf(1))
	}
	c.tend(survey{})
	if slices.ContainsFunc(c.Moves, func(m Move) bool { return m.Forced }) {
		t.Error("a node that has returned is still to be rebuilt")
	}
}

func TestStuckMoveIsRedirectedWithoutTheOldHoldersState(t *testing.T) {
	c := founded(3, 3)
	c.join()
	c.tend(survey{})
	m := c.Moves[0]
	holder := c.Slots[m.Slot].Node(m.Seat)
	if err := c.changeHands(4, []raftgroup.Place{m.Place}, survey{}.up); err != nil || c.Slots[m.Slot].Filling.From != holder {
		t.Fatalf("got %v and %+v", err, c.Slots[m.Slot])
	}
	// The dead node may have taken the seat and voted, so what the old holder has is no longer the seat's.
	nodes := survey{4: overdue}
	c.tend(nodes)
	if err := c.changeHands(holder, c.placesFor(holder), nodes.up); err != nil || c.SeatsOf(4) != 0 || c.Slots[m.Slot].Filling.From != 0 {
		t.Fatalf("got %v and %+v", err, c.Slots[m.Slot])
	}
}

func TestNodeThatADrainCountsOnCannotLeave(t *testing.T) {
	c := founded(3, 3)
	c.join()
	if _, err := c.leave(c.Nodes[0].ID.String(), Drain, survey{}); err != nil {
		t.Fatal(err)
	}
	if _, err := c.leave(c.Nodes[3].ID.String(), Drain, survey{}); err == nil {
		t.Error("the only node that could take the first one's seats was allowed to leave")
	}
}

func TestRemovalThatIsCalledOffRebuildsNothingUntilTheNodeIsOverdue(t *testing.T) {
	c, nodes := founded(4, 3), survey{1: down}
	for _, how := range []Departure{Remove, Stay} {
		if _, err := c.leave(c.Nodes[0].ID.String(), how, nodes); err != nil {
			t.Fatal(err)
		}
		c.tend(nodes)
		if (len(c.Moves) > 0) != (how == Remove) {
			t.Fatalf("after %s, %d moves are planned", how, len(c.Moves))
		}
	}
	c.tend(survey{1: overdue})
	if len(c.Moves) == 0 {
		t.Error("no move is planned for a node that is overdue")
	}
}

func TestNodeDrainedAsItJoinsClaimsNoSeat(t *testing.T) {
	for _, factor := range []int{1, 3} {
		c := founded(3, factor)
		c.join()
		c.tend(survey{})
		newcomer := c.Nodes[3].ID
		copied := c.placesFor(newcomer)
		if plan, err := c.leave(newcomer.String(), Drain, survey{}); err != nil || plan.Seats != 0 || len(copied) == 0 {
			t.Fatalf("draining a node that copies %d slots gave %+v, %v", len(copied), plan, err)
		}
		if err := c.changeHands(newcomer, copied, survey{}.up); !errors.Is(err, ErrUnchanged) || c.SeatsOf(newcomer) != 0 {
			t.Errorf("factor %d: a drained node took %d seats (%v)", factor, c.SeatsOf(newcomer), err)
		}
	}
}

func TestMovesAreWantedFromAJoinUntilTheClusterIsEven(t *testing.T) {
	c := founded(3, 3)
	c.join()
	if !c.WantsMoves(survey{}.up) || len(c.Moves) > 0 {
		t.Error("a node with no seats should want moves, and asking should plan none")
	}
	if c.WantsMoves(survey{4: down}.up) {
		t.Error("moves are wanted for a node that is down")
	}
	c.rehearse(survey{})
	if c.WantsMoves(survey{}.up) {
		t.Error("an even cluster wants moves")
	}
}

// Until its absence is closed, a holder's state is as good as any, and may be needed if another seat's disk is lost.
func TestHolderThatIsShutOutHandsOverUnlessItsAbsenceIsClosed(t *testing.T) {
	for _, closed := range []bool{false, true} {
		c, nodes := founded(4, 3), survey{1: overdue}
		c.tend(nodes)
		m := c.Moves[len(c.Moves)-1]
		err, want := c.ShutOut([]peer.NodeID{1}, nodes.up), peer.NodeID(1)
		if closed {
			err, want = errors.Join(err, c.CloseAbsences(slices.Clone(c.Absences))), 0
		}
		err = errors.Join(err, c.changeHands(m.To, []raftgroup.Place{m.Place}, nodes.up))
		if got := c.Slots[m.Slot].Filling.From; err != nil || got != want {
			t.Errorf("closed %v: the seat comes from %v, not %v (%v)", closed, got, want, err)
		}
	}
}

// A disk can be lost just as a node is shut out. The seat's last holder is then the only way back to a majority.
func TestHandOverIsKeptUntilAnAbsenceIsClosed(t *testing.T) {
	c := founded(3, 3)
	c.join()
	slot, newcomer := &c.Slots[1], c.Nodes[3].ID
	holder := slot.Node(2)
	slot.Seats[1], slot.Filling.Seat, slot.Filling.From = newcomer, 2, holder
	if err := c.ShutOut([]peer.NodeID{newcomer}, survey{newcomer: down}.up); err != nil || slot.Filling.From != holder {
		t.Fatalf("after shutting out: %v, %+v", err, slot)
	}
	if err := c.CloseAbsences([]Absence{*c.AbsenceOf(newcomer)}); err != nil || slot.Filling.From != 0 {
		t.Fatalf("after closing: %v, %+v", err, slot)
	}
}
