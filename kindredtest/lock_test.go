package kindredtest_test

import (
	"context"
	"testing"
	"time"

	"cloud.google.com/go/datastore"
	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/kindred-db/kindred/kindredtest"
)

type tally struct{ N int }

func TestAPutOfAKeyThatATransactionHasReadIsAborted(t *testing.T) {
	t.Parallel()
	client, key := kindredtest.New(t, kindredtest.FirestoreMode()).Client, datastore.NameKey("Tally", "a", nil)
	_, err := client.Put(t.Context(), key, &tally{1})
	must(t, err)
	_, err = client.RunInTransaction(t.Context(), func(tx *datastore.Transaction) error {
		must(t, tx.Get(key, &tally{}))
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		if _, err := client.Put(ctx, key, &tally{2}); status.Code(err) != codes.Aborted {
			t.Errorf("the put gave %v", err)
		}
		_, err := tx.Put(key, &tally{3})
		return err
	}, datastore.MaxAttempts(1))
	must(t, err)
	_, err = client.Put(t.Context(), key, &tally{4})
	must(t, err)
}

func TestAHundredWorkersOnOneCounterAllSucceed(t *testing.T) {
	const workers, each = 100, 3
	client, key := kindredtest.New(t, kindredtest.FirestoreMode(), kindredtest.Nodes(3)).Client, datastore.NameKey("Tally", "a", nil)
	_, err := client.Put(t.Context(), key, &tally{})
	must(t, err)
	var all errgroup.Group
	all.SetLimit(workers)
	for range workers * each {
		all.Go(func() error {
			_, err := client.RunInTransaction(t.Context(), func(tx *datastore.Transaction) error {
				var count tally
				if err := tx.Get(key, &count); err != nil {
					return err
				}
				_, err := tx.Put(key, &tally{count.N + 1})
				return err
			})
			return err
		})
	}
	must(t, all.Wait())
	var total tally
	must(t, client.Get(t.Context(), key, &total))
	if total.N != workers*each {
		t.Errorf("the total is %d", total.N)
	}
}
