package bench

import (
	"context"
	"errors"

	"cloud.google.com/go/datastore"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

const kind = "Record"

// Datastore is the Store of one Kindred node, through the official client. Every
// record is a root, and so an entity group of its own.
type Datastore struct {
	Client *datastore.Client
	// Namespace keeps the benchmark apart from other data. It should start empty.
	Namespace string
}

func (d Datastore) key(id string) *datastore.Key {
	return &datastore.Key{Namespace: d.Namespace, Kind: kind, Name: id}
}

// Insert implements Store.
func (d Datastore) Insert(ctx context.Context, records []Record) error {
	keys := make([]*datastore.Key, len(records))
	for i := range records {
		keys[i] = d.key(records[i].ID)
	}
	_, err := d.Client.PutMulti(ctx, keys, records)
	return err
}

// Get implements Store.
func (d Datastore) Get(ctx context.Context, id string) (Record, error) {
	record := Record{ID: id}
	err := d.Client.Get(ctx, d.key(id), &record)
	return record, err
}

// Newest implements Store.
func (d Datastore) Newest(ctx context.Context, limit int) ([]Record, error) {
	return d.newest(ctx, d.query().EventualConsistency(), limit)
}

// StrongNewest implements Replica.
func (d Datastore) StrongNewest(ctx context.Context, limit int) ([]Record, error) {
	return d.newest(ctx, d.query(), limit)
}

// Shows implements Replica. The client has no eventual lookup, so it asks a query.
func (d Datastore) Shows(ctx context.Context, id string) (bool, error) {
	keys, err := d.Client.GetAll(ctx, d.query().Ancestor(d.key(id)).EventualConsistency().KeysOnly(), nil)
	return len(keys) > 0, err
}

func (d Datastore) query() *datastore.Query { return datastore.NewQuery(kind).Namespace(d.Namespace) }

func (d Datastore) newest(ctx context.Context, q *datastore.Query, limit int) ([]Record, error) {
	records := make([]Record, 0, limit)
	keys, err := d.Client.GetAll(ctx, q.Order("-updated").Limit(limit), &records)
	for i, key := range keys {
		records[i].ID = key.Name
	}
	return records, err
}

// Update implements Store. The transaction begins with its lookup, so it takes two calls.
func (d Datastore) Update(ctx context.Context, ids []string, change func([]Record)) error {
	keys, records := make([]*datastore.Key, len(ids)), make([]Record, len(ids))
	for i, id := range ids {
		keys[i], records[i].ID = d.key(id), id
	}
	_, err := d.Client.RunInTransaction(ctx, func(tx *datastore.Transaction) error {
		if err := tx.GetMulti(keys, records); err != nil {
			return err
		}
		change(records)
		_, err := tx.PutMulti(keys, records)
		return err
	}, datastore.BeginLater, datastore.MaxAttempts(1))
	if errors.Is(err, datastore.ErrConcurrentTransaction) || status.Code(err) == codes.Aborted {
		return ErrConflict
	}
	return err
}

func (d Datastore) delete(ctx context.Context, ids []string) error {
	keys := make([]*datastore.Key, len(ids))
	for i, id := range ids {
		keys[i] = d.key(id)
	}
	return d.Client.DeleteMulti(ctx, keys)
}
