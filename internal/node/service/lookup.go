package service

import (
	"context"

	pb "cloud.google.com/go/datastore/apiv1/datastorepb"
	"google.golang.org/protobuf/proto"

	"github.com/kindred-db/kindred/internal/base/dberr"
	"github.com/kindred-db/kindred/internal/model/entity"
	"github.com/kindred-db/kindred/replica"
	"github.com/kindred-db/kindred/txn"
)

const maxLookupKeys = 1000

// Lookup implements the RPC.
func (s *Service) Lookup(ctx context.Context, req *pb.LookupRequest) (resp *pb.LookupResponse, err error) {
	partition, err := s.acceptRead(ctx, req.GetProjectId(), req.GetDatabaseId(), nil, req.GetReadOptions())
	if err != nil {
		return nil, err
	}
	if owner, other := s.otherOwner(partition.Project, req.GetReadOptions()); other {
		return forwardedLookup.read(ctx, s, owner, req)
	}
	if len(req.GetKeys()) > maxLookupKeys {
		return nil, dberr.Invalidf("cannot get more than %d keys in a single call", maxLookupKeys)
	}
	keys, err := checkKeys(req.GetKeys(), partition.ReadKey)
	if err != nil {
		return nil, err
	}
	mask, err := entity.ParseMask(req.GetPropertyMask())
	if err != nil {
		return nil, err
	}
	if req.GetReadOptions().GetNewTransaction() != nil && s.txn.Transactions.EchoesDeferred(keys) {
		ctx = WithoutLocks(ctx)
	}
	r, err := s.startReading(ctx, partition.Project, req.GetReadOptions())
	if err != nil {
		return nil, err
	}
	resp, err = s.lookUp(ctx, &r, distinct(keys), mask)
	handle, err := s.finishReading(r, err)
	if handle != nil {
		resp.Transaction = handle
	}
	return resp, err
}

// readKeys also fixes how the rest of the lookup is to read them.
func (s *Service) readKeys(ctx context.Context, r *reading, keys []entity.Key) (all answers, err error) {
	switch {
	case r.locking != nil:
		all, err = s.lookUpLocking(ctx, r.locking, keys)
		if err == nil && r.begun {
			all, err = s.cutIfUnread(ctx, r.locking, keys, all)
		}
		r.how.At = r.locking.Earlier.At
	case s.checked(r):
		all, r.how, _, err = s.readChecked(ctx, lookup{keys: keys})
	default:
		if err = s.reach(ctx, r, rootsOf(keys)); err == nil {
			all, err = s.gather(ctx, r.how, lookup{keys: keys})
		}
	}
	return all, err
}

func (s *Service) lookUp(ctx context.Context, r *reading, keys []entity.Key, mask *entity.Mask) (*pb.LookupResponse, error) {
	answers, err := s.readKeys(ctx, r, keys)
	if err != nil {
		return nil, err
	}
	if r.begun {
		if err := s.readRemainingVersions(ctx, r.how, keys, answers); err != nil {
			return nil, err
		}
	}
	if r.in != nil && r.rules.PerEntity {
		if err := s.noteLookup(r.in, keys, answers); err != nil {
			return nil, err
		}
	}
	if err := s.findStatistics(ctx, keys, answers); err != nil {
		return nil, err
	}
	resp, err := lookupResponse(keys, answers, mask)
	if err != nil {
		return nil, err
	}
	if r.begun {
		if err := r.in.Defer(readsIn(withheld, keys, answers), s.unchanged); err != nil {
			return nil, err
		}
	} else if r.in != nil {
		r.in.Fetched(readsIn(found, keys, answers))
	}
	resp.ReadTime = entity.Timestamp(int64(s.readTimeOf(r.how)))
	return resp, nil
}

// noteLookup adds what a lookup has read to a read set whose conflicts are per entity.
func (s *Service) noteLookup(t *txn.Transaction, keys []entity.Key, answers []answer) error {
	var reads []replica.Read
	for i, key := range keys {
		switch seen := answers[i]; {
		case seen.state == unread:
		case key.Kind() == groupKind:
			// It is not stored, so no lock can guard it. It is checked as a query is.
			if err := t.SawQuery(len(key), key.Root(), s.recheckKey(key, seen.storedVersion()), s.instantFor); err != nil {
				return err
			}
		default:
			reads = append(reads, replica.Read{Key: key, Version: seen.storedVersion()})
		}
	}
	return t.SawEntities(reads)
}

func (s *Service) recheckKey(key entity.Key, version int64) txn.Recheck {
	return func(ctx context.Context, how txn.Consistency) (bool, error) {
		now, err := s.gather(ctx, how, lookup{keys: []entity.Key{key}})
		return err == nil && now[0].storedVersion() == version, err
	}
}

// storedVersion is zero for a missing entity.
func (a *answer) storedVersion() int64 {
	if a.state == missing {
		return 0
	}
	return a.Version
}

// distinct drops repeats in place, keeping the order.
func distinct(keys []entity.Key) []entity.Key {
	if len(keys) < 2 {
		return keys
	}
	seen, kept := make(map[entity.Key]bool, len(keys)), keys[:0]
	for _, key := range keys {
		if !seen[key] {
			seen[key], kept = true, append(kept, key)
		}
	}
	return kept
}

func rootsOf(keys []entity.Key) []entity.Key {
	roots := make([]entity.Key, len(keys))
	for i, key := range keys {
		roots[i] = key.Root()
	}
	return distinct(roots)
}

// lookupResponse defers what does not fit a reply, but always answers one key. It marks such entities as withheld.
func lookupResponse(keys []entity.Key, answers []answer, mask *entity.Mask) (*pb.LookupResponse, error) {
	// Every key comes back in one list or another. This bounds what else a result adds.
	const framing = 64
	results, room := make([]*pb.EntityResult, len(keys)), maxReply
	for i, key := range keys {
		if answers[i].state == found {
			var err error
			if results[i], err = answers[i].Result(key, mask); err != nil {
				return nil, err
			}
		} else {
			results[i] = &pb.EntityResult{Entity: &pb.Entity{Key: key.Proto()}, Version: answers[i].Version}
		}
		if len(keys) > 1 {
			room -= proto.Size(results[i].GetEntity().GetKey()) + framing
		}
	}
	resp := &pb.LookupResponse{}
	for i, result := range results {
		switch a := answers[i]; {
		case a.state == missing:
			resp.Missing = append(resp.Missing, result)
		case a.state == found && (len(a.Properties) <= room || len(resp.GetFound()) == 0):
			resp.Found, room = append(resp.Found, result), room-len(a.Properties)
		case a.state == found:
			answers[i].state = withheld
			fallthrough
		default:
			resp.Deferred = append(resp.Deferred, result.GetEntity().GetKey())
		}
	}
	return resp, nil
}
