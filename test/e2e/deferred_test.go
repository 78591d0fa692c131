package e2e

import (
	"context"
	"errors"
	"testing"
	"time"

	"cloud.google.com/go/datastore"
	pb "cloud.google.com/go/datastore/apiv1/datastorepb"

	"github.com/kindred-db/kindred/kindredtest"
)

// bulky entities fit four to a reply, and a node reads no more than five for one.
type bulky struct {
	N       int
	Padding []byte `datastore:",noindex"`
}

func putBulky(t *testing.T, client *datastore.Client, key *datastore.Key, n int) {
	t.Helper()
	_, err := client.Put(t.Context(), key, &bulky{n, make([]byte, 900_000)})
	check(t, err)
}

func withBulkyEntities(t *testing.T, test func(*testing.T, *kindredtest.Cluster, []*datastore.Key)) {
	for mode, options := range map[string][]kindredtest.Option{"classic": nil, "firestore": {kindredtest.FirestoreMode(), kindredtest.Optimistic()}} {
		t.Run(mode, func(t *testing.T) {
			c := kindredtest.New(t, options...)
			test(t, c, storeBulky(t, c))
		})
	}
}

func storeBulky(t *testing.T, c *kindredtest.Cluster) []*datastore.Key {
	keys := make([]*datastore.Key, 8)
	for i := range keys {
		keys[i] = datastore.IDKey("K", int64(i+1), nil)
		putBulky(t, c.Client, keys[i], 0)
	}
	return keys
}

// The handle that the client drops must neither wait for the first one's locks, nor keep any of its own.
func TestDeferredKeysAreLockedForTheirTransactionAlone(t *testing.T) {
	c := kindredtest.New(t, kindredtest.FirestoreMode())
	keys := storeBulky(t, c)
	last := keys[len(keys)-1]
	tx, err := c.Client.NewTransaction(t.Context(), datastore.BeginLater)
	check(t, err)
	check(t, tx.GetMulti(keys, make([]bulky, len(keys))))
	hasty, cancel := context.WithTimeout(t.Context(), 500*time.Millisecond)
	defer cancel()
	if _, err := c.ClientOf(1).Put(hasty, last, &bulky{N: 1}); err == nil {
		t.Fatal("a deferred key was written under its transaction")
	}
	_, err = tx.Put(last, &bulky{N: 2})
	check(t, err)
	_, err = tx.Commit()
	check(t, err)
	putBulky(t, c.ClientOf(1), last, 3)
}

// The client asks for deferred keys with new_transaction again, and drops the second handle.
func TestDeferredKeysAreProtected(t *testing.T) {
	withBulkyEntities(t, func(t *testing.T, c *kindredtest.Cluster, keys []*datastore.Key) {
		last := keys[len(keys)-1]
		for name, attempt := range map[string]struct {
			options []datastore.TransactionOption
			writes  bool
		}{
			"an update":       {nil, true},
			"no mutation":     {nil, false},
			"a read-only one": {[]datastore.TransactionOption{datastore.ReadOnly}, false},
		} {
			for _, rival := range []bool{false, true} {
				tx, err := c.Client.NewTransaction(t.Context(), append(attempt.options, datastore.BeginLater)...)
				check(t, err)
				read := make([]bulky, len(keys))
				check(t, tx.GetMulti(keys, read))
				next := read[len(keys)-1]
				next.N++
				if rival {
					putBulky(t, c.ClientOf(1), last, next.N)
				}
				if attempt.writes {
					_, err = tx.Put(last, &next)
					check(t, err)
				}
				if _, err = tx.Commit(); rival && !errors.Is(err, datastore.ErrConcurrentTransaction) || !rival && err != nil {
					t.Errorf("%s, with a rival %t: the commit gave %v", name, rival, err)
				}
			}
		}
	})
}

func TestDeferredKeysFetchedUnderTheHandleNeedNoCheck(t *testing.T) {
	withBulkyEntities(t, func(t *testing.T, c *kindredtest.Cluster, keys []*datastore.Key) {
		s := stubOf(t, c, 0)
		req := &pb.LookupRequest{ProjectId: project, ReadOptions: &pb.ReadOptions{ConsistencyType: &pb.ReadOptions_NewTransaction{NewTransaction: &pb.TransactionOptions{}}}}
		for _, k := range keys {
			req.Keys = append(req.Keys, key("K", int(k.ID)))
		}
		req.Keys = append(req.Keys, key("K", "absent"))
		first, err := s.Lookup(t.Context(), req)
		check(t, err)
		// Were an absent key deferred, it could be made, seen and deleted, and seem unchanged.
		if len(first.GetMissing()) != 1 || len(first.GetDeferred()) != 4 {
			t.Fatalf("%d keys are missing and %d deferred", len(first.GetMissing()), len(first.GetDeferred()))
		}
		putBulky(t, c.Client, keys[len(keys)-1], 1)
		req.Keys, req.ReadOptions.ConsistencyType = first.GetDeferred(), &pb.ReadOptions_Transaction{Transaction: first.GetTransaction()}
		_, err = s.Lookup(t.Context(), req)
		check(t, err)
		_, err = s.Commit(t.Context(), &pb.CommitRequest{ProjectId: project, TransactionSelector: &pb.CommitRequest_Transaction{Transaction: first.GetTransaction()}})
		check(t, err)
	})
}
