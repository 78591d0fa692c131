// Package watermark tells whether a replica has changed since its node made an announcement. It reads no clock, and does no I/O.
package watermark

import (
	"slices"
	"sync/atomic"

	"github.com/cespare/xxhash/v2"

	"github.com/kindred-db/kindred/internal/peer"
	"github.com/kindred-db/kindred/raftgroup/internal/seating"
)

// buckets is enough that few are written between two heartbeats. Groups that share one only seem to change more often.
const buckets = 1 << 15

// Table has the first count that covers each group's last change. Only Covers may be called off the loop.
type Table struct {
	mark    peer.Watermark
	changed bool

	groups [buckets]atomic.Uint64
	all    atomic.Uint64
}

// New returns a table for one run of a node. No other run, of any node, may have the same number.
func New(run uint64) *Table {
	t := &Table{mark: peer.Watermark{Run: run}}
	t.ChangeAll()
	return t
}

func (t *Table) countOf(group seating.GroupID) *atomic.Uint64 {
	return &t.groups[xxhash.Sum64String(string(group))%buckets]
}

// Change must be called before any reader can see a change to a group.
func (t *Table) Change(group seating.GroupID) { t.change(t.countOf(group)) }

// ChangeAll is Change for every group.
func (t *Table) ChangeAll() { t.change(&t.all) }

func (t *Table) change(count *atomic.Uint64) {
	count.Store(t.mark.Count + 1)
	t.changed = true
}

// Raise returns a watermark that covers every change so far, and reports whether it is a new one.
func (t *Table) Raise() (mark peer.Watermark, raised bool) {
	if raised, t.changed = t.changed, false; raised {
		t.mark.Count++
	}
	return t.mark, raised
}

// Covers reports whether one of some watermarks is this run's, and was raised after a group last changed.
func (t *Table) Covers(marks []peer.Watermark, group seating.GroupID) bool {
	needed := max(t.countOf(group).Load(), t.all.Load())
	return slices.ContainsFunc(marks, func(m peer.Watermark) bool { return m.Run == t.mark.Run && m.Count >= needed })
}
