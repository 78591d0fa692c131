// Package nemesis decides what goes wrong with a cluster and when, and makes it so.
package nemesis

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/kindred-db/kindred/internal/peer/shaped"
	"github.com/kindred-db/kindred/internal/testkit/history"
)

// Powers is a set of things that can be done to a cluster's nodes.
type Powers uint8

// The powers.
const (
	Kill Powers = 1 << iota
	Freeze
	// Isolate cuts a node from all its peers.
	Isolate
	// ShapeLinks cuts, slows or thins one link in one direction.
	ShapeLinks
	SetClocks
	// AllPowers are all those over a fixed set of nodes.
	AllPowers = 1<<iota - 1
	// Reshape wipes, adds and drains nodes, each of which must be a Member.
	Reshape Powers = AllPowers + 1
)

// Condition is what is wrong with one node.
type Condition struct {
	Killed, Frozen bool
	Surroundings
}

// Surroundings are a running node's clock, and its links to each node by index.
type Surroundings struct {
	ClockOffset time.Duration
	Links       []shaped.Fault
}

func (s Surroundings) equal(other Surroundings) bool {
	return s.ClockOffset == other.ClockOffset && slices.Equal(s.Links, other.Links)
}

// State is the condition of each node.
type State []Condition

// Healthy is the state in which nothing is wrong.
func Healthy(nodes int) State {
	s := make(State, nodes)
	for i := range s {
		s[i].Links = make([]shaped.Fault, nodes)
	}
	return s
}

func (s State) spoil(from, to []int, fault shaped.Fault) {
	for _, a := range from {
		for _, b := range to {
			if a != b && s[a].Links[b] != shaped.Cut {
				s[a].Links[b] = fault
			}
		}
	}
}

func (s State) separate(a, b []int) {
	s.spoil(a, b, shaped.Cut)
	s.spoil(b, a, shaped.Cut)
}

// tick is how often a fault may change.
const tick = 250 * time.Millisecond

// mostTicks is the length of the longest outbreak.
const mostTicks = 19

// episode is one outbreak of a fault.
type episode struct {
	name, detail string
	// inflict adds to a state what is wrong at a tick, counted from the outbreak.
	inflict func(s State, tick int)
}

// nemesis plans episodes of one sort. It is given the nodes in random order.
type nemesis struct {
	name     string
	needs    Powers
	minNodes int
	plan     func(rng *rand.Rand, nodes []int) (detail string, inflict func(State, int))
}

// minority is the size of the largest set of nodes whose loss leaves a majority, or one.
func minority(nodes []int) int { return max(1, (len(nodes)-1)/2) }

// nemeses returns every sort, for one plan.
func nemeses() []nemesis { return append(slices.Clone(memoryless), leapfrog()) }

var memoryless = []nemesis{
	{"kill", Kill, 1, func(_ *rand.Rand, nodes []int) (string, func(State, int)) {
		return names(nodes[:1]), func(s State, _ int) { s[nodes[0]].Killed = true }
	}},
	{"kill-all", Kill, 1, func(rng *rand.Rand, nodes []int) (string, func(State, int)) {
		// Nodes return one by one, so that a majority may form without the one that knows most.
		gap := 1 + rng.IntN(4)
		return "back in the order " + names(nodes), func(s State, tick int) {
			for i, node := range nodes {
				s[node].Killed = s[node].Killed || tick < (i+1)*gap
			}
		}
	}},
	{"freeze", Freeze, 1, func(_ *rand.Rand, nodes []int) (string, func(State, int)) {
		return names(nodes[:1]), func(s State, _ int) { s[nodes[0]].Frozen = true }
	}},
	// Isolating is enough for this only while the minority is one node, which it is wherever links cannot be shaped.
	{"majority", Isolate, 3, func(_ *rand.Rand, nodes []int) (string, func(State, int)) {
		few, many := nodes[:minority(nodes)], nodes[minority(nodes):]
		return names(few) + " | " + names(many), func(s State, _ int) { s.separate(few, many) }
	}},
	{"isolate", Isolate, 2, func(_ *rand.Rand, nodes []int) (string, func(State, int)) {
		return names(nodes[:1]), func(s State, _ int) { s.separate(nodes[:1], nodes[1:]) }
	}},
	{"one-way", ShapeLinks, 2, func(rng *rand.Rand, nodes []int) (string, func(State, int)) {
		from, to := nodes[:1], nodes[1:2+rng.IntN(len(nodes)-1)]
		if rng.IntN(2) == 0 {
			from, to = to, from
		}
		return fmt.Sprintf("nothing from %s reaches %s", names(from), names(to)), func(s State, _ int) { s.spoil(from, to, shaped.Cut) }
	}},
	{Mute, ShapeLinks, 2, func(rng *rand.Rand, nodes []int) (string, func(State, int)) {
		length := 2 + rng.IntN(3)
		return fmt.Sprintf("%s in turn, for %v", names(nodes), time.Duration(length)*tick), func(s State, tick int) {
			if tick%(length+1) < length {
				s.spoil([]int{nodes[tick/(length+1)%len(nodes)]}, nodes, shaped.Cut)
			}
		}
	}},
	{"bridge", ShapeLinks, 3, func(_ *rand.Rand, nodes []int) (string, func(State, int)) {
		half := len(nodes) / 2
		left, right := nodes[:half], nodes[half+1:]
		return fmt.Sprintf("only %s joins %s to %s", names(nodes[half:half+1]), names(left), names(right)), func(s State, _ int) { s.separate(left, right) }
	}},
	{"flap", Isolate, 2, func(rng *rand.Rand, nodes []int) (string, func(State, int)) {
		period, victims := 1+rng.IntN(3), nodes[:1+rng.IntN(len(nodes))]
		return fmt.Sprintf("%s cut off and back every %v", names(victims), time.Duration(period)*tick), func(s State, tick int) {
			if phase := tick / period; phase%2 == 0 {
				s.separate([]int{victims[phase/2%len(victims)]}, nodes)
			}
		}
	}},
	{"delay", ShapeLinks, 2, func(rng *rand.Rand, nodes []int) (string, func(State, int)) {
		return degrade(rng, nodes, shaped.Fault{Delay: 10 * time.Millisecond << rng.IntN(6)})
	}},
	{"loss", ShapeLinks, 2, func(rng *rand.Rand, nodes []int) (string, func(State, int)) {
		return degrade(rng, nodes, shaped.Fault{Loss: float64(int(3)<<rng.IntN(5)) / 100})
	}},
	{"clock-skew", SetClocks, 1, func(rng *rand.Rand, nodes []int) (string, func(State, int)) {
		offsets := make([]time.Duration, 1+rng.IntN(len(nodes)))
		for i := range offsets {
			offsets[i] = clockOffset(rng)
		}
		return fmt.Sprintf("%s by %v", names(nodes[:len(offsets)]), offsets), func(s State, _ int) {
			for i, offset := range offsets {
				s[nodes[i]].ClockOffset = offset
			}
		}
	}},
	{"clock-jump", SetClocks, 1, func(rng *rand.Rand, nodes []int) (string, func(State, int)) {
		offsets := []time.Duration{clockOffset(rng), clockOffset(rng), 0}
		return fmt.Sprintf("%s among %v", names(nodes[:1]), offsets), func(s State, tick int) {
			s[nodes[0]].ClockOffset = offsets[tick%len(offsets)]
		}
	}},
}

// leapfrog has one clock after another jump ahead of the rest, while one node is slow to hear of it.
// The jumps are short, since a node ignores a wall clock that is far from its peers'.
func leapfrog() nemesis {
	const leap = 200 * time.Millisecond
	// A cluster's time never goes back, so each outbreak must begin ahead of the last.
	var furthest time.Duration
	return nemesis{Leapfrog, SetClocks | ShapeLinks, 2, func(rng *rand.Rand, nodes []int) (string, func(State, int)) {
		start, leapers, delay := furthest, nodes[1:], 40*time.Millisecond<<rng.IntN(3)
		furthest += mostTicks * leap
		return fmt.Sprintf("%s by %v in turn, and %v to %s", names(leapers), leap, delay, names(nodes[:1])), func(s State, tick int) {
			s.spoil(leapers, nodes[:1], shaped.Fault{Delay: delay})
			for _, node := range nodes {
				s[node].ClockOffset = start + time.Duration(tick)*leap
			}
			s[leapers[tick%len(leapers)]].ClockOffset += leap
		}
	}}
}

// degrade spoils the links that leave some of the nodes.
func degrade(rng *rand.Rand, nodes []int, fault shaped.Fault) (string, func(State, int)) {
	from, amount := nodes[:1+rng.IntN(len(nodes))], fault.Delay.String()
	if fault.Loss > 0 {
		amount = fmt.Sprintf("%.0f%%", 100*fault.Loss)
	}
	return fmt.Sprintf("%s from %s", amount, names(from)), func(s State, _ int) { s.spoil(from, nodes, fault) }
}

// clockOffset is from 50 ms to about seven minutes, either way.
func clockOffset(rng *rand.Rand) time.Duration {
	return time.Duration(1-2*rng.IntN(2)) * (50 * time.Millisecond << rng.IntN(14))
}

func names(nodes []int) string {
	var all []string
	for _, node := range nodes {
		all = append(all, history.NodeName(node))
	}
	return strings.Join(all, " ")
}
