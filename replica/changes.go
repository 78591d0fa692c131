package replica

import (
	"sync"

	"github.com/kindred-db/kindred/internal/base/hlc"
	"github.com/kindred-db/kindred/internal/kv"
	"github.com/kindred-db/kindred/internal/model/entity"
)

// changeLogSize is how many of the latest writes are remembered in memory.
const changeLogSize = 1 << 15

// changeLog names the entities written lately. Index rows describe only the
// present, but with this a query of the recent past can undo the few that differ.
type changeLog struct {
	mu      sync.Mutex
	ring    []change
	written int
	highest hlc.Timestamp
	// complete is a time after which the ring has every write. It is zero until first set.
	complete hlc.Timestamp
}

type change struct {
	key entity.Key
	at  hlc.Timestamp
	// creates says that the entity did not exist just before.
	creates bool
	// highest is the latest time of this and all earlier changes, which are not in time order.
	highest hlc.Timestamp
}

func (l *changeLog) add(key entity.Key, at hlc.Timestamp, creates bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.highest = max(l.highest, at)
	c := change{key, at, creates, l.highest}
	if len(l.ring) < changeLogSize {
		l.ring = append(l.ring, c)
	} else {
		oldest := &l.ring[l.written%changeLogSize]
		l.complete, *oldest = max(l.complete, oldest.highest), c
	}
	l.written++
}

// noteChange logs that an entity changed at a time, so that a query of any earlier time undoes the change.
// Whoever stages a version from another node calls it in the same batch: for a row of history, with the
// time at which that version was replaced. Notes may come in any order, and more than once.
func (r *Replica) noteChange(_ kv.Writer, key entity.Key, at hlc.Timestamp) {
	r.changes.add(key, at, false)
}

// Started tells the replica that its clock has passed every write of earlier runs.
// It must be called before any view of the past is read.
func (r *Replica) Started() {
	r.changes.mu.Lock()
	defer r.changes.mu.Unlock()
	r.changes.complete = max(r.changes.complete, r.clock.Latest())
}

// since returns the first change after a time of each entity in scope, if the log reaches back that far.
func (l *changeLog) since(t hlc.Timestamp, scope Scope) (first []change, known bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if t < l.complete {
		return nil, false
	}
	var seen map[entity.Key]int
	for i := l.written - 1; i >= l.written-len(l.ring); i-- {
		c := l.ring[i%changeLogSize]
		if c.highest <= t {
			break
		}
		if c.at <= t || !scope.has(c.key) {
			continue
		}
		if seen == nil {
			seen = map[entity.Key]int{}
		}
		if at, again := seen[c.key]; again {
			first[at] = c
		} else {
			seen[c.key], first = len(first), append(first, c)
		}
	}
	return first, true
}
