// Package steady is an application that must never see an error, for drills of what promises no outage.
package steady

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"cloud.google.com/go/datastore"
	"golang.org/x/sync/errgroup"
)

const shoppers = 4

// order is written with no transaction, and tally counts a shopper's orders in one.
type (
	order struct{ Serial int64 }
	tally struct{ Orders int64 }
)

// Load is some clients that write and read until it is finished, or one of them fails.
type Load struct {
	client   *datastore.Client
	running  *errgroup.Group
	failed   context.Context
	finished atomic.Bool
	rounds   [shoppers]atomic.Int64
}

// Start begins the load, on a database that has had none. The cluster must have no ceiling on commits.
func Start(ctx context.Context, client *datastore.Client) *Load {
	l := &Load{client: client}
	l.running, l.failed = errgroup.WithContext(ctx)
	for shopper := range shoppers {
		l.running.Go(func() error {
			for !l.finished.Load() {
				if err := l.round(l.failed, shopper, l.rounds[shopper].Load()+1); err != nil {
					return err
				}
				l.rounds[shopper].Add(1)
			}
			return nil
		})
	}
	return l
}

func orderKey(shopper int, serial int64) *datastore.Key {
	return datastore.NameKey("Order", fmt.Sprint(shopper, "-", serial), nil)
}

func tallyKeys(shopper int) []*datastore.Key {
	return []*datastore.Key{datastore.IDKey("Tally", int64(shopper+1), nil), datastore.IDKey("Copy", int64(shopper+1), nil)}
}

func (l *Load) round(ctx context.Context, shopper int, serial int64) error {
	if _, err := l.client.Mutate(ctx, datastore.NewInsert(orderKey(shopper, serial), &order{serial})); err != nil {
		return fmt.Errorf("insert: %w", err)
	}
	if err := l.client.Get(ctx, orderKey(shopper, serial), new(order)); err != nil {
		return fmt.Errorf("get: %w", err)
	}
	_, err := l.client.RunInTransaction(ctx, func(tx *datastore.Transaction) error {
		var was tally
		if err := tx.Get(tallyKeys(shopper)[0], &was); err != nil && !errors.Is(err, datastore.ErrNoSuchEntity) {
			return err
		}
		_, err := tx.PutMulti(tallyKeys(shopper), []tally{{was.Orders + 1}, {was.Orders + 1}})
		return err
	})
	if err != nil {
		return fmt.Errorf("transaction: %w", err)
	}
	return nil
}

// Advance waits until every client has done some more work, or returns the first error of any.
func (l *Load) Advance() error {
	const more = 5
	for i := range l.rounds {
		for goal := l.rounds[i].Load() + more; l.rounds[i].Load() < goal; time.Sleep(time.Millisecond) {
			if l.failed.Err() != nil {
				return context.Cause(l.failed)
			}
		}
	}
	return nil
}

// Finish ends the load, and checks that each commit is there once. It returns how many there were.
func (l *Load) Finish(ctx context.Context) (commits int64, err error) {
	l.finished.Store(true)
	if err := l.running.Wait(); err != nil {
		return 0, err
	}
	for shopper := range shoppers {
		rounds, tallies := l.rounds[shopper].Load(), make([]tally, 2)
		if err := l.client.GetMulti(ctx, tallyKeys(shopper), tallies); err != nil || tallies[0].Orders != rounds || tallies[1].Orders != rounds {
			return 0, errors.Join(fmt.Errorf("after %d transactions the tallies are %v", rounds, tallies), err)
		}
		const batch = 1000
		for first := int64(1); first <= rounds; first += batch {
			var keys []*datastore.Key
			for serial := first; serial <= min(rounds, first+batch-1); serial++ {
				keys = append(keys, orderKey(shopper, serial))
			}
			if err := l.client.GetMulti(ctx, keys, make([]order, len(keys))); err != nil {
				return 0, fmt.Errorf("read the acknowledged orders: %w", err)
			}
		}
		commits += 2 * rounds
	}
	return commits, nil
}
