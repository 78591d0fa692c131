package txn

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"github.com/kindred-db/kindred/internal/base/sched"
	"github.com/kindred-db/kindred/internal/peer"
	"github.com/kindred-db/kindred/placement"
	"github.com/kindred-db/kindred/raftgroup"
)

// attendance runs work that needs every node, and shuts out those that do not answer.
type attendance struct {
	env
	member   *placement.Member
	shutOuts *placement.ShutOuts
	// stepping is set while a task takes a step of a shut-out, which the rest then only wait for.
	stepping atomic.Bool
}

// persist calls try, and again after each pause, until that is done or the cluster has been given long enough.
// ready says that every node is up or absent for good, as far as this one knows.
func (a *attendance) persist(ctx context.Context, try func(_ context.Context, _ *placement.Catalog, ready bool) (done bool, _ error)) error {
	// A node is given a moment to come back before the cluster goes to the trouble.
	const grace, pause, patience = 150 * time.Millisecond, 10 * time.Millisecond, 4 * time.Second
	ctx, cancel := a.sched.WithTimeout(ctx, patience+20*a.endpoint.RoundTrip())
	defer cancel()
	for began := a.sched.Now(); ; {
		catalog := a.member.Catalog()
		down := a.down(catalog)
		unclosed := slices.ContainsFunc(catalog.Absences, func(a placement.Absence) bool { return !a.Closed })
		done, err := try(ctx, catalog, len(down) == 0 && !unclosed)
		switch {
		case done:
			return err
		case len(down) > 0 && a.sched.Now()-began < grace:
		case len(down) > 0:
			err = a.step(func() error { return a.shutOuts.Begin(ctx, down) })
			if !catalog.Slots.HasMajorities(a.endpoint.Up) {
				err = raftgroup.ErrUnreachable
			}
		case unclosed:
			err = a.step(func() error { return a.shutOuts.Close(ctx, catalog) })
		}
		if errors.Is(err, raftgroup.ErrUnreachable) && a.sched.Now()-began >= raftgroup.RefuseAfter {
			return err
		}
		if catalog.Version == a.member.Catalog().Version && sched.Sleep(ctx, a.sched, pause) != nil || ctx.Err() != nil {
			return whyStalled(catalog.Slots, a.endpoint.Up)
		}
	}
}

// shutOutSilent begins to go on without nodes that seem to be up, unless they are needed for a majority.
func (a *attendance) shutOutSilent(ctx context.Context, silent []peer.NodeID) {
	catalog := a.member.Catalog()
	if len(silent) == 0 || !catalog.Slots.HasMajorities(func(id peer.NodeID) bool { return a.endpoint.Up(id) && !slices.Contains(silent, id) }) {
		return
	}
	if err := a.step(func() error { return a.shutOuts.Begin(ctx, silent) }); err != nil {
		a.log.Debug("could not go on without the nodes that do not answer", "error", err)
	}
}

func (a *attendance) down(catalog *placement.Catalog) []peer.NodeID {
	if nodes := catalog.NodeIDs(); len(a.endpoint.Live(nodes)) == len(nodes) {
		return nil
	}
	return slices.DeleteFunc(catalog.Active(), a.endpoint.Up)
}

func (a *attendance) step(take func() error) error {
	if !a.stepping.CompareAndSwap(false, true) {
		return nil
	}
	defer a.stepping.Store(false)
	return take()
}
