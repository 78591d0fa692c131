package seatcopy

import (
	"slices"

	"github.com/kindred-db/kindred/internal/kv"
	"github.com/kindred-db/kindred/raftgroup/internal/logstore"
	"github.com/kindred-db/kindred/raftgroup/internal/seating"
)

const (
	// maxScan bounds the records that one page passes over.
	maxScan = 1 << 16
	// listedBytes is about what a listing has of a group beside its ID.
	listedBytes = 8
)

// lister makes pages of about limit bytes that list the groups of some slots.
type lister struct {
	from   kv.Reader
	layout seating.Layout
	slots  []bool
	limit  int
}

// all returns a page from a cursor. Rows are not in order of slot, so one pass over all the records serves every slot that is wanted.
func (l lister) all(cursor []byte) (page listing, err error) {
	scanned, size := 0, 0
	err = logstore.ScanGroups(l.from, seating.GroupID(cursor), "", func(g logstore.StoredGroup) error {
		if size >= l.limit || scanned == maxScan {
			page.next = []byte(g.ID)
			return logstore.ErrStopScan
		}
		scanned++
		if !l.slots[l.layout.Index(g.ID)] {
			return nil
		}
		record, err := g.Record()
		record.State = nil
		page.groups = append(page.groups, listed{id: g.ID, record: record})
		size += len(g.ID) + listedBytes
		return err
	})
	return page, err
}

// among is all for some groups, given in order.
func (l lister) among(groups []seating.GroupID, cursor []byte) (page listing, err error) {
	first, _ := slices.BinarySearch(groups, seating.GroupID(cursor))
	size := 0
	for _, id := range groups[first:] {
		if size >= l.limit {
			page.next = []byte(id)
			break
		}
		if !l.slots[l.layout.Index(id)] {
			continue
		}
		record, _, err := logstore.FindRecord(l.from, id)
		if err != nil {
			return page, err
		}
		page.groups = append(page.groups, listed{id: id, record: record})
		size += len(id) + listedBytes
	}
	return page, nil
}
