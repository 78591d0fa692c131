package nemesis

import (
	"fmt"
	"math/rand/v2"
	"slices"
)

// The choices that are not one sort of fault.
const (
	// Mixed is every fault that the cluster allows, often two at once.
	Mixed = "mixed"
	// None leaves the cluster alone.
	None = "none"
)

// Names lists what NewPlan accepts.
func Names() []string {
	names := []string{Mixed, None}
	for _, n := range nemeses {
		names = append(names, n.name)
	}
	return names
}

// Plan is an endless series of faults.
type Plan struct {
	rng     *rand.Rand
	nodes   int
	choices []nemesis
	// deck holds the choices not yet dealt, so that a short run meets as many as it can.
	deck []nemesis
}

// NewPlan plans the named faults, mixed if there are several. It refuses one that the cluster cannot suffer.
func NewPlan(names []string, nodes int, powers Powers, seed uint64) (*Plan, error) {
	p := &Plan{rng: rand.New(rand.NewPCG(seed, 0)), nodes: nodes}
	for _, name := range names {
		if !slices.Contains(Names(), name) {
			return nil, fmt.Errorf("there is no nemesis %q; choose from %v", name, Names())
		}
	}
	for _, n := range nemeses {
		named := slices.Contains(names, n.name)
		switch {
		case named && powers&n.needs == 0:
			return nil, fmt.Errorf("nemesis %s cannot be injected into this target", n.name)
		case named && nodes < n.minNodes:
			return nil, fmt.Errorf("nemesis %s needs at least %d nodes", n.name, n.minNodes)
		case named, slices.Contains(names, Mixed) && powers&n.needs != 0 && nodes >= n.minNodes:
			p.choices = append(p.choices, n)
		}
	}
	return p, nil
}

func (p *Plan) deal() episode {
	if len(p.deck) == 0 {
		p.deck = slices.Clone(p.choices)
		p.rng.Shuffle(len(p.deck), func(i, j int) { p.deck[i], p.deck[j] = p.deck[j], p.deck[i] })
	}
	n := p.deck[0]
	p.deck = p.deck[1:]
	detail, inflict := n.plan(p.rng, p.rng.Perm(p.nodes))
	return episode{n.name, detail, inflict}
}

// outbreak is a quiet spell, and then the state at each tick of a fault.
type outbreak struct {
	name, detail string
	quietTicks   int
	states       []State
}

func (p *Plan) next() outbreak {
	first := p.deal()
	o := outbreak{name: first.name, detail: first.detail, quietTicks: 4 + p.rng.IntN(6), states: make([]State, 8+p.rng.IntN(12))}
	for t := range o.states {
		o.states[t] = Healthy(p.nodes)
		first.inflict(o.states[t], t)
	}
	if len(p.choices) > 1 && p.rng.IntN(2) == 0 {
		// The second comes and goes while the first lasts, so that nodes also fail and return in the midst of trouble.
		second, third := p.deal(), len(o.states)/3
		o.name, o.detail = o.name+" + "+second.name, o.detail+" + "+second.detail
		for t, state := range o.states[p.rng.IntN(third+1) : len(o.states)-p.rng.IntN(third+1)] {
			second.inflict(state, t)
		}
	}
	return o
}
