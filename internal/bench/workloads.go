package bench

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"
)

const (
	batchSize   = 100
	newestCount = 10
	maxGroups   = 25
)

// Workload is one operation, repeated without pause by a number of clients.
type Workload struct {
	Name    string
	About   string
	Clients int
	// Weight is the number of operations that one call counts for.
	Weight int
	call   func(context.Context, *Bench, Store) error
}

// Workloads lists them all. Reads come first, so that every store reads the same
// data, however fast it writes.
func Workloads() []Workload {
	return []Workload{
		{"get-1", "strong get", 1, 1, get},
		{"get", "strong get", 128, 1, get},
		{"query", "newest ten, any replica", 32, 1, newest},
		{"transfer-1", "read and write one root", 128, 1, transfer(1)},
		{"transfer", "read and write two roots", 128, 1, transfer(2)},
		// Wider transactions get fewer clients, or they would mostly conflict.
		{"transfer-5", "read and write 5 roots", 32, 1, transfer(5)},
		{"transfer-25", "read and write 25 roots", 4, 1, transfer(maxGroups)},
		{"insert-1", "one new root", 1, 1, insert(1)},
		{"insert", "one new root", 128, 1, insert(1)},
		{"batch", "100 new roots a call, counted singly", 8, batchSize, insert(batchSize)},
	}
}

// Select returns the named workloads in the order of Workloads, or all if none is named.
func Select(names []string) ([]Workload, error) {
	var chosen []Workload
	var known []string
	for _, w := range Workloads() {
		known = append(known, w.Name)
		if len(names) == 0 || slices.Contains(names, w.Name) {
			chosen = append(chosen, w)
		}
	}
	for _, name := range names {
		if !slices.Contains(known, name) {
			return nil, fmt.Errorf("no workload is named %q; choose from %s", name, strings.Join(known, ", "))
		}
	}
	return chosen, nil
}

func get(ctx context.Context, b *Bench, s Store) error {
	id := b.pick()
	record, err := s.Get(ctx, id)
	if err == nil && len(record.Body) != bodySize {
		return fmt.Errorf("record %s came back with a body of %d bytes", id, len(record.Body))
	}
	return err
}

func newest(ctx context.Context, _ *Bench, s Store) error {
	records, err := s.Newest(ctx, newestCount)
	newerFirst := func(a, b Record) int { return b.Updated.Compare(a.Updated) }
	if err == nil && (len(records) != newestCount || !slices.IsSortedFunc(records, newerFirst)) {
		return fmt.Errorf("the query gave %d records, which are not ten with the newest first", len(records))
	}
	return err
}

// transfer has one record pay each of the others, so the sum of balances never changes.
func transfer(groups int) func(context.Context, *Bench, Store) error {
	return func(ctx context.Context, b *Bench, s Store) error {
		ids := make([]string, 0, groups)
		for len(ids) < groups {
			if id := b.pick(); !slices.Contains(ids, id) {
				ids = append(ids, id)
			}
		}
		return s.Update(ctx, ids, func(records []Record) {
			now := time.Now()
			for i := range records {
				records[0].Balance--
				records[i].Balance++
				records[i].Updated = now
			}
		})
	}
}

func insert(count int) func(context.Context, *Bench, Store) error {
	return func(ctx context.Context, b *Bench, s Store) error { return b.insert(ctx, s, count) }
}

func (b *Bench) insert(ctx context.Context, s Store, count int) error {
	first := b.records.Add(uint64(count)) - uint64(count)
	records := make([]Record, count)
	for i := range records {
		records[i] = newRecord(first + uint64(i))
	}
	return s.Insert(ctx, records)
}

// pick returns the ID of a preloaded record.
func (b *Bench) pick() string { return recordID(rand.Uint64N(uint64(b.preloaded))) }
