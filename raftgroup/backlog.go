package raftgroup

import (
	"context"
	"time"

	"github.com/kindred-db/kindred/internal/base/hlc"
	"github.com/kindred-db/kindred/internal/base/wire"
	"github.com/kindred-db/kindred/internal/kv"
	"github.com/kindred-db/kindred/internal/peer"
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

// firstStamp returns the stamp of the first entry in memory after an index, or zero if there is none.
func (t *tail) firstStamp(after uint64) hlc.Timestamp {
	for _, e := range t.after(max(after, t.before.Index)) {
		if len(e.data) > 0 {
			return stampOf(e.data)
		}
	}
	return 0
}

// Backlog measures how far another node is behind this one. It costs what that node has missed, up to a bound.
func (h *Host) Backlog(ctx context.Context, node peer.NodeID) (b Backlog, err error) {
	now, patience := h.Clock.Now(), h.Limits.Linger+2*h.Endpoint.RoundTrip()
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
	// A debt row holds the stamp that it began with. Of a group that is awake, memory may know better.
	inMemory := map[ID]bool{}
	var debts [][]byte
	if err := h.onLoop(ctx, func() error {
		h.flush()
		for _, g := range h.awake {
			seat := g.slot.SeatOf(node)
			applied := g.seatApplied[seat]
			if seat == 0 || seat == g.slot.seat || (g.owed.has(seat) && applied < g.log.before.Index) {
				continue
			}
			if g.owed.has(seat) {
				inMemory[g.id] = true
			}
			if applied < g.Applied.Index {
				count(g.log.firstStamp(applied), false)
			}
		}
		for _, s := range h.slots {
			if seat := s.SeatOf(node); seat != 0 && s.sweeps[seat].owed {
				debts = append(debts, debtPrefix(s, seat))
			}
		}
		return nil
	}); err != nil {
		return Backlog{}, err
	}
	for _, prefix := range debts {
		it := h.Engine.Iter(prefix, kv.PrefixEnd(prefix))
		for ok := it.First(); ok && b.Groups < MaxDebtsCounted; ok = it.Next() {
			if !inMemory[ID(it.Key()[len(prefix):])] {
				count(hlc.Timestamp(wire.NewReader(it.Value()).Uint()), true)
			}
		}
		if err := it.Close(); err != nil {
			return Backlog{}, err
		}
	}
	return b, nil
}
