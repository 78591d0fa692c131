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

// AwaitEarlierCommits returns once every commit stamped so far, in any group, has applied or never will.
func (s *Service) AwaitEarlierCommits(ctx context.Context) error {
	_, err := s.countInSnapshot(ctx, datedQuestion{})
	return err
}

// datedQuestion asks how many entities of a kind, in some slots, have a time up to End in a property.
type datedQuestion struct {
	Kind     string        `json:"Kind"`
	Property string        `json:"Property"`
	End      hlc.Timestamp `json:"End"`
	Snapshot hlc.Timestamp `json:"Snapshot"`
	Slots    cover.Slots   `json:"Slots"`
}

var datedCall = peer.Method[datedQuestion, int64]{Name: "replica.count-dated", Lane: peer.Calls}

// CountDated counts the entities of a kind, in every project, whose property has a time up to end. It reads them all.
func (s *Service) CountDated(ctx context.Context, kind, property string, end hlc.Timestamp) (int64, error) {
	return s.countInSnapshot(ctx, datedQuestion{Kind: kind, Property: property, End: end})
}

func (s *Service) countInSnapshot(ctx context.Context, q datedQuestion) (count int64, err error) {
	how, err := s.txn.GlobalReader.Snapshot(ctx)
	if err != nil {
		return 0, err
	}
	q.Snapshot = how.At
	err = s.covering(raftgroup.Everywhere, func(shares []cover.Share) (peer.NodeID, error) {
		count = 0
		for _, sh := range shares {
			q.Slots = sh.Slots
			n, err := datedCall.Call(ctx, s.Endpoint, sh.Node, q)
			if err != nil {
				return sh.Node, err
			}
			count += n
		}
		return 0, nil
	})
	return count, err
}

func (s *Service) serveDated(ctx context.Context, _ peer.NodeID, q datedQuestion) (count int64, err error) {
	mine := picker(q.Slots, s.host.Layout())
	err = s.readSlots(ctx, txn.Consistency{At: q.Snapshot}, q.Slots, func(view *replica.View) error {
		if q.Kind == "" {
			return nil
		}
		return view.LatestOfKind(q.Kind, func(key entity.Key, stored *entity.Stored) error {
			if at, has := index.Timestamp(stored.Properties, q.Property); has && at <= int64(q.End) && mine(key.Root()) {
				count++
			}
			return ctx.Err()
		})
	})
	return count, err
}
