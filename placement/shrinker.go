package placement

import (
	"context"
	"slices"
	"time"

	"github.com/kindred-db/kindred/internal/base/sched"
	"github.com/kindred-db/kindred/internal/peer"
	"github.com/kindred-db/kindred/raftgroup"
)

// shrinker takes seats from the slots that have more than the factor. The first live
// member's does. It remembers nothing, so any other can go on after it, or beside it.
type shrinker struct {
	env
	member *Member
	host   *raftgroup.Host
}

// catchUp asks a node to catch up with some others, in slots that have not changed since a version of the catalog.
type catchUp struct {
	Version uint64        `json:"Version"`
	Slots   []int         `json:"Slots"`
	With    []peer.NodeID `json:"With"`
}

var catchUpCall = peer.Method[catchUp, struct{}]{Name: "seat.catchup", Lane: peer.Calls}

// catchUpTime bounds one attempt. What a seat has caught up on stays so for the next.
const catchUpTime = 5 * time.Second

func (s *shrinker) run(ctx context.Context) {
	const reportEvery = 10 * time.Second
	reportAt := s.sched.Now() + reportEvery
	for ctx.Err() == nil {
		c := s.member.Catalog()
		if !slices.ContainsFunc(c.Slots, c.oversized) {
			_ = s.member.Await(ctx, c.Version+1) // The loop's condition sees ctx end.
			reportAt = s.sched.Now() + reportEvery
			continue
		}
		if err := s.step(ctx, c); err != nil && s.sched.Now() >= reportAt {
			s.log.Warn("lowering the replication factor is stalled; still trying", "error", err)
			reportAt = s.sched.Now() + reportEvery
		}
		_ = sched.Sleep(ctx, s.sched, stewardInterval) // Likewise.
	}
}

func (s *shrinker) step(ctx context.Context, c *Catalog) error {
	live := s.endpoint.Live(c.NodeIDs())
	slots := c.shrinkable(func(id peer.NodeID) bool { return slices.Contains(live, id) })
	if len(slots) == 0 || live[0] != s.endpoint.ID() {
		return nil
	}
	catching, cancel := s.sched.WithTimeout(ctx, catchUpTime+8*s.endpoint.RoundTrip())
	defer cancel()
	if err := sched.Parallel(s.sched, len(live), func(i int) error {
		_, err := catchUpCall.Call(catching, s.endpoint, live[i], catchUp{c.Version, slots, live})
		return err
	}); err != nil {
		return err
	}
	_, err := s.member.updateSoon(ctx, func(next *Catalog) error { return next.shrink(c.Slots, slots) })
	return err
}

func (s *shrinker) serveCatchUp(ctx context.Context, _ peer.NodeID, req catchUp) (none struct{}, err error) {
	if err := s.member.Await(ctx, req.Version); err != nil {
		return none, err
	}
	layout := s.member.Catalog().Slots
	if slices.ContainsFunc(req.Slots, func(i int) bool { return layout[i].Epoch > req.Version }) {
		return none, raftgroup.ErrLayoutChanged
	}
	return none, s.host.CatchUp(ctx, layout, req.Slots, req.With)
}
