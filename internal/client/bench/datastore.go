package bench

import (
	"context"
	"errors"
	"time"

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

func (d Datastore) keys(ids []string) []*datastore.Key {
	keys := make([]*datastore.Key, len(ids))
	for i, id := range ids {
		keys[i] = d.key(id)
	}
	return keys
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
	return d.transact(ctx, d.byID(ids), change, datastore.BeginLater, datastore.MaxAttempts(1))
}

// Transact implements Contender, with the client's defaults: three attempts, each of three calls.
func (d Datastore) Transact(ctx context.Context, ids []string, change func([]Record)) error {
	return d.transact(ctx, d.byID(ids), change)
}

// TransactOldest implements Contender. It needs Firestore mode.
func (d Datastore) TransactOldest(ctx context.Context, due time.Time, change func([]Record)) error {
	return d.transact(ctx, func(tx *datastore.Transaction) (keys []*datastore.Key, records []Record, err error) {
		keys, err = d.Client.GetAll(ctx, d.query().FilterField("updated", "<", due).Order("updated").Limit(1).Transaction(tx), &records)
		if err == nil && len(keys) == 0 {
			err = ErrNoJob
		}
		return keys, records, err
	}, change)
}

// reader is the first half of a transaction.
type reader func(*datastore.Transaction) ([]*datastore.Key, []Record, error)

func (d Datastore) byID(ids []string) reader {
	keys := d.keys(ids)
	return func(tx *datastore.Transaction) ([]*datastore.Key, []Record, error) {
		records := make([]Record, len(keys))
		return keys, records, tx.GetMulti(keys, records)
	}
}

func (d Datastore) transact(ctx context.Context, read reader, change func([]Record), options ...datastore.TransactionOption) error {
	_, err := d.Client.RunInTransaction(ctx, func(tx *datastore.Transaction) error {
		keys, records, err := read(tx)
		if err != nil {
			return err
		}
		for i, key := range keys {
			records[i].ID = key.Name
		}
		change(records)
		_, err = tx.PutMulti(keys, records)
		return err
	}, options...)
	if errors.Is(err, datastore.ErrConcurrentTransaction) || status.Code(err) == codes.Aborted {
		return ErrConflict
	}
	return err
}

func (d Datastore) delete(ctx context.Context, ids []string) error {
	return d.Client.DeleteMulti(ctx, d.keys(ids))
}
