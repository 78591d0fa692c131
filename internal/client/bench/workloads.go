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
	// Writers is the number of further clients that insert meanwhile, untimed.
	Writers int
	// Probe marks one of Probes.
	Probe bool
	// Contended marks one that needs every Store to be a Contender.
	Contended bool
	// Needs is what Kindred must be switched to first.
	Needs     Rules
	overloads bool
	call      call
}

// Rules are a mode and a concurrency.
type Rules uint8

// AsStarted asks for no switch. The others are Firestore mode.
const (
	AsStarted Rules = iota
	Optimistic
	Pessimistic
)

type call func(context.Context, *client) error

// Workloads lists those that any store can run. Reads come first, so that every store reads the same
// data, however fast it writes.
func Workloads() []Workload {
	return []Workload{
		{Name: "get-1", About: "strong get", Clients: 1, Weight: 1, call: get},
		{Name: "get", About: "strong get", Clients: 128, Weight: 1, call: get},
		{Name: "query", About: "newest ten, any replica", Clients: 32, Weight: 1, call: newest},
		{Name: "transfer-1", About: "read and write one root", Clients: 128, Weight: 1, call: transfer(1)},
		{Name: "transfer", About: "read and write two roots", Clients: 128, Weight: 1, call: transfer(2)},
		// Wider transactions get fewer clients, or they would mostly conflict.
		{Name: "transfer-5", About: "read and write 5 roots", Clients: 32, Weight: 1, call: transfer(5)},
		{Name: "transfer-25", About: "read and write 25 roots", Clients: 4, Weight: 1, call: transfer(maxGroups)},
		{Name: "insert-1", About: "one new root", Clients: 1, Weight: 1, call: insert(1, bodySize)},
		{Name: "insert", About: "one new root", Clients: 128, Weight: 1, call: insert(1, bodySize)},
		{Name: "batch", About: "100 new roots a call, counted singly", Clients: 8, Weight: batchSize, call: insert(batchSize, bodySize)},
	}
}

// largeCommits are as large as etcd takes by default. They write gigabytes, so they are kept from a cluster that is in use.
func largeCommits() []Workload {
	return []Workload{
		{Name: "large", About: "one new root of 1 MB", Clients: 12, Weight: 1, call: insert(1, 1e6)},
		{Name: "large-batch", About: "200 new roots of 4 kB a call, counted singly", Clients: 12, Weight: 200, call: insert(200, 4e3)},
	}
}

// Select returns the named workloads in the order of from, or all if none is named.
func Select(from []Workload, names []string) ([]Workload, error) {
	var chosen []Workload
	var known []string
	for _, w := range from {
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

func get(ctx context.Context, c *client) error {
	id := c.pick()
	record, err := c.store.Get(ctx, id)
	if err == nil && len(record.Body) != bodySize {
		return fmt.Errorf("record %s came back with a body of %d bytes", id, len(record.Body))
	}
	return err
}

func newest(ctx context.Context, c *client) error {
	return checkNewest(c.store.Newest(ctx, newestCount))
}

func checkNewest(records []Record, err error) error {
	newerFirst := func(a, b Record) int { return b.Updated.Compare(a.Updated) }
	if err == nil && (len(records) != newestCount || !slices.IsSortedFunc(records, newerFirst)) {
		return fmt.Errorf("the query gave %d records, which are not ten with the newest first", len(records))
	}
	return err
}

func transfer(groups int) call {
	return func(ctx context.Context, c *client) error { return c.store.Update(ctx, c.pickSeveral(groups), pay) }
}

// pay has one record pay each of the others, so the sum of balances never changes.
func pay(records []Record) {
	now := time.Now()
	for i := range records {
		records[0].Balance--
		records[i].Balance++
		records[i].Updated = now
	}
}

func insert(count, size int) call {
	return func(ctx context.Context, c *client) error { return c.insert(ctx, c.store, count, size) }
}

func (b *Bench) insert(ctx context.Context, s Store, count, size int) error {
	first := b.records.Add(uint64(count)) - uint64(count)
	records := make([]Record, count)
	for i := range records {
		records[i] = newRecord(first+uint64(i), size)
	}
	return s.Insert(ctx, records)
}

// pick returns the ID of a preloaded record.
func (b *Bench) pick() string { return recordID(rand.Uint64N(uint64(b.preloaded))) }

func (b *Bench) pickSeveral(count int) []string {
	ids := make([]string, 0, count)
	for len(ids) < count {
		if id := b.pick(); !slices.Contains(ids, id) {
			ids = append(ids, id)
		}
	}
	return ids
}
