package raftgroup

import (
	"context"
	"time"

	"github.com/kindred-db/kindred/internal/base/hlc"
	"github.com/kindred-db/kindred/internal/peer"
	"github.com/kindred-db/kindred/raftgroup/internal/logstore"
)

// MaxDebtsCounted bounds the debts to one node that Backlog reads.
const MaxDebtsCounted = 100_000

// Backlog is what this node has applied and another is not known to have. Word
// of that takes a moment to come, so it errs on the side of too much.
type Backlog struct {
	// Groups counts the groups in which the other is behind. Overdue counts those
	// in which it has been so for longer than replication under load explains.
	Groups  int `json:"Groups"`
	Overdue int `json:"Overdue"`
	// Age is that of the oldest entry that it lacks.
	Age time.Duration `json:"Age"`
}

// Backlog measures how far another node is behind this one. It costs what that node has missed, up to a bound.
func (h *Host) Backlog(ctx context.Context, node peer.NodeID) (b Backlog, err error) {
	now, patience := h.config.Clock.Now(), h.limits.Linger+2*h.config.Endpoint.RoundTrip()
	count := func(oldest hlc.Timestamp, indebted bool) {
		var age time.Duration
		if oldest != 0 {
			age = now.Sub(oldest)
		}
		b.Groups, b.Age = b.Groups+1, max(b.Age, age)
		if indebted || age > patience {
			b.Overdue++
		}
	}
	// A debt has the stamp that it began with. Of a group that is awake, memory may know better.
	inMemory := map[ID]bool{}
	var owed []Place
	if err := h.loop.Do(ctx, func() error {
		h.flush()
		for _, g := range h.groups.awake {
			seat := g.slot.SeatOf(node)
			applied := g.peers.Applied(seat)
			if seat == 0 || seat == g.slot.Own || (g.Owed.Has(seat) && applied < g.Log.Before.Index) {
				continue
			}
			if g.Owed.Has(seat) {
				inMemory[g.ID] = true
			}
			if applied < g.Applied.Index {
				count(g.Log.FirstStamp(applied), false)
			}
		}
		for _, s := range h.seats.Slots {
			if to := (Place{Slot: s.Index, Seat: s.SeatOf(node)}); h.groups.sweeper.Owes(to) {
				owed = append(owed, to)
			}
		}
		return nil
	}); err != nil {
		return Backlog{}, err
	}
	for _, to := range owed {
		if err := logstore.ScanDebts(h.config.Engine, to, "", func(id ID, since hlc.Timestamp) bool {
			if b.Groups < MaxDebtsCounted && !inMemory[id] {
				count(since, true)
			}
			return b.Groups < MaxDebtsCounted
		}); err != nil {
			return Backlog{}, err
		}
	}
	return b, nil
}
