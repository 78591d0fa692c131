package trial

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/kindred-db/kindred/internal/base/sched"
	"github.com/kindred-db/kindred/internal/node/indexer"
	"github.com/kindred-db/kindred/internal/node/service"
	"github.com/kindred-db/kindred/internal/testkit/checker"
	"github.com/kindred-db/kindred/internal/testkit/history"
	"github.com/kindred-db/kindred/internal/testkit/sim"
	"github.com/kindred-db/kindred/internal/testkit/workload"
	"github.com/kindred-db/kindred/internal/testkit/workload/db"
	"github.com/kindred-db/kindred/placement"
	"github.com/kindred-db/kindred/raftgroup"
)

// Result is what a seed did.
type Result struct {
	Workload history.Workload
	Shape    Shape
	// Trace is the same for any two runs of one seed.
	Trace      uint64
	Operations int
	// Installs counts the state transfers that the last processes received.
	Installs int64
	// Copied counts the groups that they received for new seats.
	Copied int64
	// Reclaimed counts the records of empty groups that they dropped.
	Reclaimed int64
	// Expired counts the entities that they deleted for a TTL policy.
	Expired int64
	// LockWaits counts the waits for locks that ended at them, and LockRefusals those that ran out.
	LockWaits, LockRefusals int64
	// NextCommands counts the commands of the next release that were applied under faults.
	NextCommands int
	// Err is a broken promise, a crashed node, or a cluster that did not recover.
	Err error
}

func pick[T any](w *sim.World, choices ...T) T { return choices[w.Rand.IntN(len(choices))] }

// randomShape shrinks limits, so that state transfers, spills and eviction are everyday events.
func randomShape(w *sim.World) Shape {
	size := pick(w, [2]int{3, 3}, [2]int{3, 3}, [2]int{3, 3}, [2]int{3, 3}, [2]int{3, 3}, [2]int{5, 3}, [2]int{5, 3}, [2]int{5, 5}, [2]int{2, 1})
	classic, optimistic := placement.Settings{}, placement.Settings{Mode: placement.Firestore}
	settings := pick(w, classic, classic, optimistic, optimistic.InMode(placement.Firestore, new(placement.Pessimistic)))
	settings.CommitRate, settings.CommitBurst = pick(w, 0.0, 0, 0, 20), pick(w, 1, 10)
	return Shape{
		Nodes: size[0], Factor: size[1], Slots: pick(w, 1, 3, 10), AnyReplica: w.Chance(0.2), ScatterRoots: w.Chance(0.5),
		Settings: settings,
		Indexes:  indexer.Options{StepRows: pick(w, 0, 0, 1, 8)}, // Zero leaves the seed without composite indexes.
		Limits: raftgroup.Limits{
			Linger:        pick(w, 0, 50*time.Millisecond, time.Second),
			JournalBytes:  pick[uint64](w, 0, 2<<10, 1<<20),
			TailBytes:     pick(w, 0, 500, 1<<20),
			KeptBytes:     pick[uint64](w, 0, 0, 2<<10, 1<<20),
			MessageBytes:  pick(w, 1, 200, 1<<20),
			WindowBytes:   pick(w, 2<<10, 100<<10, 32<<20),
			CallGroups:    pick(w, 1, 3, 1024),
			CallBytes:     pick(w, 200, 2<<20),
			CatchUpGroups: pick(w, 4, 512),
			SpareNodes:    pick(w, 0, 2, 1000, 1000),
			FeedBytes:     pick(w, 0, 4<<10, 1<<20, 1<<20),
			OwnCutNodes:   pick(w, 1, 5),
		},
	}
}

// Run runs one seed: a workload under faults, then the checks of its history and of the healed cluster.
func Run(seed uint64, log *slog.Logger) Result { return RunUpgrade(seed, NoUpgrade, log) }

// RunUpgrade is Run while an operator upgrades the cluster.
func RunUpgrade(seed uint64, upgrade Upgrade, log *slog.Logger) Result {
	return run(seed, upgrade, "", log)
}

// run lets the seed choose the workload, unless it is given one.
func run(seed uint64, upgrade Upgrade, only history.Workload, log *slog.Logger) Result {
	w := sim.NewWorld(seed)
	shape := randomShape(w)
	shape.Log, shape.Churn, shape.Upgrade = log, seed%3 == 0, upgrade
	shape.LoseSent = seed%5 == 0 && shape.Factor > 1
	shape.Reshape = seed%2 == 0 && seed%3 != 2
	if shape.Churn {
		shape.DeadAfter = pick(w, 500*time.Millisecond, 2*time.Second, time.Hour)
	}
	if w.Chance(0.2) {
		shape.SlotsPerNamespace = 1 + w.Rand.IntN(shape.Slots)
	}
	c := NewCluster(w, shape)
	if shape.Reshape && w.Chance(0.7) {
		for i, m := range c.Machines {
			m.Zone = zoneOf(i)
		}
	}
	names := workload.Names(shape.Settings.Mode == placement.Firestore)
	if shape.Settings.Mode == placement.Firestore {
		names = append(names, slices.Repeat(names[len(workload.Names(false)):], 2)...) // More of those that only this mode has.
	}
	name := cmp.Or(only, pick(w, names...))
	if name == history.Mirror {
		c.Shape.FeedLimits = service.FeedLimits{Listed: pick(w, 200, 2<<10, 1<<20), Fetched: pick(w, 500, 4<<10, 1<<20), Line: pick(w, 1, 500, 1<<20)}
	}
	res := Result{Workload: name, Shape: c.Shape}
	c.Network.Weather.Delay = pick(w, 200*time.Microsecond, time.Millisecond, 5*time.Millisecond)
	// The workloads' entities are tiny, so the rates are too.
	c.Network.Bandwidth = pick(w, 0, 200<<10, 2<<20)
	for _, m := range c.Machines {
		m.Disk.SyncTime = pick(w, 200*time.Microsecond, 2*time.Millisecond, 10*time.Millisecond)
		m.Disk.SyncRate, m.Disk.CommitRate = pick(w, 0, 2<<20), pick(w, 0, 2<<20)
	}

	var h *history.History
	res.Err = w.Run(20*time.Minute, func(p *sim.Process) (err error) {
		if err := c.Heal(); err != nil {
			return err
		}
		if h, err = c.runWorkload(p, res.Workload); err != nil {
			return err
		}
		err = c.Settle()
		for _, m := range c.Machines {
			if m.Node != nil && m.Node.Sweeps != nil {
				res.Expired += m.Node.Sweeps.TTL.Deleted.Load()
			}
			if m.Node != nil && m.Node.Host != nil {
				res.Installs += m.Node.Host.Counters.Installs.Load()
				res.Copied += m.Node.Host.Counters.Copied.Load()
				res.Reclaimed += m.Node.Host.Counters.Reclaimed.Load()
				res.LockWaits += m.Node.Host.Counters.Claims.Waits.Load()
				res.LockRefusals += m.Node.Host.Counters.Claims.Refusals.Load()
			}
		}
		return err
	})
	res.Trace, res.NextCommands = w.Trace(), c.nextCommands
	if h != nil {
		res.Operations = len(h.Ops)
		// Faults may leave few successes in so short a run. Progress is judged after healing.
		if verdict := checker.Check(h, checker.Limits{MinSuccesses: 1}); verdict.Status == checker.Violated || (res.Err == nil && verdict.Status != checker.Valid) {
			res.Err = fmt.Errorf("%s", verdict)
		}
	}
	return res
}

// stayCalm lets some operations succeed before the faults, which may leave no room for any. One slow sync could fill that time.
func (c *Cluster) stayCalm(d time.Duration) {
	for _, m := range c.Machines {
		m.Disk.Steady = true
	}
	c.World.Sleep(d)
	for _, m := range c.Machines {
		m.Disk.Steady = false
	}
}

func (c *Cluster) runWorkload(p *sim.Process, name history.Workload) (*history.History, error) {
	const calmTime, faultTime = 700 * time.Millisecond, 5 * time.Second
	ttl := name == history.Rebirth
	if ttl {
		if err := c.Eventually(30*time.Second, c.setTTL); err != nil {
			return nil, err
		}
	}
	nemesis := sched.NewTasks(p)
	var hot *hotGroup
	report := func(fault string, victim int) { c.Shape.Log.Info(fault, "victim", victim, "at", c.World.Now()) }
	return workload.Run(context.Background(), p, workload.Config{
		Workload: name, DB: db.Direct(c.Client), Feeds: c.Feed, Nodes: len(c.Machines), Clients: 6, Firestore: c.Shape.Settings.Mode == placement.Firestore,
		TTL: ttl, Duration: calmTime + faultTime, Pause: pick(c.World, 15*time.Millisecond, 40*time.Millisecond),
		Started: func(time.Duration) {
			// With one row or entry to a message, no catch-up could outrun the writer.
			if c.Shape.Limits.MessageBytes > 1 && c.World.Chance(0.75) {
				hot = c.startHotGroup(p)
			}
			if c.Shape.Indexes.StepRows != 0 {
				nemesis.Go(func(ctx context.Context) { c.churnIndexes(ctx, p) })
			}
			nemesis.Go(func(ctx context.Context) {
				c.stayCalm(calmTime)
				if c.Shape.Churn {
					nemesis.Go(func(ctx context.Context) { c.churnMembers(ctx, p, report) })
				}
				if c.Shape.Reshape {
					nemesis.Go(func(ctx context.Context) { c.reshape(ctx, p, report) })
				}
				if c.Shape.Upgrade != NoUpgrade {
					nemesis.Go(func(ctx context.Context) { c.mixReleases(ctx, p, report) })
					nemesis.Go(func(ctx context.Context) { c.useNextLevel(ctx, p) })
				}
				if c.Shape.Upgrade == Finished {
					nemesis.Go(func(ctx context.Context) { c.keepFinishing(ctx, p) })
				}
				provoke := provocations[name]
				if provoke == nil && c.Shape.LoseSent {
					provoke = (*Cluster).loseSentEntries
				}
				if provoke != nil {
					nemesis.Go(func(ctx context.Context) { provoke(c, ctx, p) })
					if name != history.Rebirth && c.World.Chance(0.6) {
						return // Other faults may leave it no room.
					}
				}
				c.torment(ctx, p, report)
			})
		},
		Heal: func() error {
			nemesis.Stop()
			if ttl {
				for _, m := range c.Machines {
					m.setSkew(0)
				}
			}
			if err := c.endFaults(hot); err != nil {
				return err
			}
			if c.Shape.Upgrade != NoUpgrade {
				if err := c.concludeUpgrade(); err != nil {
					return err
				}
			}
			if hot != nil {
				if err := hot.converge(); err != nil {
					return err
				}
			}
			return c.Eventually(30*time.Second, c.unlocked)
		},
	})
}

func (c *Cluster) endFaults(hot *hotGroup) error {
	for _, m := range c.Machines {
		m.Disk.OnSync = nil
	}
	c.World.Sleep(100 * time.Millisecond) // A crash may have been scheduled already.
	if err := c.Heal(); err != nil || (!c.Shape.Churn && !c.Shape.Reshape) {
		return err
	}
	c.replaceLeavers()
	// The last reads need every machine's node to be a member.
	if err := c.awaitMoves(hot); err != nil {
		return fmt.Errorf("the moves did not end: %w", err)
	}
	return c.Heal()
}

// awaitMoves demands that moves end while the hot group, if any, is written. But a slot that grows is copied up to four
// times in a row. With a row to a message, each copy of that group's history would take several times as long as the last.
func (c *Cluster) awaitMoves(hot *hotGroup) error {
	const patience = 2 * time.Minute
	if hot != nil && c.Catalog().Resizing() > 0 {
		hot.resting = c.Eventually(patience/8, c.Placed) != nil
		defer func() { hot.resting = false }()
	}
	return c.Eventually(patience, c.Placed)
}

func (c *Cluster) unlocked() error {
	for i, m := range c.Machines {
		if m.Node != nil && m.Node.Replica.LockCount() > 0 {
			return fmt.Errorf("node %d still has a lock", i)
		}
	}
	return nil
}
