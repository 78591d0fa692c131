package raftgroup

import (
	"context"
	"slices"

	"github.com/kindred-db/kindred/internal/peer"
)

// SetLayout puts a newer layout, which must already be on disk, in force. On return the
// host has let go of all that it knew under each changed slot's old epoch. The latest
// erasure, if there is one, is carried out in the same step unless it has been.
//
// absent are the shut-out nodes whose absences are closed: they have nothing more that can commit.
func (h *Host) SetLayout(ctx context.Context, layout Layout, absent []peer.NodeID, e *Erasure) error {
	return h.loop.Do(ctx, func() error {
		if layout.Version() != h.seats.Version {
			h.vouchForThePast()
		}
		h.endRetirements(layout)
		h.erase(e)
		for _, g := range h.groups.awake {
			if g.slot.Epoch == layout[g.slot.Index].Epoch {
				continue
			}
			// A leader that kept its followers' progress would count copies that a new holder lacks.
			g.node = nil
			g.peers.ForgetMatched()
			clear(g.lastAppend[:])
			if g.leads() && len(g.Log.Entries) > 0 {
				g.retry.RequestCatchUp()
			}
		}
		for _, id := range h.claims.Contended() {
			if s := h.seats.Of(id); s.Epoch != layout[s.Index].Epoch {
				h.dismissClaims(id)
			}
		}
		h.proposals.LayoutChanging(layout)
		for r := range h.reads.LayoutChanging(layout, h.now()) {
			h.endRead(r, ErrNotHeld)
		}
		h.seats.Adopt(layout)
		h.seats.CloseAbsences(absent)
		h.groups.forgoBirths()
		h.beginInquiries()
		return nil
	})
}

// DropUnapplied durably drops every unapplied entry of the slots that this node
// is shut out of, and gives up those groups' terms. Reads have been answered
// without the entries, so they must never commit. It is safe only once the other
// seats have all applied whatever was committed with this one's help.
func (h *Host) DropUnapplied(ctx context.Context, under Layout) error {
	if err := h.loop.Do(ctx, func() error {
		if h.seats.Version != under.Version() {
			return ErrLayoutChanged
		}
		for _, g := range h.groups.awake {
			if !slices.Contains(g.slot.Out, h.seats.Self()) || g.AllApplied() {
				continue
			}
			g.Write(g.Applied, nil)
			g.queue.AbandonPending(&h.scratch.replies)
			h.sendReplies(g)
			g.node = nil
			if g.leads() {
				g.Lead = 0 // Resuming the term would put new entries at the old ones' positions.
				g.MarkDirty()
			}
		}
		return nil
	}); err != nil {
		return err
	}
	return h.Sync(ctx)
}
