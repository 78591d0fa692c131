package placement

import "slices"

// On a ring a seat can move only to a neighbour, so single moves would leave a slope on which each node has one more
// than the next. A chain of moves, in which each node passes on what it gets, evens out any two nodes.

// evenOut takes chains of options, in slots that are not busy, until none would lower the spread of a load.
func (p *planner) evenOut(options []option, load func(*share) int, take func(option)) {
	from := map[*share][]option{}
	for _, o := range options {
		from[o.from] = append(from[o.from], o)
	}
	for chain := p.bestChain(from, load); chain != nil; chain = p.bestChain(from, load) {
		for _, o := range chain {
			take(o)
		}
	}
}

// bestChain returns a shortest chain from one of the heaviest nodes that has any, to the lightest in its reach.
func (p *planner) bestChain(from map[*share][]option, load func(*share) int) []option {
	var levels []int
	for _, n := range p.receivers {
		levels = append(levels, load(n))
	}
	slices.Sort(levels)
	for _, level := range slices.Backward(slices.Compact(levels)) {
		heavy := slices.DeleteFunc(slices.Clone(p.receivers), func(n *share) bool { return load(n) < level })
		reached, chains := p.search(heavy, from)
		if lightest := slices.MinFunc(reached, func(a, b *share) int { return load(a) - load(b) }); load(lightest) < level-1 {
			return chains[lightest]
		}
	}
	return nil
}

// search returns the nodes that chains lead to from some others, nearest first, and a chain to each.
func (p *planner) search(starts []*share, from map[*share][]option) (reached []*share, chains map[*share][]option) {
	reached, chains = starts, map[*share][]option{}
	for _, n := range starts {
		chains[n] = nil
	}
	for i := 0; i < len(reached); i++ {
		before := chains[reached[i]]
		for _, o := range from[reached[i]] {
			if p.busy[o.Slot] || slices.ContainsFunc(before, func(earlier option) bool { return earlier.Slot == o.Slot }) {
				continue
			}
			switch known, seen := chains[o.to]; {
			case !seen:
				reached, chains[o.to] = append(reached, o.to), append(slices.Clip(before), o)
			case len(known) == len(before)+1 && known[len(before)].from == o.from && better(o, known[len(before)]) < 0:
				known[len(before)] = o
			}
		}
	}
	return reached, chains
}
