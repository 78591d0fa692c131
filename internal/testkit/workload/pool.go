package workload

import (
	"sync"
	"time"
)

const (
	// napTime is long enough for an unused group to fall asleep.
	napTime = 1500 * time.Millisecond
	// longestTurn ends a turn even if clients are too slow to use it up.
	longestTurn = time.Second
	// turnsInLife bounds the operations on one number, and with them a checker's work.
	turnsInLife = 3
)

// pool hands out the numbers from which workloads make keys. A few are hot, so that
// clients collide. Each soon gives way to a new number or to one that has napped, so
// groups are born, fall asleep and wake all through a run.
type pool struct {
	run         *run
	usesPerTurn int

	mu      sync.Mutex
	born    int
	hot     []member
	napping []member // oldest first
}

type member struct {
	number, turns, uses int
	// since is when its turn or its nap began.
	since time.Duration
}

func newPool(r *run, hot, usesPerTurn int) *pool {
	return &pool{run: r, usesPerTurn: usesPerTurn, hot: make([]member, hot)}
}

func (p *pool) pick() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	now := p.run.elapsed()
	m := &p.hot[p.run.intN(len(p.hot))]
	if m.turns == 0 || m.uses == p.usesPerTurn || now-m.since > longestTurn {
		if 0 < m.turns && m.turns < turnsInLife {
			m.since = now
			p.napping = append(p.napping, *m)
		}
		*m = p.next(now)
		m.turns, m.uses, m.since = m.turns+1, 0, now
	}
	m.uses++
	return m.number
}

func (p *pool) next(now time.Duration) member {
	if len(p.napping) > 0 && now-p.napping[0].since >= napTime && p.run.intN(4) > 0 {
		woken := p.napping[0]
		p.napping = p.napping[1:]
		return woken
	}
	p.born++
	return member{number: p.born}
}
