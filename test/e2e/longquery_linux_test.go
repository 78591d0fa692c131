package e2e

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"cloud.google.com/go/datastore"
	"google.golang.org/api/iterator"
)

// rank writes entities with consecutive IDs, each with a rank that is higher than any before.
func (l *loaded) rank(kind string, firstID, count int) {
	const batch = 500
	for done := 0; done < count; done += batch {
		keys := make([]*datastore.Key, min(batch, count-done))
		tasks := make([]storedTask, len(keys))
		for i := range keys {
			keys[i], tasks[i].Rank = datastore.IDKey(kind, int64(1+firstID+done+i), nil), int(l.lastID.Add(1))
		}
		_, err := l.clients[0].PutMulti(l.t.Context(), keys, tasks)
		check(l.t, err)
	}
}

func TestHeavyScan(t *testing.T) {
	const entities = 600_000
	l := startLoaded(t)
	l.rank("X", 0, entities)
	for _, writes := range []int{0, 100_000} {
		l.awaitRest()
		rows := l.clients[0].Run(t.Context(), datastore.NewQuery("X").Order("Rank"))
		_, err := rows.Next(&storedTask{})
		check(t, err)
		l.rank("Other", 0, writes)
		l.awaitRest()
		l.measure(fmt.Sprint("a thousand rows of a scan, after ", writes, " other writes"), 1, 1, entities/1000, func(context.Context, *datastore.Client) error {
			for read := 1; ; read++ {
				if _, err := rows.Next(&storedTask{}); errors.Is(err, iterator.Done) && read == entities {
					return nil
				} else if err != nil {
					return fmt.Errorf("after %d rows: %w", read, err)
				}
			}
		})
	}
}

// This takes a quarter of an hour, nearly all of it idle.
func TestHeavyQueriesOfThePast(t *testing.T) {
	const back, span, batch, queries = 10 * time.Minute, 2 * time.Minute, 500, 10_000
	l := startLoaded(t)
	l.rank("X", 0, 100_000)
	// In any ten minutes, 100,000 entities of another kind are written, and 20 of the kind that is read.
	const steps = 200
	for step := range int(steps * (back + span) / back) {
		l.rank("Other", step*batch, batch)
		if step%10 == 0 {
			l.rank("X", step*100, 1)
		}
		time.Sleep(back / steps)
	}
	asking := func(at func() time.Time) heavyCall {
		return l.querying("SELECT * FROM X ORDER BY Rank LIMIT 20", 20, at)
	}
	l.awaitRest()
	then := time.Now().Add(-back)
	l.measure("the present", 4, queries, 1, asking(nil))
	l.measure("one time, ten minutes back", 4, queries, 1, asking(func() time.Time { return then }))
	l.measure("a new time for each, ten minutes back", 4, queries, 1, asking(func() time.Time { return time.Now().Add(-back) }))
}
