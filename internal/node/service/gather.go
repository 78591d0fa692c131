package service

import (
	"context"
	"errors"
	"slices"

	pb "cloud.google.com/go/datastore/apiv1/datastorepb"

	"github.com/kindred-db/kindred/internal/base/sched"
	"github.com/kindred-db/kindred/internal/base/wire"
	"github.com/kindred-db/kindred/internal/model/entity"
	"github.com/kindred-db/kindred/internal/peer"
	"github.com/kindred-db/kindred/raftgroup"
	"github.com/kindred-db/kindred/replica"
	"github.com/kindred-db/kindred/txn"
)

// lookup is some keys to read from the replicas that hold them.
type lookup struct {
	keys []entity.Key
	// vacancy asks only whether each key's ID is free, which a reserved one is not.
	vacancy bool
	// versionsOnly leaves out the entities' properties, so that every key is answered.
	versionsOnly bool
	// how is set when the lookup travels.
	how txn.Consistency
}

type answerState uint8

const (
	// unread means that the reply was already full.
	unread answerState = iota
	missing
	found
	// withheld means that the entity exists, and that its properties are not in the reply.
	withheld
)

// answer is what was read for one key. For a missing one, Version is that of the state read.
type answer struct {
	state answerState
	entity.Stored
}

type answers []answer

var lookupCall = peer.Method[lookup, answers]{Name: "replica.lookup", Lane: peer.Calls}

// AppendWire implements peer.Binary.
func (q *lookup) AppendWire(b []byte) []byte {
	b = appendConsistency(b, q.how)
	b = wire.AppendBool(b, q.vacancy)
	b = wire.AppendBool(b, q.versionsOnly)
	for _, key := range q.keys {
		b = wire.AppendBytes(b, key)
	}
	return b
}

// ReadWire implements peer.Binary.
func (q *lookup) ReadWire(r *wire.Reader) {
	q.how = readConsistency(r)
	q.vacancy = r.Bool()
	q.versionsOnly = r.Bool()
	for r.More() {
		q.keys = append(q.keys, entity.Key(r.Bytes()))
	}
}

// AppendWire implements peer.Binary.
func (all *answers) AppendWire(b []byte) []byte {
	for _, a := range *all {
		b = wire.AppendUint(b, a.state)
		b = wire.AppendUint(b, a.Version)
		b = wire.AppendUint(b, a.Created)
		b = wire.AppendBytes(b, a.Properties)
	}
	return b
}

// ReadWire implements peer.Binary.
func (all *answers) ReadWire(r *wire.Reader) {
	for r.More() {
		var a answer
		a.state = answerState(r.Uint())
		a.Version = r.Int()
		a.Created = r.Int()
		a.Properties = r.Bytes()
		*all = append(*all, a)
	}
}

// gather reads keys from this node's replica where it can, and from others where it must.
func (s *Service) gather(ctx context.Context, how txn.Consistency, q lookup) (answers, error) {
	q.how = how
	if !slices.ContainsFunc(q.keys, func(key entity.Key) bool { return !s.txn.Reader.Holds(key.Root()) }) {
		if all, err := s.readHere(ctx, q); !errors.Is(err, replica.ErrNoHistory) && !errors.Is(err, raftgroup.ErrNotHeld) {
			return all, err
		}
	}
	// Keys whose slots are on the same nodes travel together. One node may lack
	// one group's past and another another's, so for the past each group goes alone.
	type share struct {
		lookup
		indexes []int
	}
	var shares []*share
	byPlace := map[string]*share{}
	for i, key := range q.keys {
		place := string(key.Root())
		if how.At == 0 {
			place = placeOf(s.txn.Reader.Holders(key.Root()))
		}
		if byPlace[place] == nil {
			byPlace[place] = &share{lookup: lookup{vacancy: q.vacancy, versionsOnly: q.versionsOnly, how: how}}
			shares = append(shares, byPlace[place])
		}
		sh := byPlace[place]
		sh.keys, sh.indexes = append(sh.keys, key), append(sh.indexes, i)
	}
	return s.gatherShares(len(q.keys), len(shares), func(n int) ([]int, answers, error) {
		sh := shares[n]
		got, err := txn.AskHolders(s.txn.Reader, sh.keys[0].Root(), func(node peer.NodeID) (answers, error) {
			if node == s.Endpoint.ID() {
				return s.readHere(ctx, sh.lookup)
			}
			return lookupCall.Call(ctx, s.Endpoint, node, sh.lookup)
		})
		return sh.indexes, got, err
	})
}

func placeOf(holders []peer.NodeID) string {
	slices.Sort(holders)
	var place []byte
	for _, node := range holders {
		place = wire.AppendUint(place, node)
	}
	return string(place)
}

// gatherShares reads the shares a few at a time, and stops once it has more than fits a reply.
func (s *Service) gatherShares(keys, shares int, read func(n int) ([]int, answers, error)) (answers, error) {
	const atOnce = 32
	all := make(answers, keys)
	for first := 0; first < shares && all.size() <= maxReply; first += atOnce {
		if err := sched.Parallel(s.Sched, min(atOnce, shares-first), func(n int) error {
			indexes, got, err := read(first + n)
			for i := range got {
				all[indexes[i]] = got[i]
			}
			return err
		}); err != nil {
			return nil, err
		}
	}
	return all, nil
}

func (all *answers) size() (bytes int) {
	for i := range *all {
		bytes += len((*all)[i].Properties)
	}
	return bytes
}

func (s *Service) serveLookup(ctx context.Context, _ peer.NodeID, q lookup) (answers, error) {
	return s.readHere(ctx, q)
}

func (s *Service) readHere(ctx context.Context, q lookup) (answers, error) {
	all := make(answers, len(q.keys))
	err := s.txn.Reader.Read(ctx, q.how, rootsOf(q.keys), func(view *replica.View) (err error) {
		clear(all)
		var group replica.Group
		var root entity.Key
		for i, size := 0, 0; i < len(q.keys) && size <= maxReply; i++ {
			key := q.keys[i]
			if q.how.Eventual && key.Kind() != groupKind {
				// Any whole entity will do, so the group's record is not needed.
				all[i], err = answerOf(view.Latest(key))
			} else {
				if key.Root() != root {
					root = key.Root()
					if group, err = view.Group(root); err != nil {
						return err
					}
				}
				all[i], err = readKey(&group, key, q.vacancy)
				if all[i].state == missing {
					all[i].Version = max(group.Version(), 1)
				}
			}
			if err != nil {
				return err
			}
			if q.versionsOnly && all[i].state == found {
				all[i].state, all[i].Properties = withheld, nil
			}
			size += len(all[i].Properties)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return all, nil
}

func answerOf(stored *entity.Stored, err error) (answer, error) {
	if stored == nil {
		return answer{state: missing}, err
	}
	return answer{found, *stored}, err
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
	if version == 0 || key != entity.Key(entity.AppendElement([]byte(key.Root()), groupKind, 1, "")) {
		return answer{state: missing}, nil
	}
	properties, err := entity.EncodeProperties(map[string]*pb.Value{"__version__": {ValueType: &pb.Value_IntegerValue{IntegerValue: version}}})
	return answer{found, entity.Stored{Version: version, Created: version, Properties: properties}}, err
}
