package e2e

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"testing"

	"cloud.google.com/go/datastore"

	"github.com/kindred-db/kindred/internal/testkit/clustertest"
)

// ledger writes new groups, and remembers those that were acknowledged.
type ledger struct {
	mu    sync.Mutex
	tried int64
	keys  []*datastore.Key
}

type entry struct{ N int64 }

func (l *ledger) size() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.keys)
}

// write puts one entity or, every other time, two in a transaction.
func (l *ledger) write(ctx context.Context, client *datastore.Client) {
	l.mu.Lock()
	l.tried++
	n := l.tried
	l.mu.Unlock()
	keys := []*datastore.Key{datastore.IDKey("Single", n, nil)}
	var err error
	if n%2 == 0 {
		_, err = client.Put(ctx, keys[0], &entry{n})
	} else {
		keys = []*datastore.Key{datastore.IDKey("Left", n, nil), datastore.IDKey("Right", n, nil)}
		var tx *datastore.Transaction
		if tx, err = client.NewTransaction(ctx); err == nil {
			if _, err = tx.PutMulti(keys, []entry{{n}, {n}}); err == nil {
				_, err = tx.Commit()
			}
		}
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if err == nil {
		l.keys = append(l.keys, keys...)
	}
}

// writeUntil strikes while writers are at full speed.
func (l *ledger) writeUntil(t *testing.T, clients []*datastore.Client, strike func()) {
	t.Helper()
	var writers sync.WaitGroup
	defer writers.Wait()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	enough := l.size() + 200
	for i := range 12 {
		writers.Go(func() {
			for ctx.Err() == nil {
				l.write(ctx, clients[i%len(clients)])
			}
		})
	}
	clustertest.Eventually(t, func() error {
		if n := l.size(); n < enough {
			return fmt.Errorf("only %d writes were acknowledged", n)
		}
		return nil
	})
	strike()
}

// audit requires every acknowledged write on every node, and no half of a transaction.
func (l *ledger) audit(t *testing.T, clients []*datastore.Client) {
	t.Helper()
	ctx := deadline(t)
	for i, client := range clients {
		for keys := range slices.Chunk(l.keys, 1000) {
			got := make([]entry, len(keys))
			if err := client.GetMulti(ctx, keys, got); err != nil {
				t.Fatalf("client %d misses an acknowledged write: %v", i, err)
			}
			if !slices.EqualFunc(got, keys, func(e entry, key *datastore.Key) bool { return e.N == key.ID }) {
				t.Fatalf("client %d read %v for %v", i, got, keys)
			}
		}
		clustertest.Eventually(t, func() error {
			var halves [2][]entry
			for i, kind := range []string{"Left", "Right"} {
				if _, err := client.GetAll(ctx, datastore.NewQuery(kind), &halves[i]); err != nil {
					return err
				}
			}
			if !slices.Equal(halves[0], halves[1]) {
				return fmt.Errorf("transactions are torn: %v", halves)
			}
			return nil
		})
	}
}
