package raftgroup

import (
	"slices"

	"github.com/kindred-db/kindred/internal/peer"
)

// Watermarks returns the latest that this node has heard from the seats of some groups. Its clock is past all that they cover.
func (h *Host) Watermarks(groups []ID) (marks []peer.Watermark) {
	layout := h.Layout()
	for _, group := range groups {
		for _, node := range layout.Of(group).Seats {
			if mark := h.config.Endpoint.Vitals(node).Watermark; !slices.Contains(marks, mark) {
				marks = append(marks, mark)
			}
		}
	}
	return marks
}

// UnchangedSince reports whether a view of a group, opened after a read barrier and before this
// call, shows only what had been applied when this node announced one of some watermarks.
func (h *Host) UnchangedSince(marks []peer.Watermark, group ID) bool {
	return h.watermarks.Covers(marks, group)
}

// announceWatermark follows a flush.
func (h *Host) announceWatermark() {
	if mark, raised := h.watermarks.Raise(); raised {
		h.config.Endpoint.UpdateVitals(func(v *peer.Vitals) { v.Watermark = mark })
	}
}
