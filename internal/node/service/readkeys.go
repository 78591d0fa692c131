package service

import (
	"context"
	"errors"

	pb "cloud.google.com/go/datastore/apiv1/datastorepb"

	"github.com/kindred-db/kindred/internal/base/hlc"
	"github.com/kindred-db/kindred/internal/model/entity"
	"github.com/kindred-db/kindred/internal/peer"
	"github.com/kindred-db/kindred/raftgroup"
	"github.com/kindred-db/kindred/replica"
	"github.com/kindred-db/kindred/txn"
)

func (s *Service) serveLookup(ctx context.Context, _ peer.NodeID, q lookup) (lookupReply, error) {
	all, err := s.readHere(ctx, q)
	return lookupReply{s.host.Floor(), all}, err
}

// readHere answers a lookup from this node's replica.
func (s *Service) readHere(ctx context.Context, q lookup) (answers, error) {
	all, roots := make(answers, len(q.keys)), rootsOf(q.keys)
	if q.claim != nil {
		q.how.Claim = &txn.Claim{Owner: q.claim.Owner, Try: q.claim.Try, Keys: storedKeys(q.keys)}
	}
	err := s.txn.Reader.Read(ctx, q.how, roots, func(view *replica.View) (err error) {
		clear(all)
		groups := groupCursor{view: view}
		for i, size := 0, 0; i < len(q.keys) && size <= maxReply; i++ {
			if all[i], err = q.answer(&groups, i); err != nil {
				return err
			}
			if i < q.bare && all[i].state == found {
				all[i].state, all[i].Properties = withheld, nil
			}
			all[i].still = len(q.watermarks) > 0 && s.host.UnchangedSince(q.watermarks, raftgroup.ID(q.keys[i].Root()))
			all[i].sole = q.how.Claim != nil && !q.how.Claim.Shared(q.keys[i])
			size += len(all[i].Properties)
		}
		if q.how.Latest && len(roots) == 1 {
			all[0].held = view.Held
			all[0].groupAt, err = groups.group.SettledAt(q.how.At)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return all, nil
}

// storedKeys leaves out those that no mutation can name.
func storedKeys(keys []entity.Key) []entity.Key {
	stored := make([]entity.Key, 0, len(keys))
	for _, key := range keys {
		if key.Kind() != groupKind {
			stored = append(stored, key)
		}
	}
	return stored
}

// groupCursor reads a group's record once for a run of its keys.
type groupCursor struct {
	view  *replica.View
	group replica.Group
}

func (c *groupCursor) of(key entity.Key) (_ *replica.Group, err error) {
	if key.Root() != c.group.Root {
		c.group, err = c.view.Group(key.Root())
	}
	return &c.group, err
}

func (q *lookup) answer(groups *groupCursor, i int) (a answer, err error) {
	key := q.keys[i]
	if q.how.Eventual && key.Kind() != groupKind {
		// Any whole entity will do, so the group's record is needed only for an absent key's version.
		if a, err = answerOf(groups.view.Latest(key)); err != nil || a.state == found || i >= q.bare {
			return a, err
		}
	}
	group, err := groups.of(key)
	if errors.Is(err, replica.ErrInstalling) && q.how.Eventual && i < q.bare {
		return answer{state: missing}, nil // The strong read that follows will differ, or find that it has never existed.
	}
	if err == nil {
		a, err = readKey(group, key, q.vacancy)
	}
	if err == nil && key.Kind() == groupKind {
		a.overtaken, err = group.Overtaken(q.how.Committer.ID)
	}
	if err == nil && a.state == missing {
		a.Version = max(group.Version(), 1)
		if i < len(q.since) {
			a.deleted, err = group.MayHaveDeleted(key, hlc.Timestamp(q.since[i]))
		}
	}
	return a, err
}

func answerOf(stored *entity.Stored, err error) (answer, error) {
	if stored == nil {
		return answer{state: missing}, err
	}
	return answer{state: found, Stored: *stored}, err
}

// groupKind is the kind of the entity that every group seems to have, whose version grows with each write.
const groupKind = "__entity_group__"

func readKey(group *replica.Group, key entity.Key, vacancy bool) (answer, error) {
	if vacancy {
		taken, err := group.IDTaken(key)
		if taken {
			return answer{state: found}, err
		}
		return answer{state: missing}, err
	}
	if key.Kind() != groupKind {
		return answerOf(group.Get(key))
	}
	version := group.Version()
	if version == 0 || key != versionKey(key.Root()) {
		return answer{state: missing}, nil
	}
	properties, err := entity.EncodeProperties(map[string]*pb.Value{"__version__": {ValueType: &pb.Value_IntegerValue{IntegerValue: version}}})
	return answer{state: found, Stored: entity.Stored{Version: version, Created: version, Properties: properties}}, err
}
