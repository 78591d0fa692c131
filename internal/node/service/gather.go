package service

import (
	"context"
	"errors"
	"slices"

	"github.com/kindred-db/kindred/internal/base/hlc"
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
	// bare counts the first keys, whose properties are left out. Those are answered however full the reply is.
	bare int
	// since, if set, has a version for each key. An absent key's answer then says whether it was deleted after that.
	since []int64
	// watermarks, if set, have each answer say whether its group has changed since its replica announced one.
	watermarks []peer.Watermark
	// claim, if set, locks the keys. Its own are not used.
	claim *txn.Claim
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
	// deleted says that an absent key may have existed after the lookup's since.
	deleted bool
	// overtaken says that a group's version may stay the same through a commit that is under way.
	overtaken bool
	// still says that the group has not changed since one of the lookup's watermarks.
	still bool
	// sole says that the key was claimed, and is shared with no other reader.
	sole bool
	// groupAt is for a read of the latest state of one group. Unless zero, it is a time at which the group is, and will stay, just as it was read.
	groupAt hlc.Timestamp
	// held is set with groupAt, if this node read the key.
	held *raftgroup.Holdings
}

func (a *answer) exists() bool { return a.state == found || a.state == withheld }

type answers []answer

// lookupReply has the floor as it was after the read. A group that was reclaimed
// passes for unchanged, so the asker must hear of that floor before it believes the answers.
type lookupReply struct {
	floor   hlc.Timestamp
	answers answers
}

var lookupCall = peer.Method[lookup, lookupReply]{Name: "replica.lookup", Lane: peer.Calls}

// AppendWire implements peer.Binary.
func (q *lookup) AppendWire(b []byte) []byte {
	b = appendConsistency(b, q.how)
	b = wire.AppendBool(b, q.vacancy)
	b = wire.AppendUint(b, q.bare)
	b = wire.AppendUint(b, len(q.since))
	for _, version := range q.since {
		b = wire.AppendUint(b, version)
	}
	b = wire.AppendUint(b, len(q.watermarks))
	for _, mark := range q.watermarks {
		b = mark.Append(b)
	}
	b = wire.AppendBool(b, q.claim != nil)
	if q.claim != nil {
		b = q.claim.Owner.AppendWire(b)
		b = wire.AppendUint(b, q.claim.Try)
	}
	for _, key := range q.keys {
		b = wire.AppendBytes(b, key)
	}
	return b
}

// ReadWire implements peer.Binary.
func (q *lookup) ReadWire(r *wire.Reader) {
	q.how = readConsistency(r)
	q.vacancy = r.Bool()
	q.bare = int(r.Int())
	for range r.Count() {
		q.since = append(q.since, r.Int())
	}
	for range r.Count() {
		q.watermarks = append(q.watermarks, peer.ReadWatermark(r))
	}
	if r.Bool() {
		q.claim = &txn.Claim{}
		q.claim.Owner.ReadWire(r)
		q.claim.Try = r.Uint()
	}
	for r.More() {
		q.keys = append(q.keys, entity.Key(r.Bytes()))
	}
}

// AppendWire implements peer.Binary.
func (reply *lookupReply) AppendWire(b []byte) []byte {
	b = wire.AppendUint(b, reply.floor)
	for _, a := range reply.answers {
		b = wire.AppendUint(b, a.state)
		b = wire.AppendUint(b, a.Version)
		b = wire.AppendUint(b, a.Created)
		b = wire.AppendBytes(b, a.Properties)
		b = wire.AppendBool(b, a.deleted)
		b = wire.AppendBool(b, a.overtaken)
		b = wire.AppendBool(b, a.still)
		b = wire.AppendBool(b, a.sole)
		b = wire.AppendUint(b, a.groupAt)
	}
	return b
}

// ReadWire implements peer.Binary.
func (reply *lookupReply) ReadWire(r *wire.Reader) {
	reply.floor = hlc.Timestamp(r.Int())
	for r.More() {
		var a answer
		a.state = answerState(r.Uint())
		a.Version = r.Int()
		a.Created = r.Int()
		a.Properties = r.Bytes()
		a.deleted = r.Bool()
		a.overtaken = r.Bool()
		a.still = r.Bool()
		a.sole = r.Bool()
		a.groupAt = hlc.Timestamp(r.Int())
		reply.answers = append(reply.answers, a)
	}
}

// gather reads keys from this node's replica where it can, and from others where it must.
func (s *Service) gather(ctx context.Context, how txn.Consistency, q lookup) (answers, error) {
	q.how = how
	if s.holdsAll(q.keys) {
		if all, err := s.readHere(ctx, q); !errors.Is(err, replica.ErrNoHistory) && !errors.Is(err, raftgroup.ErrNotHeld) {
			return all, err
		}
	}
	var all answers
	err := s.txn.Reader.FollowSeats(ctx, func() (err error) {
		all, err = s.gatherFromHolders(ctx, q)
		return err
	})
	return all, err
}

func (s *Service) holdsAll(keys []entity.Key) bool {
	return !slices.ContainsFunc(keys, func(key entity.Key) bool { return !s.txn.Reader.Holds(key.Root()) })
}

func (s *Service) gatherFromHolders(ctx context.Context, q lookup) (answers, error) {
	if len(q.keys) == 1 {
		return s.askHolders(ctx, q)
	}
	how := q.how
	// Keys whose slots are on the same nodes travel together. One node may lack
	// one group's past and another another's, so for the past each group goes alone.
	type share struct {
		lookup
		indexes []int
	}
	var shares []*share
	needed := 0
	byPlace := map[string]*share{}
	for i, key := range q.keys {
		place := string(key.Root())
		if how.At == 0 || how.Latest {
			place = placeOf(s.txn.Reader.Holders(key.Root()))
		}
		if byPlace[place] == nil {
			byPlace[place] = &share{lookup: lookup{vacancy: q.vacancy, watermarks: q.watermarks, claim: q.claim, how: how}}
			shares = append(shares, byPlace[place])
		}
		sh := byPlace[place]
		sh.keys, sh.indexes = append(sh.keys, key), append(sh.indexes, i)
		if i < q.bare {
			sh.bare, needed = sh.bare+1, len(shares)
		}
		if q.since != nil {
			sh.since = append(sh.since, q.since[i])
		}
	}
	return s.gatherShares(len(q.keys), len(shares), needed, func(n int) ([]int, answers, error) {
		got, err := s.askHolders(ctx, shares[n].lookup)
		return shares[n].indexes, got, err
	})
}

// askHolders reads keys that the same nodes hold.
func (s *Service) askHolders(ctx context.Context, q lookup) (answers, error) {
	preferred := s.partnerFor
	if q.claim != nil {
		preferred = nil // The leader grants claims, so any other holder would pass them on.
	}
	return txn.AskHolders(s.txn.Reader, q.keys[0].Root(), preferred, func(node peer.NodeID) (answers, error) {
		if node == s.Endpoint.ID() {
			return s.readHere(ctx, q)
		}
		reply, err := lookupCall.Call(ctx, s.Endpoint, node, q)
		s.host.RaiseFloor(reply.floor)
		return reply.answers, err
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

// gatherShares reads the shares a few at a time. Past those that are needed, it stops once it has more than fits a reply.
func (s *Service) gatherShares(keys, shares, needed int, read func(n int) ([]int, answers, error)) (answers, error) {
	const atOnce = 32
	all := make(answers, keys)
	for first := 0; first < shares && (first < needed || all.size() <= maxReply); first += atOnce {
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
