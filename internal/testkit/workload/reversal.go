package workload

import (
	"fmt"
	"strconv"
	"sync/atomic"

	"github.com/kindred-db/kindred/internal/testkit/history"
	"github.com/kindred-db/kindred/internal/testkit/workload/db"
)

const (
	// A burst is one link and, as soon as that is acknowledged, all the rest at once.
	linksInBurst = 7
	// A stretch of the chain has one tag, and groups of its own that its links take in turn.
	linksInStretch, groupsInStretch = 8 * linksInBurst, 2*linksInBurst - 1
)

// chain is a series of entities that are written once, in bursts, by one writer at a time.
// Only real time orders them: no two links of a burst share a group.
type chain struct {
	*run
	writing atomic.Bool
	// ended counts the links of the bursts that are over.
	ended atomic.Int64
}

// reversal watches the growing end of a chain. A read that shows a link, and not one
// that was acknowledged before that link was sent, closes a cycle.
func reversal(r *run) func(*client) {
	ch := &chain{run: r}
	return func(c *client) {
		switch roll := r.intN(8); {
		case roll < 3 && r.Firestore:
			c.read(ch.links(int(ch.ended.Load()), linksInBurst)...)
		case roll < 4 && r.Firestore:
			stretch := int(ch.ended.Load()) / linksInStretch
			c.queryTag(strconv.Itoa(stretch), ch.links(stretch*linksInStretch, linksInStretch))
		case roll < 5:
			c.transact(history.Txn, ch.watch)
		default:
			c.transact(history.Snapshot, ch.watch)
		}
	}
}

func (ch *chain) links(first, count int) (keys []string) {
	for n := first; n < first+count; n++ {
		keys = append(keys, fmt.Sprintf("%s.%d/%s", ch.key(n/linksInStretch), n%groupsInStretch, ch.key(n)))
	}
	return keys
}

// watch fixes a snapshot, sees the chain grow by a burst, and reads the new links only then:
// to read a group is to tell its leader the time.
func (ch *chain) watch(t *txn) ([]db.Mutation, error) {
	before := int(ch.ended.Load())
	if err := t.get(ch.key(int(ch.token()))); err != nil {
		return nil, err
	}
	after := int(ch.ended.Load())
	if ch.writing.CompareAndSwap(false, true) {
		ch.extend(t.node)
		ch.writing.Store(false)
	} else {
		t.await(func() bool { return int(ch.ended.Load()) > after })
	}
	return nil, t.get(append(ch.links(before, linksInBurst), ch.links(max(after, before+linksInBurst), linksInBurst)...)...)
}

// extend writes a burst through every node, since a leader that is asked directly hears no other node's clock.
func (ch *chain) extend(firstNode int) {
	first := int(ch.ended.Load())
	write := func(i int) {
		link := history.Entity{Key: ch.links(first+i, 1)[0], Tag: strconv.Itoa(first / linksInStretch), Values: []int64{ch.token()}}
		ch.clientAt((firstNode+i)%ch.Nodes).write(db.Put, link)
	}
	write(0)
	ch.together(linksInBurst-1, func(i int) { write(1 + i) })
	ch.ended.Add(linksInBurst)
}
