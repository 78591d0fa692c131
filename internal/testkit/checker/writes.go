package checker

import (
	"slices"

	"github.com/kindred-db/kindred/internal/testkit/history"
)

// These rules are for workloads whose histories hold whole entities, each version
// known by its first value.

type version struct {
	key   string
	value int64
}

func versionOf(e history.Entity) version { return version{e.Key, e.Value(0)} }

// write is one entity that an operation wrote or tried to.
type write struct {
	op     *history.Op
	entity history.Entity
}

func (c *checker) writes(yield func(write) bool) {
	for op := range c.ops {
		for _, e := range op.Writes {
			if !yield(write{op, e}) {
				return
			}
		}
	}
}

// writers lists the writes of each version. A resent put has several.
func (c *checker) writers() map[version][]write {
	writers := map[version][]write{}
	for w := range c.writes {
		writers[versionOf(w.entity)] = append(writers[versionOf(w.entity)], w)
	}
	return writers
}

// readsWereWritten demands that whatever is read, however stale, is one whole
// version that may by then have been committed.
func readsWereWritten(c *checker) {
	writers := c.writers()
	for op := range c.ops {
		for _, e := range op.Reads {
			if !e.Exists() {
				continue
			}
			switch writes := writers[versionOf(e)]; {
			case len(writes) == 0:
				c.report("unwritten value", by(op).on(e.Key), "nobody wrote %s", e)
			case !writes[0].entity.Equal(e):
				c.report("torn entity", by(writes[0].op, op).on(e.Key), "%s is only part of what was written", e)
			case !slices.ContainsFunc(writes, func(w write) bool { return w.op.Outcome != history.Failed && w.op.Invoke < op.Complete }):
				c.report("uncommitted read", by(writes[0].op, op).on(e.Key), "%s was read, but its write had failed or not begun", e)
			}
		}
	}
}

// resultsMatchQueries demands that a query by tag, however stale, returns only entities
// that have the tag, and each once. Otherwise its index rows and entities are of different times.
func resultsMatchQueries(c *checker) {
	for op := range c.ops {
		if op.Tag == "" {
			continue
		}
		returned := map[string]bool{}
		for _, e := range op.Reads {
			switch {
			case !e.Exists():
			case e.Tag != op.Tag:
				c.report("wrong result", by(op).on(e.Key), "a query by the tag %s returned %s", op.Tag, e)
			case returned[e.Key]:
				c.report("wrong result", by(op).on(e.Key), "a query returned %s twice", e.Key)
			}
			returned[e.Key] = true
		}
	}
}

// insertsLast is for entities that are written once: from the moment that one is
// acknowledged or seen, no strong read misses it.
func insertsLast(c *checker) {
	proofs := map[string]*history.Op{}
	for op := range c.ops {
		known := op.Reads
		if op.Outcome == history.OK {
			known = slices.Concat(op.Reads, op.Writes)
		}
		for _, e := range known {
			if proof := proofs[e.Key]; e.Exists() && (proof == nil || op.Complete < proof.Complete) {
				proofs[e.Key] = op
			}
		}
	}
	for op := range c.ops {
		for _, e := range op.Reads {
			if proof := proofs[e.Key]; !e.Exists() && proof != nil && proof.Complete < op.Invoke {
				name := "stale read"
				if op == c.final {
					name = "lost write"
				}
				c.report(name, by(proof, op).on(e.Key), "%s existed before a strong read missed it", e.Key)
			}
		}
	}
}

// lastWritesStand demands that no entity ends at a version that an acknowledged
// write, begun after that version's own acknowledgement, should have replaced.
func lastWritesStand(c *checker) {
	if c.final == nil {
		return
	}
	latest := map[string]*history.Op{}
	for w := range c.writes {
		if last := latest[w.entity.Key]; w.op.Outcome == history.OK && (last == nil || w.op.Invoke > last.Invoke) {
			latest[w.entity.Key] = w.op
		}
	}
	writers := c.writers()
	for _, e := range c.final.Reads {
		last := latest[e.Key]
		if last != nil && !slices.ContainsFunc(writers[versionOf(e)], func(w write) bool {
			return w.op.Outcome == history.Unknown || w.op.Outcome == history.OK && w.op.Complete > last.Invoke
		}) {
			c.report("lost write", by(last, c.final).on(e.Key), "%s ended at a version older than an acknowledged write", e.Key)
		}
	}
}

// namesAreClaimedOnce demands one claim to a name, and that a query begun after a
// claim was acknowledged finds it.
func namesAreClaimedOnce(c *checker) {
	claims := map[string]write{}
	for w := range c.writes {
		if w.op.Outcome != history.OK && !c.state[w.entity.Key].Exists() {
			continue
		}
		if rival, taken := claims[w.entity.Tag]; taken {
			c.report("phantom", by(rival.op, w.op), "two transactions each found no claim to the name %s, and both committed one", w.entity.Tag)
		} else {
			claims[w.entity.Tag] = w
		}
	}
	for op := range c.ops {
		if claim, taken := claims[op.Tag]; taken && len(op.Reads) == 0 && claim.op.Outcome == history.OK && claim.op.Complete < op.Invoke {
			c.report("stale read", by(claim.op, op), "a query missed an acknowledged claim to the name %s", op.Tag)
		}
	}
}
