package checker

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/kindred-db/kindred/internal/testkit/history"
)

// The reasons for which one transaction must precede another.
const (
	writeWrite = "appended before"
	writeRead  = "was read by"
	readWrite  = "missed the append of"
	realTime   = "ended before the start of"
)

// strictlySerializable works as Elle does (Kingsbury and Alvaro, 2020). The longest
// reading of a list gives the order of its appends, that order gives dependencies
// between transactions, and a cycle among those means that no serial order exists.
func strictlySerializable(c *checker) {
	l := &lists{checker: c, appender: map[version]int{}, longest: map[string]reading{}, position: map[version]int{}}
	for i, op := range c.Ops {
		for _, e := range op.Writes {
			l.appender[versionOf(e)] = i
		}
	}
	l.findOrders()
	l.demandAcknowledgedAppends()
	l.graph = make(graph, len(c.Ops))
	l.addDependencies()
	l.addRealTime()
	l.reportCycles()
}

// lists numbers transactions by their place in the history.
type lists struct {
	*checker
	appender map[version]int
	// keys lists the keys of longest, in the order first read.
	keys    []string
	longest map[string]reading
	// position is where each element that was ever read stands in its list.
	position map[version]int
	graph    graph
}

type reading struct {
	op       *history.Op
	elements []int64
}

func (l *lists) findOrders() {
	for op := range l.ops {
		for _, e := range op.Reads {
			longest, seen := l.longest[e.Key]
			if !seen {
				l.keys = append(l.keys, e.Key)
			}
			if !seen || len(e.Values) > len(longest.elements) {
				l.longest[e.Key] = reading{op, e.Values}
			}
		}
	}
	for _, key := range l.keys {
		longest := l.longest[key]
		for i, element := range longest.elements {
			v := version{key, element}
			appender, appended := l.appender[v]
			switch _, repeated := l.position[v]; {
			case !appended:
				l.report("unwritten value", by(longest.op).on(key), "nobody appended %d to %s", element, key)
			case repeated:
				l.report("applied twice", by(&l.Ops[appender], longest.op).on(key), "%d is in %s twice", element, key)
			case l.Ops[appender].Outcome == history.Failed:
				l.report("uncommitted read", by(&l.Ops[appender], longest.op).on(key), "%d is in %s, but its transaction failed", element, key)
			}
			l.position[v] = i
		}
	}
}

// demandAcknowledgedAppends finds a committed append that is not in the final list,
// which leaves it no place in the order and so no edge in the graph.
func (l *lists) demandAcknowledgedAppends() {
	if l.final == nil {
		return
	}
	placed := func(e history.Entity) bool { _, ok := l.position[versionOf(e)]; return ok }
	for w := range l.writes {
		key := w.entity.Key
		if !placed(w.entity) && (w.op.Outcome == history.OK || slices.ContainsFunc(w.op.Writes, placed)) {
			l.report("lost write", by(w.op, l.final).on(key), "a transaction committed, but %s never held its %d", key, w.entity.Value(0))
		}
	}
}

// addDependencies takes the reads of a transaction that failed too: they are a snapshot like any other.
func (l *lists) addDependencies() {
	// appenderAt is who appended the element at index i of a list, or -1.
	appenderAt := func(key string, i int) int {
		if elements := l.longest[key].elements; 0 <= i && i < len(elements) {
			if appender, ok := l.appender[version{key, elements[i]}]; ok {
				return appender
			}
		}
		return -1
	}
	for _, key := range l.keys {
		for i := range l.longest[key].elements {
			l.graph.add(appenderAt(key, i-1), appenderAt(key, i), writeWrite, key)
		}
	}
	for reader := range l.Ops {
		op := &l.Ops[reader]
		for _, e := range op.Reads {
			longest := l.longest[e.Key]
			switch {
			case !slices.Equal(e.Values, longest.elements[:len(e.Values)]):
				l.report("diverged list", by(op, longest.op).on(e.Key), "neither reading of %s continues the other", e.Key)
			case op.Kind != history.FinalScan:
				l.graph.add(appenderAt(e.Key, len(e.Values)-1), reader, writeRead, e.Key)
				l.graph.add(reader, appenderAt(e.Key, len(e.Values)), readWrite, e.Key)
			}
		}
	}
}

// addRealTime orders every two transactions that did not overlap. A chain of
// waypoints, one for each completion, does that with a linear number of edges.
func (l *lists) addRealTime() {
	var ended []int
	for i, op := range l.Ops {
		if op.Outcome != history.Unknown {
			ended = append(ended, i)
		}
	}
	slices.SortFunc(ended, func(a, b int) int { return cmp.Compare(l.Ops[a].Complete, l.Ops[b].Complete) })
	first := len(l.graph)
	l.graph = append(l.graph, make(graph, len(ended))...)
	for n, i := range ended {
		l.graph.add(i, first+n, realTime, "")
		if n > 0 {
			l.graph.add(first+n-1, first+n, "", "")
		}
	}
	for i := range l.Ops {
		earlier, _ := slices.BinarySearchFunc(ended, &l.Ops[i], func(e int, op *history.Op) int { return cmp.Compare(l.Ops[e].Complete, op.Invoke) })
		if earlier > 0 {
			l.graph.add(first+earlier-1, i, "", "")
		}
	}
}

func (l *lists) reportCycles() {
	const name = "dependency cycle"
	for _, component := range l.graph.components() {
		var shown evidence
		var steps []string
		if l.wantsMore(name) {
			cycle := l.graph.shortCycle(component)
			for n, e := range cycle {
				shown.ops = append(shown.ops, &l.Ops[e.from])
				step := fmt.Sprintf("%d %s %d", n+1, e.reason, (n+1)%len(cycle)+1)
				if e.key != "" {
					step += " in " + e.key
					shown.keys = append(shown.keys, e.key)
				}
				steps = append(steps, step)
			}
		}
		l.report(name, shown, "each of these must come before the next: %s", strings.Join(steps, "; "))
	}
}
