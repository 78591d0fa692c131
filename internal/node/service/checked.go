package service

import (
	"context"
	"slices"

	"github.com/kindred-db/kindred/internal/base/hlc"
	"github.com/kindred-db/kindred/internal/model/entity"
	"github.com/kindred-db/kindred/replica"
	"github.com/kindred-db/kindred/txn"
)

// A read that is made in one call needs no cut, since it can be repeated unseen:
//
//  1. Read the entities' versions from any replica, as it is.
//  2. Read them strongly, and wait for their prepared transactions.
//  3. If none has changed, each was applied before the probes left, and nothing stamped before those
//     arrived had replaced it. So all were current at the instant at which the probes left.
//
// On another node, step 1 would cost a round trip. The watermark in that node's last heartbeat stands in for it: if
// a group has not changed there since, step 1 would have read just what step 2 did.

// watermarkGroups is the most groups for which watermarks are tried. Among more, one has too often changed.
const watermarkGroups = 8

// checkedTries is how often step 2 is taken before a cut is. A wait for a claim uses up one.
const checkedTries = 3

// readChecked reads keys as they all were at one instant within the call. It returns how to read
// their groups as of that, and whether the time is a cut's, as it is if they kept changing.
// Of the lookup's how, it uses only the Committer.
func (s *Service) readChecked(ctx context.Context, q lookup) (all answers, how txn.Consistency, cut bool, err error) {
	roots, began := rootsOf(q.keys), s.Clock.Now()
	var before answers
	tries := checkedTries
	switch {
	case len(roots) <= 1:
	case len(roots) <= watermarkGroups && !s.holdsAll(roots):
		// They must be taken before any probe leaves. If they fail, the first try has served as step 1.
		q.watermarks, tries = s.txn.Reader.Watermarks(roots), tries+1
	default:
		if before, err = s.gather(ctx, txn.Consistency{Eventual: true, Committer: q.how.Committer}, lookup{keys: q.keys, bare: len(q.keys)}); err != nil {
			return nil, how, false, err
		}
	}
	for range tries {
		if how, err = s.txn.Reader.Present(ctx); err != nil {
			return nil, how, false, err
		}
		how.Committer, q.since = q.how.Committer, before.versions()
		if all, err = s.gather(ctx, how, q); err != nil {
			return nil, how, false, err
		}
		switch {
		case s.host.Floor() > began: // A group may have been written, emptied and reclaimed between the two reads.
		case all.still() || (before != nil && all.follow(before)):
			return all, txn.Consistency{At: how.At}, false, nil
		case len(roots) == 1 && all[0].groupAt != 0:
			return all, txn.Confirmed(all[0].groupAt, all[0].held), false, nil
		case len(all) == 1 && all[0].exists() && q.keys[0].Kind() != groupKind:
			return all, txn.Consistency{At: max(how.At, hlc.Timestamp(all[0].Version))}, false, nil
		}
		before = all
	}
	if how, err = s.txn.Snapshots.Take(ctx, roots); err != nil {
		return nil, how, false, err
	}
	how.Committer = q.how.Committer
	all, err = s.readAgainAt(ctx, how, q, before)
	return all, how, true, err
}

// readAgainAt reads at a time the keys that have just been claimed, and keeps what came of that.
func (s *Service) readAgainAt(ctx context.Context, how txn.Consistency, q lookup, claimed answers) (answers, error) {
	all, err := s.gather(ctx, how, lookup{keys: q.keys, bare: q.bare})
	for i := range all {
		all[i].sole = claimed[i].sole
	}
	return all, err
}

func (all answers) versions() (versions []int64) {
	for i := range all {
		versions = append(versions, all[i].Version)
	}
	return versions
}

// still reports whether no key has changed since the lookup's watermarks.
func (all answers) still() bool {
	return !slices.ContainsFunc(all, func(a answer) bool { return a.state != unread && (!a.still || a.overtaken) })
}

// follow reports whether no key has changed since an earlier read, whose versions were given as the lookup's since.
func (all answers) follow(before answers) bool {
	for i := range all {
		now, then := &all[i], &before[i]
		if now.state != unread && (then.state == unread || then.overtaken || now.storedVersion() != then.storedVersion() || now.deleted) {
			return false
		}
	}
	return true
}

// unchangedSince reports whether every key is as it was at a time, which was given as the lookup's since.
func (all answers) unchangedSince(at hlc.Timestamp) bool {
	return !slices.ContainsFunc(all, func(a answer) bool { return a.deleted || a.storedVersion() > int64(at) })
}

// versionKey names the entity whose version is that of a whole group.
func versionKey(root entity.Key) entity.Key {
	return entity.Key(entity.AppendElement([]byte(root), groupKind, 1, ""))
}

// instantFor is a txn.Instant. A read that commits nothing has no committer.
func (s *Service) instantFor(ctx context.Context, groups []entity.Key, committer replica.Owner) (txn.Consistency, error) {
	roots := rootsOf(groups)
	switch {
	case len(roots) == 0:
		return s.txn.GlobalReader.Snapshot(ctx)
	case len(roots) > localGroups:
		return s.txn.Snapshots.Take(ctx, nil)
	}
	q := lookup{bare: len(roots), how: txn.Consistency{Committer: committer}}
	for _, root := range roots {
		q.keys = append(q.keys, versionKey(root))
	}
	_, how, _, err := s.readChecked(ctx, q)
	return how, err
}
