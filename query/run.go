package query

import (
	"bytes"
	"context"
	"fmt"

	pb "cloud.google.com/go/datastore/apiv1/datastorepb"

	"github.com/kindred-db/kindred/internal/kv"
	"github.com/kindred-db/kindred/internal/model/entity"
	"github.com/kindred-db/kindred/internal/model/index"
)

// Source is what a node offers a query.
type Source struct {
	// Reader should be a snapshot. If it is not, a result may no longer match, and one that has been deleted is left out.
	Reader kv.Reader
	// Composites are the composite indexes whose rows are complete in Reader.
	Composites []index.Definition
	// EntitiesOnly limits a run to kv.Entities rows, and to First, Next and SeekGE, which may go back.
	EntitiesOnly bool
	// Keep, when set, hides the entity groups for which it is false.
	Keep func(root entity.Key) bool
}

// task is what the streams of one run share. After the first error they all
// report that they have ended, so whoever drains them checks err once.
type task struct {
	ctx   context.Context
	q     *Query
	stats Stats
	steps uint
	err   error
}

func (t *task) fail(err error) {
	if t.err == nil {
		t.err = err
	}
}

// step is called for each small piece of work, and reports whether to go on.
func (t *task) step() bool {
	if t.steps%64 == 0 {
		t.fail(t.ctx.Err())
	}
	t.steps++
	return t.err == nil
}

// feed is a query's rows from its start cursor on, read here or gathered from other nodes.
type feed struct {
	stream
	// payload returns what the current row needs besides its position, and false if the row has vanished.
	// A stored entity may be kept. Anything else is valid until the next move.
	payload func() ([]byte, bool)
}

// run reads one Source.
type run struct {
	task
	src       Source
	iterators []kv.Iterator
	matcher   matcher

	// Scratch space.
	path, numbersBuffer []byte
	valuesBuffer        [][]byte

	// The entity read last: the key of its row, and the value, which is nil if it is absent.
	entityKey, entityValue []byte
	// borrowed says that the value is in memory that the next read will reuse.
	borrowed bool
	// entityBuffer holds the value if a scan came across it.
	entityBuffer []byte
	// entities finds entities by key.
	entities kv.Iterator
	finds    int
	// landed says that entities is on the entity found last, and stepped that it needed no seek to get there.
	landed, stepped bool
}

func (q *Query) newRun(ctx context.Context, src Source) *run {
	r := &run{task: task{ctx: ctx, q: q}, src: src}
	r.entityKey = append(append(make([]byte, 0, 96), byte(kv.Entities)), q.prefix...)
	r.step()
	return r
}

func (r *run) iterate(lower, upper []byte) kv.Iterator {
	it := r.src.Reader.Iter(lower, upper)
	r.iterators = append(r.iterators, it)
	return it
}

// close ends the run. An iterator that failed looks like one that ended, so only now is a result known to be whole.
func (r *run) close() error {
	for _, it := range r.iterators {
		if err := it.Close(); err != nil {
			r.fail(fmt.Errorf("scan: %w", err))
		}
	}
	return r.err
}

// feed opens the query's rows. want is how many the caller expects to read.
func (r *run) feed(want int) feed {
	if r.q.Metadata() {
		return feed{r.metadata(want), func() ([]byte, bool) { return nil, true }}
	}
	if r.q.nearest != nil {
		return r.nearestFeed()
	}
	return r.feedFrom(r.q.plans(r.src, false), want)
}

func (r *run) feedFrom(plans []*plan, want int) feed {
	streams := make([]stream, len(plans))
	for i, p := range plans {
		streams[i] = r.open(p, want, r.q.budgets.sortBytes/len(plans))
	}
	rows := r.q.firstOfEachGroup(newUnion(streams))
	return feed{rows, func() ([]byte, bool) { return r.payload(rows.position()) }}
}

// payload returns the stored entity if the query returns those, or the numbers that an aggregation takes from the row.
func (r *run) payload(position []byte) ([]byte, bool) {
	switch {
	case len(r.q.aggregated) > 0:
		return r.numbers(position)
	case r.q.counting || r.q.resultType != pb.EntityResult_FULL:
		return nil, true
	}
	return r.entityAt(position)
}

// entityAt returns the stored entity of a row, for the caller to keep.
func (r *run) entityAt(position []byte) ([]byte, bool) {
	value := r.fetch(r.pathOf(r.q.columns, position))
	if r.borrowed {
		value = bytes.Clone(value)
	}
	return value, value != nil
}

// pathOf returns the key column of a row or entry, valid until the next call.
func (r *run) pathOf(columns []index.Property, position []byte) []byte {
	r.path = appendColumn(r.path[:0], columns, position, entity.KeyProperty)
	return r.path
}

// key returns the key that a key column stands for.
func (q *Query) key(path []byte) entity.Key { return entity.Key(q.prefix + string(path[:len(path)-1])) }

func (r *run) visible(path []byte) bool { return r.src.Keep == nil || r.src.Keep(r.q.key(path).Root()) }

// fetch returns the value of an entity's row, or nil. It is valid until the next call.
func (r *run) fetch(path []byte) []byte {
	prefix, path := 1+len(r.q.prefix), path[:len(path)-1]
	if bytes.Equal(r.entityKey[prefix:], path) {
		return r.entityValue
	}
	r.entityKey = append(r.entityKey[:prefix], path...)
	r.entityValue = r.find(r.entityKey)
	if r.entityValue != nil {
		r.stats.Entities++
	}
	return r.entityValue
}

// find gets a run's first few entities one by one, since the store caches those and a
// short page is often asked for again. For the rest, seeking one iterator is cheaper.
func (r *run) find(key []byte) []byte {
	const few = 32
	r.finds++
	r.borrowed = r.finds > few || r.src.EntitiesOnly
	if !r.borrowed {
		value, found, err := r.src.Reader.Get(key)
		r.fail(err)
		if !found {
			return nil
		}
		return value
	}
	if r.entities == nil {
		all := kv.Entities.Key(r.q.prefix)
		r.entities = r.iterate(all, after(all))
	}
	// A scan in the order of keys mostly wants the next entity, and a step costs a third of a seek. Other scans seldom try one.
	const tryEvery = 32
	r.stepped = r.landed && (r.stepped || r.finds%tryEvery == 0) && r.entities.Next() && bytes.Equal(r.entities.Key(), key)
	r.landed = r.stepped || r.entities.SeekGE(key) && bytes.Equal(r.entities.Key(), key)
	if !r.landed {
		return nil
	}
	return r.entities.Value()
}

// remember makes the entity under an iterator the one read last.
func (r *run) remember(it kv.Iterator) {
	r.entityKey, r.entityBuffer = append(r.entityKey[:0], it.Key()...), append(r.entityBuffer[:0], it.Value()...)
	r.entityValue, r.borrowed = r.entityBuffer, true
	r.stats.Entities++
}
