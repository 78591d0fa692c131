package monitor

import (
	"slices"

	"github.com/kindred-db/kindred/internal/peer"
	"github.com/kindred-db/kindred/placement"
)

// Move counts the seats on their way from one node to another.
type Move struct {
	// From is empty for seats that are being rebuilt from the other seats.
	From, To NodeName
	// Copying seats still belong to their old holder. Those TakingOver have changed hands.
	Copying, TakingOver int
}

func movesOf(c *placement.Catalog) []Move {
	moves := []Move{}
	between := func(from, to peer.NodeID) *Move {
		pair := Move{To: nameOf(c, to)}
		if from != 0 {
			pair.From = nameOf(c, from)
		}
		i := slices.IndexFunc(moves, func(m Move) bool { return m.From == pair.From && m.To == pair.To })
		if i < 0 {
			i, moves = len(moves), append(moves, pair)
		}
		return &moves[i]
	}
	for _, m := range c.Moves {
		between(c.Slots[m.Slot].Node(m.Seat), m.To).Copying++
	}
	for _, s := range c.Slots {
		if s.Filling.Seat != 0 {
			between(s.Filling.From, s.Node(s.Filling.Seat)).TakingOver++
		}
	}
	return moves
}

func fateOf(n placement.Node) string {
	switch {
	case n.Leaving:
		return "leaving"
	case n.Replaced && n.Dead:
		return "replaced"
	case n.Dead:
		return "dead"
	}
	return ""
}
