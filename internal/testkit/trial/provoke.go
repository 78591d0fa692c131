package trial

import (
	"context"
	"time"

	"github.com/kindred-db/kindred/internal/base/sched"
	"github.com/kindred-db/kindred/internal/node/service"
	"github.com/kindred-db/kindred/internal/testkit/history"
	"github.com/kindred-db/kindred/internal/testkit/workload"
	"github.com/kindred-db/kindred/internal/testkit/workload/db"
	"github.com/kindred-db/kindred/placement"
)

// provocations are the faults that some workloads are written to meet, and that chance
// would seldom bring. Each is repeated until its context ends.
var provocations = map[history.Workload]func(*Cluster, context.Context, sched.Scheduler){
	history.Reversal:     (*Cluster).leapfrog,
	history.SilentLeader: (*Cluster).mute,
	history.Rebirth:      (*Cluster).purge,
}

// leapfrog has one clock after another jump ahead of the rest, while one node is slow to hear of it.
// The jumps are short, since a node ignores a wall clock that is far from its peers'.
func (c *Cluster) leapfrog(ctx context.Context, s sched.Scheduler) {
	w := c.World
	var ahead time.Duration
	for ctx.Err() == nil {
		c.Network.Heal()
		slow, delay := w.Rand.IntN(len(c.Machines)), w.Between(40*time.Millisecond, 120*time.Millisecond)
		for from := range c.Machines {
			c.Network.Slow(from, slow, delay)
		}
		for leaps := 0; leaps < 20 && sched.Sleep(ctx, s, w.Between(0, delay)) == nil; leaps++ {
			ahead += w.Between(20*time.Millisecond, 200*time.Millisecond)
			if leaper := w.Rand.IntN(len(c.Machines)); leaper != slow {
				c.Machines[leaper].setSkew(ahead)
			}
		}
	}
}

// mute loses all that one node after another sends, for about as long as its peers take to go on without it.
func (c *Cluster) mute(ctx context.Context, s sched.Scheduler) {
	w := c.World
	for sched.Sleep(ctx, s, w.Between(100*time.Millisecond, 400*time.Millisecond)) == nil {
		silent := w.Rand.IntN(len(c.Machines))
		for to := range c.Machines {
			c.Network.Cut(silent, to)
		}
		if sched.Sleep(ctx, s, w.Between(200*time.Millisecond, time.Second)) == nil {
			c.Network.Heal()
		}
	}
}

// purge has one node after another delete what has expired, and begin a purge or reclaim what the last one has made due.
// Under faults many fail.
func (c *Cluster) purge(ctx context.Context, s sched.Scheduler) {
	w := c.World
	for sched.Sleep(ctx, s, w.Between(20*time.Millisecond, 300*time.Millisecond)) == nil {
		m, begins := pick(w, c.Machines...), w.Chance(0.4)
		if n := m.Node; n != nil && n.Cluster.Catalog() != nil {
			m.Process.Go(func() {
				_ = n.Sweeps.TTL.SweepNow(ctx)
			})
			m.Process.Go(func() {
				if begins {
					_ = n.Sweeps.Purges.Begin(ctx)
				} else {
					_ = n.Sweeps.Records.ReclaimNow(ctx)
				}
			})
		}
	}
}

// setTTL gives the workload rebirth its policy.
func (c *Cluster) setTTL() error {
	m := c.Machines[0]
	return m.run(context.Background(), func(*service.Service) error {
		return m.Node.Sweeps.TTL.Set(context.Background(), placement.TTLPolicy{Kind: workload.RebirthKind, Property: db.ExpiryProperty})
	})
}

// setSkew makes the machine's wall clock wrong, now and after a restart.
func (m *Machine) setSkew(skew time.Duration) {
	m.Skew = skew
	if m.Running() {
		m.Process.Skew = skew
	}
}
