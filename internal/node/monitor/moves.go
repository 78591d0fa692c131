package monitor

import (
	"slices"

	"github.com/kindred-db/kindred/internal/opsapi"
	"github.com/kindred-db/kindred/internal/peer"
	"github.com/kindred-db/kindred/placement"
)

func movesOf(c *placement.Catalog) []opsapi.Move {
	moves := []opsapi.Move{}
	between := func(from, to peer.NodeID) *opsapi.Move {
		pair := opsapi.Move{To: nameOf(c, to)}
		if from != 0 {
			pair.From = nameOf(c, from)
		}
		i := slices.IndexFunc(moves, func(m opsapi.Move) bool { return m.From == pair.From && m.To == pair.To })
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
