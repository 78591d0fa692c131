package placement

import (
	"sync"
	"time"

	"github.com/kindred-db/kindred/internal/base/dberr"
	"github.com/kindred-db/kindred/internal/base/sched"
	"github.com/kindred-db/kindred/internal/peer"
)

// pledgeTime outlasts a founding, and frees a node whose founder died in the middle of one.
const pledgeTime = 3 * callTime

// offers binds a node to one cluster, and keeps the newest of its catalogs for the watcher to adopt.
type offers struct {
	self peer.NodeID
	wake sched.Signal

	mu           sync.Mutex
	best         *Catalog
	pledgedTo    peer.NodeID
	pledgedUntil time.Duration
}

// add hands a catalog to the watcher, and reports whether it is of this node's cluster.
// A node with no cluster takes the first one that names it, and no other after that.
func (o *offers) add(c *Catalog) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	known := o.best
	if c == nil || (known == nil && c.Node(o.self) == nil) || (known != nil && known.Cluster != c.Cluster) {
		return false
	}
	if known == nil || c.Version > known.Version {
		o.best = c
		o.wake.Notify()
	}
	return true
}

// newest returns nil until the node has heard of a cluster that names it.
func (o *offers) newest() *Catalog {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.best
}

// pledge promises the node to a founder, unless it has a cluster or is promised to another.
func (o *offers) pledge(to peer.NodeID, now time.Duration) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.best != nil || (o.pledgedTo != to && now < o.pledgedUntil) {
		return dberr.New(dberr.Unavailable, "node %s is taken by another cluster or founder", o.self)
	}
	o.pledgedTo, o.pledgedUntil = to, now+pledgeTime
	return nil
}
