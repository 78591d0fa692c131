// Package checker judges a history against Kindred's promises. Each rule is sound: it
// reports only what no correct database could have done.
package checker

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/kindred-db/kindred/internal/testkit/history"
)

// Status is a verdict in one word.
type Status string

// The statuses.
const (
	// Valid means that enough happened, and all of it was allowed.
	Valid Status = "valid"
	// Violated means that a promise was broken.
	Violated Status = "violated"
	// Inconclusive means that no violation was found, but the run proves too little.
	Inconclusive Status = "inconclusive"
)

// Verdict is the result of a check.
type Verdict struct {
	Status Status
	// Anomalies holds the first few of each name.
	Anomalies []Anomaly
	// Counts says how many anomalies of each name were found.
	Counts map[string]int
	// Doubts says why the run would not pass even with no anomaly.
	Doubts []string
}

// Anomaly is a broken promise.
type Anomaly struct {
	Name        string
	Explanation string
	// Ops are the fewest operations found to show it, cut down to the keys concerned.
	Ops []history.Op
}

func (v Verdict) String() string {
	var b strings.Builder
	b.WriteString(string(v.Status))
	for _, doubt := range v.Doubts {
		fmt.Fprintf(&b, "\n  %s", doubt)
	}
	for _, a := range v.Anomalies {
		fmt.Fprintf(&b, "\n  %s (of %d): %s", a.Name, v.Counts[a.Name], a.Explanation)
		for i, op := range a.Ops {
			fmt.Fprintf(&b, "\n    %d. %s", i+1, op)
		}
	}
	return b.String()
}

// Limits says how much a check demands and may spend. Zero fields take their defaults.
type Limits struct {
	// MinSuccesses is how many operations of each of the workload's kinds must succeed. The default is 10.
	MinSuccesses int
	// Timeout bounds the search for a linearization, in real time. The default is a minute.
	Timeout time.Duration
}

// standard is what one workload's history must meet.
type standard struct {
	kinds []history.Kind
	rules []func(*checker)
}

var standards = map[history.Workload]standard{
	history.Register:     {kinds(history.Read, history.Write, history.Txn), rules(readsWereWritten, linearizable)},
	history.Bank:         {kinds(history.Txn, history.Snapshot), rules(branchesBalance, transfersCount)},
	history.ListAppend:   {kinds(history.Txn, history.Snapshot, history.Read), rules(strictlySerializable)},
	history.Set:          {kinds(history.Write, history.Read), rules(readsWereWritten, insertsLast)},
	history.UniqueIDs:    {kinds(history.Write, history.Allocate), rules(keysAreUnique, insertsApplyOnce)},
	history.Resend:       {kinds(history.Txn), rules(insertsApplyOnce, countersMatchReceipts)},
	history.Global:       {kinds(history.Query, history.Write, history.Txn), rules(readsWereWritten, resultsMatchQueries, lastWritesStand)},
	history.Mirror:       {kinds(history.Txn, history.Follow), rules(branchesBalance, mirrorsFollow)},
	history.Reversal:     {kinds(history.Write, history.Snapshot), rules(strictlySerializable)},
	history.SilentLeader: {kinds(history.Write, history.Snapshot, history.Read), rules(strictlySerializable)},
	history.Rebirth:      {kinds(history.Read, history.Write), rules(readsWereWritten, linearizable, expiredAreDeleted)},
	history.StrongGlobal: {kinds(history.Txn, history.Query), rules(strictlySerializable)},
	history.Predicate:    {kinds(history.Txn), rules(readsWereWritten, insertsLast, namesAreClaimedOnce)},
}

func kinds(k ...history.Kind) []history.Kind     { return k }
func rules(r ...func(*checker)) []func(*checker) { return r }

// Check judges a history. Only Valid is a pass.
func Check(h *history.History, limits Limits) Verdict {
	c := &checker{History: h, deadline: time.Now().Add(cmp.Or(limits.Timeout, time.Minute))}
	c.verdict.Counts = map[string]int{}
	standard, known := standards[h.Workload]
	if !known {
		c.doubt("there is no checker for workload %q", h.Workload)
	}
	c.findFinalState()
	for _, rule := range append(rules(noCrashes, attemptsAgree, clusterRecovers), standard.rules...) {
		rule(c)
	}
	c.demandSuccesses(standard.kinds, cmp.Or(limits.MinSuccesses, 10))

	switch {
	case len(c.verdict.Anomalies) > 0:
		c.verdict.Status = Violated
	case len(c.verdict.Doubts) > 0:
		c.verdict.Status = Inconclusive
	default:
		c.verdict.Status = Valid
	}
	return c.verdict
}

// shownPerName is how many anomalies of one name a verdict spells out.
const shownPerName = 3

type checker struct {
	*history.History
	deadline time.Time
	verdict  Verdict
	// final is the successful final read, if any, and state what it found.
	final *history.Op
	state map[string]history.Entity
}

func (c *checker) findFinalState() {
	c.state = map[string]history.Entity{}
	for op := range c.ops {
		if op.Kind == history.FinalRead && op.Outcome == history.OK {
			c.final = op
			for _, e := range op.Reads {
				c.state[e.Key] = e
			}
		}
	}
}

// ops yields each operation.
func (c *checker) ops(yield func(*history.Op) bool) {
	for i := range c.Ops {
		if !yield(&c.Ops[i]) {
			return
		}
	}
}

// evidence is the operations that show an anomaly, and the keys that matter in them.
// With no keys, all do.
type evidence struct {
	ops  []*history.Op
	keys []string
}

func by(ops ...*history.Op) evidence { return evidence{ops: ops} }

func (e evidence) on(keys ...string) evidence { return evidence{e.ops, keys} }

// wantsMore reports whether another anomaly of this name would be shown.
func (c *checker) wantsMore(name string) bool { return c.verdict.Counts[name] < shownPerName }

func (c *checker) report(name string, e evidence, format string, args ...any) {
	if c.wantsMore(name) {
		anomaly := Anomaly{Name: name, Explanation: fmt.Sprintf(format, args...)}
		irrelevant := func(entity history.Entity) bool { return len(e.keys) > 0 && !slices.Contains(e.keys, entity.Key) }
		for _, op := range e.ops {
			shown := *op
			shown.Reads = slices.DeleteFunc(slices.Clone(op.Reads), irrelevant)
			anomaly.Ops = append(anomaly.Ops, shown)
		}
		c.verdict.Anomalies = append(c.verdict.Anomalies, anomaly)
	}
	c.verdict.Counts[name]++
}

func (c *checker) doubt(format string, args ...any) {
	c.verdict.Doubts = append(c.verdict.Doubts, fmt.Sprintf(format, args...))
}

// demandSuccesses counts a read-write transaction only if it wrote.
func (c *checker) demandSuccesses(kinds []history.Kind, least int) {
	successes := map[history.Kind]int{}
	for op := range c.ops {
		if op.Outcome == history.OK && (op.Kind != history.Txn || len(op.Writes) > 0) {
			successes[op.Kind]++
		}
	}
	for _, kind := range kinds {
		if successes[kind] < least {
			c.doubt("only %d %s operations succeeded; a pass needs %d", successes[kind], kind, least)
		}
	}
}
