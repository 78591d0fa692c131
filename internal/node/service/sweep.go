package service

import (
	"context"

	"github.com/kindred-db/kindred/internal/base/hlc"
	"github.com/kindred-db/kindred/internal/model/entity"
	"github.com/kindred-db/kindred/internal/model/index"
	"github.com/kindred-db/kindred/internal/node/service/cover"
	"github.com/kindred-db/kindred/internal/peer"
	"github.com/kindred-db/kindred/raftgroup"
	"github.com/kindred-db/kindred/replica"
	"github.com/kindred-db/kindred/txn"
)

// Sweep is txn.Committer.Sweep, and is refused whenever a client's write would be.
func (s *Service) Sweep(ctx context.Context, versions []replica.Read, deadline hlc.Timestamp) ([]txn.Swept, error) {
	if err := s.opened(ctx); err != nil {
		return nil, err
	}
	if err := s.beginWrite(); err != nil {
		return nil, err
	}
	defer s.endWrite()
	return s.txn.Committer.Sweep(ctx, versions, deadline)
}

// slotsAt is one node's share of a snapshot.
type slotsAt struct {
	Snapshot hlc.Timestamp `json:"Snapshot"`
	Slots    cover.Slots   `json:"Slots"`
}

// askInSnapshot takes a snapshot, and returns the answers of nodes that cover each slot once.
func askInSnapshot[T any](ctx context.Context, s *Service, ask func(peer.NodeID, slotsAt) (T, error)) (all []T, err error) {
	how, err := s.txn.GlobalReader.Snapshot(ctx)
	if err != nil {
		return nil, err
	}
	err = s.covering(ctx, raftgroup.Everywhere, func(shares []cover.Share) (_ peer.NodeID, err error) {
		all = make([]T, len(shares))
		for i, sh := range shares {
			if all[i], err = ask(sh.Node, slotsAt{how.At, sh.Slots}); err != nil {
				return sh.Node, err
			}
		}
		return 0, nil
	})
	return all, err
}

var catchUpCall = peer.Method[slotsAt, struct{}]{Name: "replica.catch-up", Lane: peer.Calls}

// AwaitEarlierCommits returns once every commit stamped so far, in any group, has applied or never will.
func (s *Service) AwaitEarlierCommits(ctx context.Context) error {
	_, err := askInSnapshot(ctx, s, func(node peer.NodeID, share slotsAt) (struct{}, error) {
		return catchUpCall.Call(ctx, s.Endpoint, node, share)
	})
	return err
}

func (s *Service) serveCatchUp(ctx context.Context, _ peer.NodeID, share slotsAt) (struct{}, error) {
	return struct{}{}, s.readSlots(ctx, txn.Consistency{At: share.Snapshot}, share.Slots, func(*replica.View) error { return nil })
}

// datedQuestion asks how many entities of a kind have a time up to End in a property.
type datedQuestion struct {
	Kind     string        `json:"Kind"`
	Property string        `json:"Property"`
	End      hlc.Timestamp `json:"End"`
	slotsAt
}

var datedCall = peer.Method[datedQuestion, int64]{Name: "replica.count-dated", Lane: peer.Calls}

// CountDated counts the entities of a kind, in every project, whose property has a time up to end. It reads them all.
func (s *Service) CountDated(ctx context.Context, kind, property string, end hlc.Timestamp) (count int64, err error) {
	counts, err := askInSnapshot(ctx, s, func(node peer.NodeID, share slotsAt) (int64, error) {
		return datedCall.Call(ctx, s.Endpoint, node, datedQuestion{kind, property, end, share})
	})
	for _, n := range counts {
		count += n
	}
	return count, err
}

func (s *Service) serveDated(ctx context.Context, _ peer.NodeID, q datedQuestion) (count int64, err error) {
	mine := picker(q.Slots, s.host.Layout())
	err = s.readSlots(ctx, txn.Consistency{At: q.Snapshot}, q.Slots, func(view *replica.View) error {
		return view.LatestOfKind(q.Kind, func(key entity.Key, stored *entity.Stored) error {
			if at, has := index.Timestamp(stored.Properties, q.Property); has && at <= int64(q.End) && mine(key.Root()) {
				count++
			}
			return ctx.Err()
		})
	})
	return count, err
}
