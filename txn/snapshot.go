package txn

import (
	"context"
	"errors"
	"slices"

	"github.com/kindred-db/kindred/internal/base/hlc"
	"github.com/kindred-db/kindred/internal/model/entity"
	"github.com/kindred-db/kindred/internal/peer"
	"github.com/kindred-db/kindred/placement"
	"github.com/kindred-db/kindred/raftgroup"
)

// Snapshots picks the times at which all groups together agree with real time. Each is a cut.
type Snapshots struct {
	env
	host       *raftgroup.Host
	reader     *Reader
	attendance *attendance
	// leaderless is the host's count of that name, as of the last spareNoOps.
	leaderless int64
}

// Take picks a snapshot, and readies this node's replicas of some groups for a read at it.
func (s *Snapshots) Take(ctx context.Context, groups []entity.Key) (Consistency, error) {
	return s.take(ctx, func(ctx context.Context) (Consistency, error) { return s.cutFor(ctx, groups) })
}

// takeWithCensus picks a snapshot, and mostly readies every node for a read of all its groups.
func (s *Snapshots) takeWithCensus(ctx context.Context) (Consistency, error) {
	return s.take(ctx, func(ctx context.Context) (Consistency, error) {
		at, err := s.host.CutWithCensus(ctx)
		return Consistency{At: at}, err
	})
}

func (s *Snapshots) take(ctx context.Context, cut func(context.Context) (Consistency, error)) (how Consistency, err error) {
	cutHere := func(ctx context.Context) (Consistency, error) {
		how, err := cut(ctx)
		if silence, ok := errors.AsType[raftgroup.SilenceError](err); ok {
			s.attendance.shutOutSilent(ctx, silence.Nodes)
		}
		return how, err
	}
	if how, err = cutHere(ctx); !needsEveryNode(err) {
		return how, err
	}
	turn := 0
	err = s.attendance.persist(ctx, func(ctx context.Context, catalog *placement.Catalog, ready bool) (bool, error) {
		if ready {
			how, err = cutHere(ctx)
			return !needsEveryNode(err) && ctx.Err() == nil, err
		}
		// If only a link is broken, a third node can take the cut, and nobody need be shut out.
		others := slices.DeleteFunc(s.endpoint.Live(catalog.Active()), func(id peer.NodeID) bool { return id == s.endpoint.ID() })
		if len(others) == 0 {
			return false, nil
		}
		turn++
		at, err := cutCall.Call(ctx, s.endpoint, others[turn%len(others)], struct{}{})
		how = Consistency{At: at}
		return err == nil, nil
	})
	return how, err
}

func needsEveryNode(err error) bool {
	return errors.Is(err, raftgroup.ErrNodeMissing) || errors.Is(err, raftgroup.ErrLayoutChanged)
}

func (s *Snapshots) cutFor(ctx context.Context, groups []entity.Key) (Consistency, error) {
	held := s.host.Holdings()
	at, err := s.host.Cut(ctx, groupIDs(groups, s.reader.Holds)...)
	if len(groups) > 0 && (errors.Is(err, raftgroup.ErrNotHeld) || errors.Is(err, raftgroup.ErrUnreachable)) {
		return s.cutFor(ctx, nil) // The read itself will find another replica, or say that there is none.
	}
	if len(groups) == 0 {
		held = nil
	}
	return Consistency{At: at, confirmed: held}, err
}

var cutCall = peer.Method[struct{}, hlc.Timestamp]{Name: "txn.cut", Lane: peer.Calls}

func (s *Snapshots) serveCut(ctx context.Context, _ peer.NodeID, _ struct{}) (hlc.Timestamp, error) {
	return s.host.Cut(ctx)
}

// spareNoOps takes a snapshot if reads have lately had to do without a leader. That shuts out the nodes which
// are down, so that a read of their groups no longer costs an election and a record. One task calls it, again and again.
func (s *Snapshots) spareNoOps(ctx context.Context) {
	count := s.host.Counters.Leaderless.Load()
	if count == s.leaderless {
		return
	}
	s.leaderless = count
	if _, err := s.Take(ctx, nil); err != nil {
		s.log.Debug("could not go on without the nodes that are down", "error", err)
	}
}
