package trial

import (
	"context"
	"time"

	"github.com/kindred-db/kindred/internal/base/sched"
	"github.com/kindred-db/kindred/internal/testkit/sim"
)

// faults are what a nemesis chooses from. Each seed uses its own few, since a
// run with every fault at once seldom gets far enough to meet a deep bug.
var faults = []struct {
	name   string
	inject func(c *Cluster, victim int)
}{
	{"crash", func(c *Cluster, victim int) { c.Crash(victim) }},
	{"bounce", func(c *Cluster, victim int) { c.bounce(victim) }},
	{"crash all", func(c *Cluster, _ int) {
		for i := range c.Machines {
			c.bounce(i)
		}
	}},
	{"crash in a sync", func(c *Cluster, victim int) {
		// Only here can what has been sent or acknowledged run ahead of the disk.
		disk, syncs := c.Machines[victim].Disk, c.World.Rand.IntN(8)
		disk.OnSync = func() {
			syncs--
			if syncs == -1 {
				c.World.After(c.World.Between(0, disk.SyncTime/2), func() { c.bounce(victim) })
			}
		}
	}},
	{"blackout", (*Cluster).blackout},
	{"short disk", func(c *Cluster, victim int) {
		c.Machines[victim].Disk.Free = pick[uint64](c.World, 0, sim.DiskSize/10, sim.DiskSize/5, sim.DiskSize/3)
	}},
	{"freeze", func(c *Cluster, victim int) {
		if m := c.Machines[victim]; m.Running() {
			m.Process.Freeze(c.World.Between(50*time.Millisecond, 2*time.Second))
		}
	}},
	{"isolate", func(c *Cluster, victim int) { c.Isolate(victim) }},
	{"split", func(c *Cluster, _ int) {
		order := c.World.Rand.Perm(len(c.Machines))
		for _, a := range order[:len(order)/2] {
			for _, b := range order[len(order)/2:] {
				c.Network.Sever(a, b)
			}
		}
	}},
	{"bridge", func(c *Cluster, victim int) { c.Network.Sever(victim, (victim+1)%len(c.Machines)) }},
	{"one way", func(c *Cluster, victim int) {
		deaf := c.World.Chance(0.5)
		for other := range c.Machines {
			if deaf {
				c.Network.Cut(other, victim)
			} else {
				c.Network.Cut(victim, other)
			}
		}
	}},
	{"bad weather", func(c *Cluster, _ int) {
		r := c.World.Rand
		c.Network.Weather = sim.Weather{Delay: 200 * time.Microsecond << r.IntN(8), Loss: r.Float64() / 5, Repeat: r.Float64() / 5, Straggle: r.Float64() / 5}
	}},
	{"clock jump", func(c *Cluster, victim int) {
		c.Machines[victim].setSkew(c.World.Between(-time.Minute, time.Minute) >> c.World.Rand.IntN(12) * 10)
	}},
}

// bounce crashes a machine and starts it again before its peers can notice.
func (c *Cluster) bounce(i int) {
	c.Crash(i)
	c.World.After(c.World.Between(0, 20*time.Millisecond), func() { c.Start(i) })
}

// blackout cuts all power while the disks are slow, and brings back every machine
// but one. Whatever the others had promised and not synced is then missed.
func (c *Cluster) blackout(absent int) {
	const slow = 40 * time.Millisecond
	for i, m := range c.Machines {
		if usual := m.Disk.SyncTime; i != absent && usual < slow {
			m.Disk.SyncTime = slow
			c.World.After(2*slow, func() { m.Disk.SyncTime = usual })
		}
	}
	c.World.After(c.World.Between(slow, 2*slow), func() {
		for i := range c.Machines {
			c.CutPower(i)
			if i != absent {
				c.Start(i)
			}
		}
	})
}

// torment injects and lifts faults until ctx ends, and tells report of each.
func (c *Cluster) torment(ctx context.Context, s sched.Scheduler, report func(fault string, victim int)) {
	w, calm := c.World, c.Network.Weather
	menu := w.Rand.Perm(len(faults))[:1+w.Rand.IntN(5)]
	pace := 150 * time.Millisecond << w.Rand.IntN(4)
	for sched.Sleep(ctx, s, w.Between(0, pace)) == nil {
		for range 1 + w.Rand.IntN(2) {
			fault, victim := faults[menu[w.Rand.IntN(len(menu))]], w.Rand.IntN(len(c.Machines))
			report(fault.name, victim)
			fault.inject(c, victim)
		}
		if sched.Sleep(ctx, s, w.Between(0, 2*pace)) != nil {
			return
		}
		// Half the time some damage is left for the next fault to build on.
		mendAll := w.Chance(0.5)
		report("mend", -1)
		if mendAll || w.Chance(0.5) {
			c.Network.Heal()
			c.Network.Weather = calm
		}
		for i, m := range c.Machines {
			if mendAll || w.Chance(0.5) {
				m.Disk.Free = sim.DiskSize
				c.Start(i)
			}
		}
	}
}
