package checker

import (
	"math"
	"slices"
)

// graph lists the edges that leave each vertex.
type graph [][]edge

// edge says that from precedes to. One with no reason leaves a waypoint, and only
// continues the edge that led there.
type edge struct {
	from, to    int
	reason, key string
}

// add ignores an edge from a vertex to itself, or with an end that is negative.
func (g graph) add(from, to int, reason, key string) {
	if from >= 0 && to >= 0 && from != to {
		g[from] = append(g[from], edge{from, to, reason, key})
	}
}

// components returns the strongly connected components that hold a cycle, by Tarjan's algorithm.
func (g graph) components() [][]int {
	const finished = math.MaxInt
	type frame struct{ vertex, order, nextEdge int }
	var components [][]int
	var calls []frame
	var open []int
	low := make([]int, len(g)) // Zero until visited.
	visits := 0
	visit := func(v int) {
		visits++
		low[v] = visits
		calls, open = append(calls, frame{v, visits, 0}), append(open, v)
	}
	for root := range g {
		if low[root] == 0 {
			visit(root)
		}
		for len(calls) > 0 {
			f := &calls[len(calls)-1]
			if f.nextEdge < len(g[f.vertex]) {
				if to := g[f.vertex][f.nextEdge].to; low[to] == 0 {
					visit(to)
				} else {
					low[f.vertex] = min(low[f.vertex], low[to])
					f.nextEdge++
				}
				continue
			}
			calls = calls[:len(calls)-1]
			if low[f.vertex] != f.order {
				continue
			}
			start := len(open) - 1
			for open[start] != f.vertex {
				start--
			}
			for _, v := range open[start:] {
				low[v] = finished
			}
			if len(open)-start > 1 {
				components = append(components, slices.Sorted(slices.Values(open[start:])))
			}
			open = open[:start]
		}
	}
	return components
}

// shortCycle returns the edges with reasons of a short cycle in a component. It tries
// as many starting points as a fixed amount of work allows.
func (g graph) shortCycle(component []int) []edge {
	inside := make(map[int]bool, len(component))
	for _, v := range component {
		inside[v] = true
	}
	const budget = 2_000_000
	var best []edge
	for _, start := range component[:min(len(component), 1+budget/len(component))] {
		if cycle := g.shortestCycleThrough(start, inside); best == nil || len(cycle) < len(best) {
			best = cycle
		}
	}
	return best
}

// shortestCycleThrough searches breadth first, and counts only edges with reasons.
func (g graph) shortestCycleThrough(start int, inside map[int]bool) []edge {
	arrivals := map[int]edge{}
	for level := slices.Clone(g[start]); len(level) > 0; {
		var next []edge
		for i := 0; i < len(level); i++ {
			e := level[i]
			if _, reached := arrivals[e.to]; reached || !inside[e.to] {
				continue
			}
			arrivals[e.to] = e
			if e.to == start {
				return retrace(arrivals, start)
			}
			for _, onward := range g[e.to] {
				if onward.reason == "" {
					level = append(level, onward)
				} else {
					next = append(next, onward)
				}
			}
		}
		level = next
	}
	panic("check: a vertex of a strongly connected component is on no cycle")
}

func retrace(arrivals map[int]edge, start int) []edge {
	var cycle []edge
	for e := arrivals[start]; ; e = arrivals[e.from] {
		if e.reason != "" {
			cycle = append(cycle, e)
		}
		if e.from == start {
			slices.Reverse(cycle)
			return cycle
		}
	}
}
