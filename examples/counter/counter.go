package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"

	"cloud.google.com/go/datastore"
)

// counter spreads a count over shards. Each is a root, and so has a ceiling of its own.
// The number of shards may grow, but never shrink: the total would lose the rest.
type counter struct {
	client *datastore.Client
	name   string
	shards int
}

// Shard is one part of a count.
type Shard struct {
	Count int64 `datastore:"count,noindex"`
}

func (c counter) key(shard int) *datastore.Key {
	return datastore.NameKey("Shard", fmt.Sprintf("%s/%d", c.name, shard), nil)
}

// increment adds one to a random shard. An attempt that conflicts tries another.
func (c counter) increment(ctx context.Context) error {
	_, err := c.client.RunInTransaction(ctx, func(tx *datastore.Transaction) error {
		key := c.key(rand.IntN(c.shards))
		var shard Shard
		if err := tx.Get(key, &shard); err != nil && !errors.Is(err, datastore.ErrNoSuchEntity) {
			return err
		}
		shard.Count++
		_, err := tx.Put(key, &shard)
		return err
	})
	return err
}

// total looks the shards up by key, which unlike a query sees every increment acknowledged so far.
func (c counter) total(ctx context.Context) (total int64, err error) {
	keys, shards := make([]*datastore.Key, c.shards), make([]Shard, c.shards)
	for i := range keys {
		keys[i] = c.key(i)
	}
	err = c.client.GetMulti(ctx, keys, shards)
	if each, ok := errors.AsType[datastore.MultiError](err); ok {
		// A shard that was never written counts zero.
		err = errors.Join(slices.DeleteFunc(each, func(err error) bool { return errors.Is(err, datastore.ErrNoSuchEntity) })...)
	}
	for _, shard := range shards {
		total += shard.Count
	}
	return total, err
}
