package proxy

import (
	"cmp"
	"slices"
)

// candidate is a node that could take a call.
type candidate struct {
	node  *upstream
	state *state
	score int
}

func (c candidate) compare(other candidate) int {
	return cmp.Or(cmp.Compare(c.state.fitness, other.state.fitness), cmp.Compare(c.score, other.score))
}

// pick takes turns among the best, for a route, of the fittest nodes that have not failed a call. It returns nil if none is ready.
func (p *Proxy) pick(r route, failed []*upstream) (*upstream, *state) {
	c := p.choice.Load()
	if c == nil {
		return nil, nil
	}
	best := make([]candidate, 0, 16)
	for u := range p.upstreams {
		s := u.state.Load()
		if s == nil || s.fitness == unready || c.excludes(s) || slices.Contains(failed, u) {
			continue
		}
		next := candidate{u, s, r.scoreOf(s.node)}
		if len(best) > 0 && next.compare(best[0]) > 0 {
			best = best[:0]
		}
		if len(best) == 0 || next.compare(best[0]) == 0 {
			best = withCandidate(best, next)
		}
	}
	if len(best) == 0 {
		return nil, nil
	}
	chosen := best[p.turn.Add(1)%uint32(len(best))]
	return chosen.node, chosen.state
}

// withCandidate counts once a node that is known by two addresses. It keeps the node's own, since a given one may be a balancer's.
func withCandidate(best []candidate, next candidate) []candidate {
	if !next.node.given {
		for i := 0; i < len(best) && best[i].node.given; i++ {
			if best[i].state.node == next.state.node {
				return append(slices.Delete(best, i, i+1), next)
			}
		}
	}
	return append(best, next)
}
