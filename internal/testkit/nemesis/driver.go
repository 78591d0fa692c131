package nemesis

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"sync"
	"time"

	"github.com/kindred-db/kindred/internal/base/sched"
	"github.com/kindred-db/kindred/internal/testkit/history"
)

// Node is one node of a cluster under attack.
type Node interface {
	Start(ctx context.Context) error
	Kill(ctx context.Context) error
	Freeze(ctx context.Context) error
	Thaw(ctx context.Context) error
	// Surround is called only while the node runs and is not frozen, and after every Start.
	Surround(ctx context.Context, s Surroundings) error
	// Crash describes the node's end if it is not running. It is called only if it should be.
	Crash(ctx context.Context) (description string, err error)
}

// Driver brings a cluster from one state to another. It is not safe for concurrent use.
type Driver struct {
	nodes []Node
	state State
	// Faults lists what Run has done, and Crashes the nodes that ended by themselves.
	Faults  []history.Fault
	Crashes []string
}

// NewDriver takes charge of healthy nodes.
func NewDriver(nodes []Node) *Driver { return &Driver{nodes: nodes, state: Healthy(len(nodes))} }

// Run inflicts the plan's faults until ctx ends, and then heals the cluster. It notes
// their times as counted from origin.
func (d *Driver) Run(ctx context.Context, s sched.Scheduler, plan *Plan, origin time.Duration) error {
	for len(plan.choices)+len(plan.reshapings) > 0 {
		o := plan.next()
		if sched.Sleep(ctx, s, time.Duration(o.quietTicks)*tick) != nil {
			break
		}
		fault := history.Fault{Name: o.name, Detail: o.detail, Start: s.Now() - origin}
		err := d.inflict(ctx, o, func() error { return d.play(ctx, s, o.states) })
		fault.End = s.Now() - origin
		d.Faults = append(d.Faults, fault)
		if err != nil {
			return fmt.Errorf("%s: %w", o.name, err)
		}
	}
	return nil
}

func (d *Driver) play(ctx context.Context, s sched.Scheduler, states []State) error {
	for t, state := range states {
		if t == 0 || !reflect.DeepEqual(state, states[t-1]) {
			if err := d.apply(ctx, state); err != nil {
				return err
			}
		}
		if sched.Sleep(ctx, s, tick) != nil {
			break
		}
	}
	return nil
}

// Heal ends every fault, even if ctx has ended, and restarts any node that crashed.
func (d *Driver) Heal(ctx context.Context) error { return d.apply(ctx, Healthy(len(d.nodes))) }

// apply changes all nodes at once. It is never interrupted, so the state is always known.
func (d *Driver) apply(ctx context.Context, want State) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Minute)
	defer cancel()
	crashes, errs := make([]string, len(d.nodes)), make([]error, len(d.nodes))
	var changing sync.WaitGroup
	for i, node := range d.nodes {
		changing.Go(func() {
			if !d.state[i].Killed {
				crashes[i], errs[i] = node.Crash(ctx)
				d.state[i].Killed = crashes[i] != ""
			}
			errs[i] = errors.Join(errs[i], change(ctx, node, &d.state[i], want[i]))
		})
	}
	changing.Wait()
	for _, crash := range crashes {
		if crash != "" {
			d.Crashes = append(d.Crashes, crash)
		}
	}
	return errors.Join(errs...)
}

// change leaves a node that stays frozen in its old surroundings.
func change(ctx context.Context, node Node, have *Condition, want Condition) error {
	if want.Killed {
		if have.Killed {
			return nil
		}
		have.Killed = true
		return node.Kill(ctx)
	}
	switch {
	case have.Killed:
		if err := node.Start(ctx); err != nil {
			return err
		}
		*have = Condition{} // With no links, it equals no wanted surroundings.
	case have.Frozen && want.Frozen:
		return nil
	case have.Frozen:
		if err := node.Thaw(ctx); err != nil {
			return err
		}
		have.Frozen = false
	}
	if !have.equal(want.Surroundings) {
		have.Surroundings = want.Surroundings
		if err := node.Surround(ctx, want.Surroundings); err != nil {
			return err
		}
	}
	have.Frozen = want.Frozen
	if want.Frozen {
		return node.Freeze(ctx)
	}
	return nil
}
