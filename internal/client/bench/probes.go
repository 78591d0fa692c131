package bench

import (
	"context"
	"errors"
	"slices"
	"time"
)

// Replica is a Store on one node of Kindred that has a copy of everything.
type Replica interface {
	Store
	// Shows reports whether an eventual read finds the record.
	Shows(ctx context.Context, id string) (bool, error)
	// StrongNewest is Newest with every finished write in sight. It needs Firestore mode.
	StrongNewest(ctx context.Context, limit int) ([]Record, error)
}

// All lists Workloads, those under contention, and the probes, which measure what is particular to Kindred and
// need every Store to be a Replica. Those for Firestore mode come last.
func All() []Workload {
	probes := []Workload{
		// It restores opening balances, so it must come before any transfer.
		{Name: "idle-write", About: "overwrite the root that has rested longest", Clients: 1, call: rewrite},
		{Name: "commit-2", About: "the commit alone, of two roots", Clients: 1, call: commit(2)},
		{Name: "commit-25", About: "the commit alone, of 25 roots", Clients: 1, call: commit(maxGroups)},
		{Name: "lag", About: "from a commit's reply until every replica shows it", Clients: 3, Writers: 128, call: lag},
		{Name: "overload", About: "one new root", Clients: 2000, overloads: true, call: insert(1, bodySize)},
		{Name: "eventual-query", About: "newest ten, any replica", Clients: 32, Needs: Optimistic, call: newest},
		{Name: "strong-query", About: "newest ten, strong", Clients: 32, Needs: Optimistic, call: strongNewest},
		{Name: "optimistic-transfer", About: "read and write two roots", Clients: 128, Needs: Optimistic, call: transfer(2)},
		{Name: "pessimistic-transfer", About: "read and write two roots", Clients: 128, Needs: Pessimistic, call: transfer(2)},
		{Name: "firestore-eventual", About: "newest ten, any replica", Clients: 32, Writers: 32, Needs: Pessimistic, call: newest},
		{Name: "firestore-strong", About: "newest ten, strong", Clients: 32, Writers: 32, Needs: Pessimistic, call: strongNewest},
	}
	for i := range probes {
		probes[i].Probe, probes[i].Weight = true, 1
	}
	return slices.Concat(probes[:1], Workloads(), largeCommits(), probes[1:], contention())
}

func rewrite(ctx context.Context, c *client) error {
	number := (c.rewritten.Add(1) - 1) % uint64(c.preloaded)
	return c.store.Insert(ctx, []Record{newRecord(number, bodySize)})
}

func commit(groups int) call {
	return func(ctx context.Context, c *client) error {
		return c.store.Update(ctx, c.pickSeveral(groups), func(records []Record) {
			pay(records)
			c.began = time.Now()
		})
	}
}

// lag includes the read that finds the record, so it errs on the high side.
func lag(ctx context.Context, c *client) error {
	record := newRecord(c.records.Add(1)-1, bodySize)
	if err := c.store.Insert(ctx, []Record{record}); err != nil {
		return err
	}
	c.began = time.Now()
	return c.each(ctx, len(c.stores), len(c.stores), func(ctx context.Context, s Store, _ int) error {
		replica, ok := s.(Replica)
		if !ok {
			return errors.ErrUnsupported
		}
		for {
			if shown, err := replica.Shows(ctx, record.ID); shown || err != nil {
				return err
			}
			time.Sleep(time.Millisecond)
		}
	})
}

func strongNewest(ctx context.Context, c *client) error {
	replica, ok := c.store.(Replica)
	if !ok {
		return errors.ErrUnsupported
	}
	return checkNewest(replica.StrongNewest(ctx, newestCount))
}
