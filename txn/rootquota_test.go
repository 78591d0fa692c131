package txn

import (
	"math/rand/v2"
	"slices"
	"testing"
)

// quotas are some nodes', whose counts reach each other only now and then.
type quotas struct {
	nodes       []*rootQuota
	said, heard []uint64
	random      *rand.Rand
}

func newQuotas(nodes int, seed uint64) *quotas {
	c := &quotas{make([]*rootQuota, nodes), make([]uint64, nodes), make([]uint64, nodes), rand.New(rand.NewPCG(seed, 0))}
	for i := range nodes {
		c.restart(i)
	}
	return c
}

func (c *quotas) restart(i int) {
	c.said[i] = 0
	c.nodes[i] = &rootQuota{
		others:   func() []uint64 { return slices.Concat(c.heard[:i], c.heard[i+1:]) },
		announce: func(kept uint64) { c.said[i] = kept },
	}
}

// call offers roots to some nodes at random, and returns how many each has kept.
func (c *quotas) call(roots, bytes int, among ...int) (kept []int) {
	kept = make([]int, len(c.nodes))
	for n := range roots {
		if n%500 == 0 {
			copy(c.heard, c.said)
		}
		if i := among[c.random.IntN(len(among))]; c.nodes[i].take(bytes) {
			kept[i]++
		}
	}
	return kept
}

func TestNodesThatAreCalledAlikeKeepEveryRoot(t *testing.T) {
	const roots = 100_000
	for seed := range uint64(5) {
		c := newQuotas(4, seed)
		for restarted := range 4 {
			for i := range restarted {
				c.restart(i)
			}
			c.call(roots/4, 100, 0, 1, 2, 3)
			if kept := c.call(roots, 100, 0, 1, 2, 3); kept[0]+kept[1]+kept[2]+kept[3] < roots*97/100 {
				t.Errorf("seed %d: after %d restarts, they kept %v of %d", seed, restarted, kept, roots)
			}
		}
	}
}

func TestNoNodeKeepsMoreThanItsLeadOverTheLeastCalled(t *testing.T) {
	for _, c := range []struct {
		bytes, lead int
		among       []int
	}{
		{100, rootLead, []int{0}},
		{100, rootLead, []int{0, 1, 2}},
		{100, rootLead, []int{0, 0, 0, 0, 0, 1, 1, 2, 3}},
		{255 * rootUnit, rootLead / 256, []int{0}},
	} {
		kept := newQuotas(4, 1).call(100_000, c.bytes, c.among...)
		if lead := slices.Max(kept) - slices.Min(kept); lead > c.lead || lead < c.lead*9/10 {
			t.Errorf("with roots of %d bytes offered to %v, they kept %v", c.bytes, c.among, kept)
		}
	}
}
