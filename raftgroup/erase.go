package raftgroup

import (
	"context"
	"encoding/binary"
	"slices"
	"strings"

	"github.com/kindred-db/kindred/internal/base/dberr"
	"github.com/kindred-db/kindred/internal/base/wire"
	"github.com/kindred-db/kindred/internal/kv"
)

// A group's record normally outlives its entities, since a group without one is
// at term 1 again. Erasing it is safe under a new epoch that no seat enters
// before it has erased too: a seat that remembers never hears from one that has forgotten.

// ErrErased ends the work that an erasure found in progress.
var ErrErased = dberr.Sentinel(dberr.Aborted, "raftgroup.erased", "the data was reset")

var erasedKey = kv.Meta.Key("erased")

// Span is the groups whose IDs start with it, less the cluster's own.
type Span string

// Has reports whether a group is in the span.
func (s Span) Has(group ID) bool {
	return group != "" && group[0] != 0 && strings.HasPrefix(string(group), string(s))
}

// Bounds returns the range of the keys that are head and then an ID in the span.
func (s Span) Bounds(head []byte) (lower, upper []byte) {
	if lower = slices.Concat(head, []byte(s)); s == "" {
		return append(lower, 1), kv.PrefixEnd(head)
	}
	return lower, kv.PrefixEnd(lower)
}

// Erasure makes some groups as if they had never been written.
type Erasure struct {
	// Epoch is the one that every slot but the system's entered for it.
	Epoch uint64
	Span  Span
	// Rows stages the removal of the state machine's rows. It runs as Apply does.
	Rows func(w kv.Writer, span Span) error
}

// SetLayout puts a newer layout, which must already be on disk, in force. On return the
// host has let go of all that it knew under each changed slot's old epoch. The latest
// erasure, if there is one, is carried out in the same step unless it has been.
func (h *Host) SetLayout(ctx context.Context, layout Layout, e *Erasure) error {
	return h.onLoop(ctx, func() error {
		h.carryOut(e)
		h.setLayout(layout)
		return nil
	})
}

// carryOut is one batch. It needs no sync: the catalog that asks for it is on disk, and Start repeats it.
func (h *Host) carryOut(e *Erasure) {
	if e == nil || h.erased.Load() >= e.Epoch {
		return
	}
	h.flush()
	h.endWork(e.Span)
	h.eraseLogs(e.Span)
	for _, g := range h.awake {
		if e.Span.Has(g.id) {
			// It is emptied in place, since a sync or a snapshot may be about to report on it.
			*g = group{id: g.id, slot: g.slot, Record: unborn, log: tail{before: unborn.Applied}, stirred: g.stirred, syncing: g.syncing, catchingUp: g.catchingUp}
		}
	}
	// The journal mixes all groups, so it starts again from the tails that are left.
	start := h.journal.next
	for _, g := range h.awake {
		if len(g.log.entries) > 0 {
			h.journal.write(g, g.log.before, slices.Clone(g.log.entries))
		}
	}
	h.journal.dropBefore(h.store.batch, start)
	h.store.batch.DeleteRange(e.Span.Bounds(kv.Records.Key("")))
	h.store.batch.Set(erasedKey, wire.AppendUint(nil, e.Epoch))
	check(e.Rows(h.store.batch, e.Span))
	h.flush()
	h.erased.Store(e.Epoch)
}

func (h *Host) endWork(span Span) {
	for _, r := range h.reads.order {
		if slices.ContainsFunc(r.groups, func(rg readGroup) bool { return span.Has(rg.id) }) {
			h.endRead(r, ErrErased)
		}
	}
	for _, p := range h.proposals.order {
		if span.Has(p.Group) {
			h.endProposal(p, ErrErased)
		}
	}
	h.transfers.incoming = slices.DeleteFunc(h.transfers.incoming, func(in *incoming) bool { return span.Has(in.group) })
}

// eraseLogs removes the rows that are kept for other seats, whose keys do not sort by group.
func (h *Host) eraseLogs(span Span) {
	const debtHead = 1 + 2 + 1
	for _, space := range []kv.Space{kv.Debts, kv.Payloads, kv.Incoming} {
		check(kv.Scan(h.Engine, space.Key(""), func(key, value []byte) error {
			group := key[debtHead:]
			if space != kv.Debts {
				group = wire.NewReader(key[1:]).Bytes()
			}
			if !span.Has(ID(group)) {
				return nil
			}
			if h.store.batch.Delete(key); space == kv.Payloads {
				_, term := binary.Uvarint(value)
				h.store.keptBytes -= uint64(len(key) + len(value) - term)
			}
			return nil
		}))
	}
}
