package nemesis

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
)

// The choices that are not one sort of fault.
const (
	// Mixed is every fault that the cluster allows, often two at once.
	Mixed = "mixed"
	// None leaves the cluster alone.
	None = "none"
)

// The faults that a workload may be written to meet.
const (
	Leapfrog = "leapfrog"
	Mute     = "mute"
)

// Names lists what NewPlan accepts.
func Names() []string {
	names := []string{Mixed, None}
	for _, n := range nemeses() {
		names = append(names, n.name)
	}
	for _, r := range reshapings {
		names = append(names, r.name)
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
	// favourite, if set, begins every other outbreak. favoured says whether it began the last.
	favourite *nemesis
	favoured  bool
	// reshapings take turns. outbreaks counts those planned so far.
	reshapings []reshaping
	outbreaks  int
}

// NewPlan plans the named faults, mixed if there are several. It refuses one that the cluster cannot suffer.
func NewPlan(names []string, nodes int, powers Powers, seed uint64) (*Plan, error) {
	p := &Plan{rng: rand.New(rand.NewPCG(seed, 0)), nodes: nodes}
	for _, name := range names {
		if !slices.Contains(Names(), name) {
			return nil, fmt.Errorf("there is no nemesis %q; choose from %v", name, Names())
		}
	}
	var refusal error
	chosen := func(name string, needs Powers, minNodes int) bool {
		named := slices.Contains(names, name)
		switch {
		case named && powers&needs != needs:
			refusal = fmt.Errorf("nemesis %s cannot be injected into this target", name)
		case named && nodes < minNodes:
			refusal = fmt.Errorf("nemesis %s needs at least %d nodes", name, minNodes)
		}
		return named || slices.Contains(names, Mixed) && powers&needs == needs && nodes >= minNodes
	}
	p.choices = slices.DeleteFunc(nemeses(), func(n nemesis) bool { return !chosen(n.name, n.needs, n.minNodes) })
	p.reshapings = slices.DeleteFunc(slices.Clone(reshapings), func(r reshaping) bool { return !chosen(r.name, Reshape, r.minNodes) })
	if refusal != nil {
		return nil, refusal
	}
	return p, nil
}

// Favour has the named fault begin the next outbreak and every other one after it, in place
// of any earlier favourite. It adds no fault to those that were chosen.
func (p *Plan) Favour(name string) {
	p.favourite, p.favoured = nil, false
	if i := slices.IndexFunc(p.choices, func(n nemesis) bool { return n.name == name }); i >= 0 {
		p.favourite = &p.choices[i]
	}
}

func (p *Plan) dealFirst() episode {
	p.favoured = p.favourite != nil && !p.favoured
	if p.favoured {
		return p.episodeOf(*p.favourite)
	}
	return p.deal()
}

func (p *Plan) deal() episode {
	if len(p.deck) == 0 {
		p.deck = slices.Clone(p.choices)
		p.rng.Shuffle(len(p.deck), func(i, j int) { p.deck[i], p.deck[j] = p.deck[j], p.deck[i] })
	}
	n := p.deck[0]
	p.deck = p.deck[1:]
	return p.episodeOf(n)
}

func (p *Plan) episodeOf(n nemesis) episode {
	detail, inflict := n.plan(p.rng, p.rng.Perm(p.nodes))
	return episode{n.name, detail, inflict}
}

// outbreak is a quiet spell, and then the state at each tick of a fault.
type outbreak struct {
	name, detail string
	quietTicks   int
	states       []State
	// reshaping, if set, is done to the node numbered member meanwhile.
	reshaping *reshaping
	member    int
}

func (p *Plan) next() outbreak {
	// Among many sorts of fault, most outbreaks leave the members alone.
	const ticksAlone, sortsForEach = 8, 4
	every := 1 + len(p.choices)/sortsForEach
	p.outbreaks++
	o := outbreak{quietTicks: ticksAlone / 2, states: slices.Repeat([]State{Healthy(p.nodes)}, ticksAlone)}
	if len(p.choices) > 0 {
		o = p.nextFault()
	}
	if len(p.reshapings) > 0 && p.outbreaks%every == 0 {
		o.reshaping, o.member = &p.reshapings[p.outbreaks/every%len(p.reshapings)], p.rng.IntN(p.nodes)
		o.name = strings.TrimSuffix(o.reshaping.name+" + "+o.name, " + ")
		o.detail = strings.TrimSuffix(names([]int{o.member})+" + "+o.detail, " + ")
	}
	return o
}

func (p *Plan) nextFault() outbreak {
	first := p.dealFirst()
	o := outbreak{name: first.name, detail: first.detail, quietTicks: 4 + p.rng.IntN(6), states: make([]State, mostTicks-p.rng.IntN(12))}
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
