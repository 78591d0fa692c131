package service

import (
	"context"

	"github.com/kindred-db/kindred/internal/model/entity"
	"github.com/kindred-db/kindred/replica"
	"github.com/kindred-db/kindred/txn"
)

// readRemainingVersions answers the unread keys of a lookup that began a transaction, since the client
// may fetch them outside it. No absent key is then deferred, to be made, seen and deleted unnoticed.
func (s *Service) readRemainingVersions(ctx context.Context, how txn.Consistency, keys []entity.Key, all answers) error {
	remaining := readsIn(unread, keys, all)
	if len(remaining) == 0 {
		return nil
	}
	versions, err := s.versionsOf(ctx, how, remaining)
	if err != nil {
		return err
	}
	for i := range all {
		if all[i].state == unread {
			all[i], versions = versions[0], versions[1:]
		}
	}
	return nil
}

// unchanged is a txn.Unchanged.
func (s *Service) unchanged(ctx context.Context, reads []replica.Read) (bool, error) {
	now, err := s.versionsOf(ctx, txn.Consistency{}, reads)
	if err != nil {
		return false, err
	}
	for i, read := range reads {
		if now[i].storedVersion() != read.Version && !isStatistic(read.Key.Kind()) { // Statistics are in no snapshot.
			return false, nil
		}
	}
	return true, nil
}

func (s *Service) versionsOf(ctx context.Context, how txn.Consistency, reads []replica.Read) (answers, error) {
	q := lookup{bare: len(reads)}
	for _, read := range reads {
		q.keys = append(q.keys, read.Key)
	}
	return s.gather(ctx, how, q)
}

// readsIn returns the keys whose answers are in one state.
func readsIn(state answerState, keys []entity.Key, all answers) (reads []replica.Read) {
	for i, key := range keys {
		if all[i].state == state {
			reads = append(reads, replica.Read{Key: key, Version: all[i].Version})
		}
	}
	return reads
}
