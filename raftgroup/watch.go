package raftgroup

import (
	"slices"

	"github.com/kindred-db/kindred/internal/kv"
	"github.com/kindred-db/kindred/internal/peer"
)

// A pass over all the records takes as long as the store is large, and the last
// pass of a move runs while a seat stands empty. So a lender notes which groups
// change after each loan, and the next loan lists only those. Both ends keep this
// in memory alone: after any mishap the next pass is a whole one.

// watch is the groups that have changed since a borrower's last loan.
type watch struct {
	borrower peer.NodeID
	token    uint64
	slots    []bool
	changed  map[ID]struct{}
}

// noteChange drops a watch that has grown too large, which is also the end of one that nobody comes back for.
func (h *Host) noteChange(group ID) {
	slot := h.layout.Index(group)
	h.watches = slices.DeleteFunc(h.watches, func(w watch) bool {
		if w.slots[slot] {
			w.changed[group] = struct{}{}
		}
		return len(w.changed) > h.Limits.MessageBytes/4
	})
}

// renewWatch gives a loan the changes since the one that its request names, if they are known, and starts afresh.
func (h *Host) renewWatch(borrower peer.NodeID, req loanRequest, l *loan) {
	h.watches = slices.DeleteFunc(h.watches, func(w watch) bool {
		if w.borrower == borrower && w.token == req.Since {
			l.changed = w.changed
		}
		return w.borrower == borrower
	})
	if req.Epochs == nil {
		l.token = h.newID()
		h.watches = append(h.watches, watch{borrower, l.token, l.slots, map[ID]struct{}{}})
	}
}

// listChanged is listGroups for some groups, given in order.
func listChanged(from kv.Reader, layout Layout, slots []bool, changed []ID, cursor []byte, limit int) (page listing, err error) {
	first, _ := slices.BinarySearch(changed, ID(cursor))
	size := 0
	for _, id := range changed[first:] {
		if size >= limit {
			page.next = []byte(id)
			break
		}
		if slots[layout.Index(id)] {
			record, err := ReadRecord(from, id)
			if err != nil {
				return page, err
			}
			page.groups, size = append(page.groups, listed{id, record}), size+len(id)+listedBytes
		}
	}
	return page, nil
}

// level says that this node's copy has taken in all of a loan. It belongs to the task that copies.
type level struct {
	token  uint64
	places []Place
	exact  bool
}

// since returns the loan from which a node need only list changes, or 0.
func (h *Host) since(from peer.NodeID, places []Place, exact bool) uint64 {
	l := h.levels[from]
	if l.exact != exact || slices.ContainsFunc(places, func(p Place) bool { return !slices.Contains(l.places, p) }) {
		return 0
	}
	return l.token
}
