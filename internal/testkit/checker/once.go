package checker

import (
	"strings"

	"github.com/kindred-db/kindred/internal/testkit/history"
)

// These rules are for workloads whose first write inserts a new number under an allocated ID.

func keysAreUnique(c *checker) {
	holders := map[string]*history.Op{}
	for w := range c.writes {
		if w.op.Outcome != history.OK {
			continue
		}
		if holder, taken := holders[w.entity.Key]; taken {
			c.report("repeated ID", by(holder, w.op), "%s was given out twice", w.entity.Key)
		}
		holders[w.entity.Key] = w.op
	}
	for op := range c.ops {
		// No other ID is used before it is allocated, so this one can only be held already.
		if strings.HasPrefix(op.Error, "AlreadyExists") {
			c.report("repeated ID", by(op), "an insert was given an ID that was in use")
		}
	}
}

// inserted finds where in the final state each number was inserted.
func (c *checker) inserted() map[int64][]string {
	keys := map[int64][]string{}
	for _, e := range c.final.Reads {
		if e.Exists() && strings.Contains(e.Key, "#") {
			keys[e.Value(0)] = append(keys[e.Value(0)], e.Key)
		}
	}
	return keys
}

func (c *checker) inserts(yield func(write) bool) {
	for op := range c.ops {
		if len(op.Writes) > 0 && op.Writes[0].Exists() && !yield(write{op, op.Writes[0]}) {
			return
		}
	}
}

func insertsApplyOnce(c *checker) {
	if c.final == nil {
		return
	}
	inserted := c.inserted()
	for w := range c.inserts {
		keys := inserted[w.entity.Value(0)]
		delete(inserted, w.entity.Value(0))
		shown := by(w.op, c.final).on(append(keys, w.entity.Key)...)
		switch {
		case len(keys) > 1:
			c.report("applied twice", shown, "one commit inserted %v", keys)
		case len(keys) == 1 && w.op.Outcome == history.Failed:
			c.report("failed write applied", shown, "a commit said to have written nothing inserted %s", keys[0])
		case w.op.Outcome == history.OK && (len(keys) == 0 || keys[0] != w.entity.Key):
			c.report("lost write", shown, "an acknowledged insert is not at %s", w.entity.Key)
		}
	}
	for _, e := range c.final.Reads {
		if keys := inserted[e.Value(0)]; len(keys) > 0 && keys[0] == e.Key {
			c.report("unwritten value", by(c.final).on(e.Key), "nobody wrote %s", e)
		}
	}
}

// countersMatchReceipts demands that a commit's increments applied exactly if its insert did.
func countersMatchReceipts(c *checker) {
	if c.final == nil {
		return
	}
	inserted := c.inserted()
	var counters []string
	applied := map[string][]*history.Op{}
	for w := range c.inserts {
		for _, counter := range w.op.Writes[1:] {
			if _, seen := applied[counter.Key]; !seen {
				counters, applied[counter.Key] = append(counters, counter.Key), nil
			}
			if len(inserted[w.entity.Value(0)]) > 0 {
				applied[counter.Key] = append(applied[counter.Key], w.op)
			}
		}
	}
	for _, key := range counters {
		if got, ops := c.state[key].Value(0), applied[key]; got != int64(len(ops)) {
			c.report("wrong count", by(append(ops, c.final)...).on(key), "%s ended at %d, but %d commits that increment it left receipts", key, got, len(ops))
		}
	}
}
