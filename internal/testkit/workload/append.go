package workload

import (
	"fmt"
	"slices"
	"strconv"

	"github.com/kindred-db/kindred/internal/testkit/history"
	"github.com/kindred-db/kindred/internal/testkit/workload/db"
)

// shelf is four lists under one tag, in three groups: the last list is a child of the first.
type shelf struct {
	tag  string
	keys []string
}

func pickShelf(r *run, shelves *pool) shelf {
	n := shelves.pick()
	root := r.key(n)
	return shelf{strconv.Itoa(n), []string{root + "a", root + "b", root + "c", fmt.Sprintf("%sa/%s/d", root, r.kind)}}
}

// listAppend reads lists in several groups and appends a new number to some of them.
// Each list thus spells out the order of its writers. The history has the numbers appended.
func listAppend(r *run) func(*client) {
	shelves := newPool(r, 3, 30)
	return func(c *client) {
		s := pickShelf(r, shelves)
		switch roll := r.intN(10); {
		case roll < 2:
			c.read(choose(r, s.keys, 1)...)
		case roll < 4:
			c.transact(history.Snapshot, func(t *txn) ([]db.Mutation, error) {
				return nil, t.get(choose(r, s.keys, len(s.keys))...)
			})
		default:
			c.transact(history.Txn, s.getAndAppend)
		}
	}
}

// strongGlobal is listAppend with global queries for reads, in and out of transactions.
// A query that misses a commit, or sees part of one, closes a cycle.
func strongGlobal(r *run) func(*client) {
	shelves := newPool(r, 3, 30)
	return func(c *client) {
		s := pickShelf(r, shelves)
		switch roll := r.intN(10); {
		case roll < 4:
			c.queryTag(s.tag, s.keys)
		case roll < 6:
			c.transact(history.Txn, func(t *txn) ([]db.Mutation, error) {
				if err := c.readByTag(t.ctx, t.tx, t.op, s.tag, s.keys); err != nil {
					return nil, err
				}
				return s.appendToSome(t), nil
			})
		default:
			c.transact(history.Txn, s.getAndAppend)
		}
	}
}

func (s shelf) getAndAppend(t *txn) ([]db.Mutation, error) {
	if err := t.get(choose(t.run, s.keys, 1+t.intN(3))...); err != nil {
		return nil, err
	}
	return s.appendToSome(t), nil
}

// appendToSome leaves some lists only read, which is where write skew would show.
func (s shelf) appendToSome(t *txn) []db.Mutation {
	var updated []history.Entity
	element := t.token()
	for _, list := range choose(t.run, slices.Clone(t.op.Reads), 1+t.intN(min(2, len(t.op.Reads)))) {
		t.op.Writes = append(t.op.Writes, history.Entity{Key: list.Key, Values: []int64{element}})
		updated = append(updated, history.Entity{Key: list.Key, Tag: s.tag, Values: append(slices.Clip(list.Values), element)})
	}
	return mutations(db.Put, updated)
}
