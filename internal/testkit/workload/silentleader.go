package workload

import (
	"slices"
	"sync"
	"time"

	"github.com/kindred-db/kindred/internal/testkit/history"
	"github.com/kindred-db/kindred/internal/testkit/workload/db"
)

// births is the writes under way, each of a new group that nothing else writes.
type births struct {
	*run
	mu   sync.Mutex
	open []birth // oldest first
}

type birth struct {
	key   string
	node  int
	began time.Duration
}

// silentLeader has half the clients write new groups, and the rest wait for such a write to stall.
// A witness then fixes a snapshot, commits something that it lacks, and looks the stalled write up.
// If the lookup misses the write and the snapshot later shows it, they close a cycle.
func silentLeader(r *run) func(*client) {
	b := &births{run: r}
	return func(c *client) {
		if c.id%2 == 0 {
			b.give(c)
		} else {
			b.witness(c)
		}
	}
}

// give makes several writes at once, so that one is likely to be led by the node that it goes through.
func (b *births) give(c *client) {
	c.together(3, func(int) {
		n := b.token()
		own := birth{b.key(int(n)), c.node, b.elapsed()}
		b.mu.Lock()
		b.open = append(b.open, own)
		b.mu.Unlock()
		c.write(db.Put, history.Entity{Key: own.key, Values: []int64{n}})
		b.mu.Lock()
		b.open = slices.DeleteFunc(b.open, func(other birth) bool { return other == own })
		b.mu.Unlock()
	})
}

// underWay returns the keys of the writes that another node than this has had for some time.
func (b *births) underWay(notAt int, atLeast time.Duration) (keys []string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, w := range b.open {
		if w.node != notAt && b.elapsed()-w.began >= atLeast {
			keys = append(keys, w.key)
		}
	}
	return keys
}

func (b *births) witness(c *client) {
	const stalled = 50 * time.Millisecond
	keys := b.underWay(c.node, stalled)
	if len(keys) == 0 {
		// A write that has not stalled is worth a look too, but a busy witness may miss one that does.
		if b.intN(4) > 0 {
			return
		}
		keys = append(b.underWay(c.node, 0), b.key(int(b.token())))
	}
	keys = choose(b.run, keys, min(len(keys), 6))
	c.transact(history.Snapshot, func(t *txn) ([]db.Mutation, error) {
		n := b.token()
		marker := history.Entity{Key: b.key(int(n)), Values: []int64{n}}
		if err := t.get(marker.Key); err != nil {
			return nil, err
		}
		c.write(db.Put, marker)
		c.together(len(keys), func(i int) { c.read(keys[i]) })
		// To read its group in the snapshot any sooner would depose the leader, and end the write.
		t.await(func() bool {
			return !slices.ContainsFunc(b.underWay(c.node, 0), func(key string) bool { return slices.Contains(keys, key) })
		})
		return nil, t.get(keys...)
	})
}
