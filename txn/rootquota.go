package txn

import (
	"slices"
	"sync"

	"github.com/kindred-db/kindred/internal/peer"
	"github.com/kindred-db/kindred/placement"
)

// A node saves a hop if it gives a new root an ID whose group it will lead. But were it the only one to be called, it and
// its neighbours would then store everything. So it keeps only as many roots as the others do, and scatters the rest.

const (
	// A root counts once, and again for each rootUnit of its bytes.
	rootUnit = 4 << 10
	// rootLead is how far a node's count may be ahead of the lowest. It covers the wait for a heartbeat, and chance.
	rootLead = 4096
)

// rootQuota counts the roots that this node keeps.
type rootQuota struct {
	// others returns the live peers' counts, and announce tells them this node's.
	others   func() []uint64
	announce func(kept uint64)

	mu          sync.Mutex
	kept, limit uint64
}

// newRootQuota returns one that shares its count in the node's vitals.
func newRootQuota(e *peer.Endpoint, member *placement.Member) *rootQuota {
	return &rootQuota{
		others: func() (counts []uint64) {
			for _, node := range member.Catalog().Nodes {
				if node.ID != e.ID() && e.Up(node.ID) {
					counts = append(counts, e.Vitals(node.ID).KeptRoots)
				}
			}
			return counts
		},
		announce: func(kept uint64) { e.UpdateVitals(func(v *peer.Vitals) { v.KeptRoots = kept }) },
	}
}

// take reports whether the node may keep a root of some bytes.
func (q *rootQuota) take(bytes int) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	cost := 1 + uint64(bytes)/rootUnit
	if q.kept+cost > q.limit {
		counts := append(q.others(), q.kept)
		// A node that is new or has been away skips ahead, so that the others need not wait for it.
		q.kept = max(q.kept+rootLead, slices.Max(counts)) - rootLead
		counts[len(counts)-1] = q.kept
		q.limit = slices.Min(counts) + rootLead
	}
	granted := q.kept+cost <= q.limit
	if granted {
		q.kept += cost
	}
	q.announce(q.kept) // Also if it has only skipped ahead, or two new nodes would wait for each other.
	return granted
}
