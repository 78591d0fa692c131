package checker

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/anishathalye/porcupine"

	"github.com/kindred-db/kindred/internal/testkit/history"
)

// access is an atomic step on one register, which starts at zero.
type access struct {
	op            *history.Op
	reads, writes bool
	saw, wrote    int64
	// expired says that what it wrote may vanish at any time.
	expired bool
}

type register struct {
	value   int64
	expired bool
}

var registerModel = porcupine.Model{
	Init: func() any { return register{} },
	Step: func(state, input, _ any) (bool, any) {
		a, _ := input.(access)
		r, _ := state.(register)
		if a.reads && a.saw == 0 && r.expired {
			r = register{}
		}
		if a.reads && r.value != a.saw {
			return false, state
		}
		if a.writes {
			return true, register{a.wrote, a.expired}
		}
		return true, r
	},
}

// linearizable demands of each register one order of its operations that explains
// every read and respects real time.
func linearizable(c *checker) {
	registers := c.accesses()
	for _, key := range slices.Sorted(maps.Keys(registers)) {
		switch accesses := registers[key]; c.search(accesses) {
		case porcupine.Ok:
		case porcupine.Unknown:
			c.doubt("the search for a linearization ran out of time at %s", key)
			return
		case porcupine.Illegal:
			const name = "not linearizable"
			var ops []*history.Op
			if c.wantsMore(name) {
				for _, a := range c.shrink(accesses) {
					ops = append(ops, a.op)
				}
				slices.SortFunc(ops, func(a, b *history.Op) int { return cmp.Compare(a.Invoke, b.Invoke) })
			}
			c.report(name, by(ops...).on(key), "no order of these operations on %s explains what they read", key)
		}
	}
}

// expiredAreDeleted demands that a healed cluster carries out its TTL policy.
func expiredAreDeleted(c *checker) {
	for _, key := range slices.Sorted(maps.Keys(c.state)) {
		if e := c.state[key]; e.HasExpired() {
			c.report("no expiry", by(c.final).on(key), "%s was still there long after the cluster had been healed", e)
		}
	}
}

// accesses sorts operations by register. An uncertain write that nobody saw is left
// out: it might as well not have happened, and each one kept doubles the search.
func (c *checker) accesses() map[string][]access {
	seen := map[version]bool{}
	for op := range c.ops {
		for _, e := range op.Reads {
			seen[versionOf(e)] = true
		}
	}
	registers := map[string][]access{}
	for op := range c.ops {
		if op.Kind == history.FinalScan {
			continue
		}
		if len(op.Writes) > 0 {
			e := op.Writes[0]
			a := access{op: op, writes: true, wrote: e.Value(0), expired: e.HasExpired()}
			if op.Outcome == history.OK || op.Outcome == history.Unknown && seen[versionOf(e)] {
				if len(op.Reads) > 0 {
					a.reads, a.saw = true, op.Reads[0].Value(0)
				}
				registers[e.Key] = append(registers[e.Key], a)
				continue
			}
			// It may have applied and expired unseen. Apart from its read, it can also come last, as if it never did.
			if op.Outcome == history.Unknown && a.expired {
				registers[e.Key] = append(registers[e.Key], a)
			}
		}
		for _, e := range op.Reads {
			registers[e.Key] = append(registers[e.Key], access{op: op, reads: true, saw: e.Value(0)})
		}
	}
	return registers
}

func (c *checker) search(accesses []access) porcupine.CheckResult {
	left := time.Until(c.deadline)
	if left <= 0 {
		return porcupine.Unknown
	}
	operations := make([]porcupine.Operation, len(accesses))
	for i, a := range accesses {
		operations[i] = porcupine.Operation{Input: a, Call: int64(a.op.Invoke), Return: int64(a.op.Complete)}
		if a.writes && a.op.Outcome == history.Unknown {
			operations[i].Return = math.MaxInt64
		}
	}
	return porcupine.CheckOperationsTimeout(registerModel, operations, left)
}

// shrink drops accesses for as long as the rest stay illegal. It never drops a write
// whose value is still read, since that would make up an anomaly of its own.
func (c *checker) shrink(accesses []access) []access {
	for before := 0; before != len(accesses); {
		before = len(accesses)
		for i := len(accesses) - 1; i >= 0; i-- {
			dropped, rest := accesses[i], slices.Concat(accesses[:i], accesses[i+1:])
			needed := dropped.writes && slices.ContainsFunc(rest, func(a access) bool { return a.reads && (a.saw == dropped.wrote || a.saw == 0 && dropped.expired) })
			if !needed && c.search(rest) == porcupine.Illegal {
				accesses = rest
			}
		}
	}
	return accesses
}
