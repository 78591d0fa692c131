package cut

import (
	"slices"
	"time"

	"github.com/kindred-db/kindred/internal/base/hlc"
	"github.com/kindred-db/kindred/internal/base/sched"
	"github.com/kindred-db/kindred/internal/peer"
)

// Holds is one node's part in the cuts that are open. The zero value has none.
type Holds struct {
	applied hlc.Timestamp
	open    []hold
}

type hold struct {
	node  peer.NodeID
	cut   uint64
	above hlc.Timestamp
	until time.Duration
}

// Applied is at or above the stamp of every entry that this node was the first to apply, and of
// every entry that it answers for in the place of another node, or of its own earlier run.
//
// A leader always applies first, since it sends no commit index that it has not applied.
// To count what followers apply would be as safe, but would spoil any cut that closes unevenly.
func (h *Holds) Applied() hlc.Timestamp { return h.applied }

// NoteApplied raises Applied.
func (h *Holds) NoteApplied(stamp hlc.Timestamp) { h.applied = max(h.applied, stamp) }

// Take starts, moves or ends a hold, and reports whether that may let an entry be applied.
func (h *Holds) Take(from peer.NodeID, q *Request, now time.Duration) (eased bool) {
	eased = h.drop(func(old hold) bool { return old.node == from && old.cut == q.Cut })
	if q.Opens() {
		h.open = append(h.open, hold{from, q.Cut, max(q.Above, h.applied), now + min(q.Hold, longestHold)})
	}
	return eased
}

// Expire ends the holds whose time is up, and reports whether there were any.
func (h *Holds) Expire(now time.Duration) bool {
	return h.drop(func(old hold) bool { return now >= old.until })
}

func (h *Holds) drop(goes func(hold) bool) bool {
	before := len(h.open)
	h.open = slices.DeleteFunc(h.open, goes)
	return len(h.open) < before
}

// NextExpiry returns when Expire will next have work, or sched.Forever.
func (h *Holds) NextExpiry() time.Duration {
	next := sched.Forever
	for _, o := range h.open {
		next = min(next, o.until)
	}
	return next
}

// Delays reports whether a leader should wait before it applies an entry.
func (h *Holds) Delays(stamp hlc.Timestamp) bool {
	return slices.ContainsFunc(h.open, func(o hold) bool { return stamp > o.above })
}

// Any reports whether a cut is open.
func (h *Holds) Any() bool { return len(h.open) > 0 }
