package bench

import "context"

// Clear deletes every record that may have been written, from a Bench on Datastore stores.
// It goes by their numbers, since a query might miss the latest.
func (b *Bench) Clear(ctx context.Context) error {
	records := b.Records()
	return b.each(ctx, (records+batchSize-1)/batchSize, 8, func(ctx context.Context, s Store, batch int) error {
		var ids []string
		for number := batch * batchSize; number < min((batch+1)*batchSize, records); number++ {
			ids = append(ids, recordID(uint64(number)))
		}
		return s.(Datastore).delete(ctx, ids)
	})
}
