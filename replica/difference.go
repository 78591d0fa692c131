package replica

import (
	"github.com/kindred-db/kindred/internal/base/hlc"
	"github.com/kindred-db/kindred/internal/model/entity"
	"github.com/kindred-db/kindred/internal/model/feed"
)

// FetchDifferences is FetchChanges for a revert. Old is an entity as it was at the read's After, and New as it
// is at the view's time. Each entity comes only with its first change, so that nobody need remember which have come.
func (v *View) FetchDifferences(read FeedRead, listed feed.Page) (feed.Page, error) {
	return v.fetch(read, listed, func(versions *versions, key entity.Key, at hlc.Timestamp) (before, after *entity.Stored, err error) {
		before, first, err := versions.ifFirstChange(key, read.After.At, at)
		if err != nil || !first {
			return nil, nil, err
		}
		_, after, err = versions.nowAndThen(key, v.At, anyTime)
		return before, after, err
	})
}

// ifFirstChange reports whether a change is an entity's first since a time and, if so, returns its version of that time.
func (v *versions) ifFirstChange(key entity.Key, since, change hlc.Timestamp) (then *entity.Stored, first bool, err error) {
	then, err = v.firstReplaced(key, change-1, change)
	if err != nil || then != nil {
		return then, versionOf(then) <= int64(since), err
	}
	// It was absent just before the change. It may have been deleted since the time, or this commit may have made it only to delete it.
	if deleted, err := v.firstReplaced(key, since, change); err != nil || deleted != nil {
		return nil, false, err
	}
	made, err := v.writtenAt(key, change)
	return nil, made != nil, err
}
