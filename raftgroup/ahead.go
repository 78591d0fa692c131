package raftgroup

import (
	"context"

	"github.com/kindred-db/kindred/raftgroup/internal/doubt"
	"github.com/kindred-db/kindred/raftgroup/internal/rawnode"
)

// A leader sends entries as it starts to sync them. Package doubt says what it must then do after a crash.

// sendAhead sends the appends of a leader's Ready that is not yet durable, if it may. Its term and vote must be.
func (h *Host) sendAhead(g *group) {
	if !doubt.Applies(g.slot) {
		return
	}
	if h.doubts.Warn() {
		h.storeWarning()
	}
	if h.doubts.MaySendAhead() {
		g.node.SendAppends(func(m *rawnode.Message) { h.sendRaft(g, m) })
	}
}

func (h *Host) storeWarning() {
	h.store.StageWarning()
	h.thenAfterSync(h.doubts.Resume)
}

// takeDoubts comes before any group of some new seats is loaded.
func (h *Host) takeDoubts(taken []Place, unsure []int) {
	h.doubts.Take(taken, unsure)
	h.storeWarning()
	h.beginInquiries()
}

// Adrift returns the slots in which entries that this node lost in a crash may still be on their way, and the layout
// in force. The caller must get them later epochs. Until then the node answers no poll, and resumes no term there.
func (h *Host) Adrift(ctx context.Context) (slots []int, under Layout, err error) {
	err = h.loop.Do(ctx, func() error {
		for _, s := range h.seats.Slots {
			if h.doubts.Adrift(s) {
				slots = append(slots, s.Index)
			}
		}
		under = h.seats.Placed
		return nil
	})
	return slots, under, err
}
