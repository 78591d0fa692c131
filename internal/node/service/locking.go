package service

import (
	"context"
	"slices"

	pb "cloud.google.com/go/datastore/apiv1/datastorepb"

	"github.com/kindred-db/kindred/internal/base/hlc"
	"github.com/kindred-db/kindred/internal/model/entity"
	"github.com/kindred-db/kindred/txn"
)

// These are the reads of a transaction that takes locks. Each checks all the earlier ones, and is
// ABORTED if one has changed, so what the transaction has read was always current at one instant.
//
// While it has read little, that is one checked read, which asks only its own groups' nodes. The cost of
// that grows with the square. So a larger one keeps to a cut, and takes another only if a new key has changed since.

const localGroups, localKeys, localQueries = 32, 256, 4

func isLocal(e txn.Earlier) bool {
	return !e.Cut && len(e.Entities) <= localKeys && len(e.Queries) <= localQueries && len(rootsOf(earlierKeys(e))) <= localGroups
}

func earlierKeys(e txn.Earlier) []entity.Key {
	var keys []entity.Key
	for _, read := range e.Entities {
		keys = append(keys, read.Key)
	}
	for _, root := range e.QueriedGroups {
		keys = append(keys, versionKey(root))
	}
	return keys
}

// lookUpLocking locks some keys, and reads them at the transaction's new time.
func (s *Service) lookUpLocking(ctx context.Context, r *txn.LockingRead, keys []entity.Key) (answers, error) {
	for {
		read := s.lookUpAtCut
		if isLocal(r.Earlier) {
			read = s.lookUpLocally
		}
		all, claim, err := read(ctx, r, keys)
		if err != nil || r.Show(claim) {
			return all, err
		}
	}
}

// lookUpLocally claims the earlier keys again too, which makes good any claim that a leader has forgotten.
func (s *Service) lookUpLocally(ctx context.Context, r *txn.LockingRead, keys []entity.Key) (answers, txn.Claim, error) {
	earlier := earlierKeys(r.Earlier)
	q := lookup{keys: append(earlier, keys...), bare: len(earlier)}
	claim := q.claimFor(r)
	all, how, cut, err := s.readChecked(ctx, q)
	if err != nil {
		return nil, claim, err
	}
	noteGranted(r, q.keys, all)
	for i, read := range r.Earlier.Entities {
		if all[i].storedVersion() != read.Version {
			return nil, claim, txn.ErrChanged(read.Key)
		}
	}
	if !all[len(r.Earlier.Entities):len(earlier)].unchangedSince(r.Earlier.At) {
		err = recheck(ctx, r.Earlier, how.At)
	}
	if err == nil {
		r.Advance(how.At, cut)
	}
	return all[len(earlier):], claim, err
}

func (s *Service) lookUpAtCut(ctx context.Context, r *txn.LockingRead, keys []entity.Key) (answers, txn.Claim, error) {
	q := lookup{keys: keys}
	all, claim, err := s.claimLatest(ctx, r, q)
	if err != nil || (r.Earlier.Cut && all.unchangedSince(r.Earlier.At)) {
		for i := range all {
			all[i].Version = min(all[i].Version, int64(r.Earlier.At)) // That of an absent key is its group's.
		}
		return all, claim, err
	}
	if err := s.advanceToCut(ctx, r); err != nil {
		return nil, claim, err
	}
	all, err = s.readAgainAt(ctx, txn.Consistency{At: r.Earlier.At}, q, all)
	return all, claim, err
}

// cutIfUnread is for a lookup whose keys past a full reply will be read at the transaction's time. The time
// of a checked read is good only for the keys that it has checked: it may be below another's acknowledged commit.
func (s *Service) cutIfUnread(ctx context.Context, r *txn.LockingRead, keys []entity.Key, all answers) (answers, error) {
	if r.Earlier.Cut || len(readsIn(unread, keys, all)) == 0 {
		return all, nil
	}
	if err := s.advanceToCut(ctx, r); err != nil {
		return nil, err
	}
	return s.readAgainAt(ctx, txn.Consistency{At: r.Earlier.At}, lookup{keys: keys}, all)
}

// claimLatest locks some keys and reads them, in a way that tells whether they have changed since the transaction's time.
func (s *Service) claimLatest(ctx context.Context, r *txn.LockingRead, q lookup) (answers, txn.Claim, error) {
	claim := q.claimFor(r)
	how, err := s.txn.Reader.Present(ctx)
	if err != nil {
		return nil, claim, err
	}
	q.since = slices.Repeat([]int64{int64(r.Earlier.At)}, len(q.keys))
	all, err := s.gather(ctx, how, q)
	noteGranted(r, q.keys, all)
	return all, claim, err
}

func (q *lookup) claimFor(r *txn.LockingRead) txn.Claim {
	claim := r.Claim(q.keys)
	if len(claim.Keys) > 0 {
		q.claim = &claim
	}
	return claim
}

func noteGranted(r *txn.LockingRead, keys []entity.Key, all answers) {
	for i := range all {
		if all[i].state != unread && keys[i].Kind() != groupKind {
			r.Granted(keys[i], !all[i].sole)
		}
	}
}

// advanceToCut moves a transaction to a new cut, unless something that it has read has changed.
func (s *Service) advanceToCut(ctx context.Context, r *txn.LockingRead) error {
	how, err := s.txn.Snapshots.Take(ctx, nil)
	if err != nil {
		return err
	}
	for reads := range slices.Chunk(r.Earlier.Entities, maxLookupKeys) {
		now, err := s.versionsOf(ctx, how, reads)
		if err != nil {
			return err
		}
		for i, read := range reads {
			if now[i].storedVersion() != read.Version {
				return txn.ErrChanged(read.Key)
			}
		}
	}
	if err := recheck(ctx, r.Earlier, how.At); err != nil {
		return err
	}
	r.Advance(how.At, true)
	return nil
}

func recheck(ctx context.Context, e txn.Earlier, at hlc.Timestamp) error {
	for _, query := range e.Queries {
		if same, err := query(ctx, txn.Consistency{At: at}); err != nil {
			return err
		} else if !same {
			return txn.ErrResultChanged
		}
	}
	return nil
}

// queryLocking has run read at the transaction's time, and locks the entities whose keys that returns. If any has changed
// meanwhile, it starts again at a later time. root is the query's group, if it has one, and turnstile stands for the query.
func (s *Service) queryLocking(ctx context.Context, r *txn.LockingRead, root, turnstile entity.Key, run func(txn.Consistency) ([]entity.Key, error)) error {
	// After this many it returns what it has, and the commit decides.
	const maxRuns = 16
	for runs := 1; ; runs++ {
		var err error
		switch {
		case root != "" && isLocal(r.Earlier):
			_, _, err = s.lookUpLocally(ctx, r, []entity.Key{versionKey(root)})
		case runs > 1 || !r.Earlier.Cut:
			err = s.advanceToCut(ctx, r)
		}
		if err != nil {
			return err
		}
		keys, err := run(txn.Consistency{At: r.Earlier.At})
		if err != nil {
			return err
		}
		current, err := s.claimResults(ctx, r, keys)
		if err == nil && !current && runs == 1 {
			err = r.Requeue(ctx, turnstile)
		}
		if err != nil || current || runs == maxRuns {
			return err
		}
	}
}

// claimResults locks some entities, and reports whether they are still as they were at the transaction's time.
func (s *Service) claimResults(ctx context.Context, r *txn.LockingRead, keys []entity.Key) (current bool, err error) {
	for {
		first := r.Claim(nil)
		for chunk := range slices.Chunk(keys, maxLookupKeys) {
			all, _, err := s.claimLatest(ctx, r, lookup{keys: chunk, bare: len(chunk)})
			if err != nil || !all.unchangedSince(r.Earlier.At) {
				return false, err
			}
		}
		if r.Show(first) {
			return true, nil
		}
	}
}

// turnstileFor returns a key that no entity has, for the queries of a kind in a group or, with no root, in a partition.
func turnstileFor(p entity.Partition, root entity.Key, kind string) entity.Key {
	const turnstileKind = "__turnstile__"
	if root == "" {
		root = entity.Key(p.Prefix())
	}
	return entity.Key(entity.AppendElement([]byte(root), turnstileKind, 0, "of "+kind))
}

func keysOfResults(batch *pb.QueryResultBatch) []entity.Key {
	var keys []entity.Key
	for _, result := range batch.GetEntityResults() {
		keys = append(keys, entity.EncodeKey(result.GetEntity().GetKey()))
	}
	return distinct(keys)
}

type withoutLocksKey struct{}

// WithoutLocks makes a transaction that a call begins take none. It is for a caller that may not write, and so may not hold up writers.
func WithoutLocks(ctx context.Context) context.Context {
	return context.WithValue(ctx, withoutLocksKey{}, withoutLocksKey{})
}
