package txn

import (
	"sync"

	"github.com/kindred-db/kindred/internal/peer"
)

// A node saves a hop if it gives a new root an ID whose group it will lead. But were it the only one to be called, it and
// its neighbours would then store everything. So it keeps only as many roots as the others do, and scatters the rest.

const (
	// A root counts once, and again for each rootUnit of its bytes.
	rootUnit = 4 << 10
	// rootLead is how far a node's count may be ahead of the lowest. It covers the wait for a heartbeat, and chance.
	rootLead = 4096
)

// rootQuota counts the roots that this node keeps, and shares the count in its vitals.
type rootQuota struct {
	endpoint *peer.Endpoint
	members  func() []peer.NodeID

	mu          sync.Mutex
	kept, limit uint64
}

// take reports whether the node may keep a root of some bytes.
func (q *rootQuota) take(bytes int) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	cost := 1 + uint64(bytes)/rootUnit
	if q.kept+cost > q.limit {
		var counts []uint64
		for _, node := range q.endpoint.Live(q.members()) {
			if node != q.endpoint.ID() {
				counts = append(counts, q.endpoint.Vitals(node).KeptRoots)
			}
		}
		if q.kept, q.limit = renewQuota(q.kept, counts); q.kept+cost > q.limit {
			return false
		}
	}
	q.kept += cost
	q.endpoint.UpdateVitals(func(v *peer.Vitals) { v.KeptRoots = q.kept })
	return true
}

// renewQuota returns a node's count, and how high that may go. One that is new or has been away skips ahead, so that the others need not wait for it.
func renewQuota(own uint64, others []uint64) (kept, limit uint64) {
	for _, count := range others {
		own = max(own, max(count, rootLead)-rootLead)
	}
	lowest := own
	for _, count := range others {
		lowest = min(lowest, count)
	}
	return own, lowest + rootLead
}
