package txn

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/kindred-db/kindred/internal/base/dberr"
	"github.com/kindred-db/kindred/internal/base/sched"
	"github.com/kindred-db/kindred/internal/base/wire"
	"github.com/kindred-db/kindred/internal/model/entity"
	"github.com/kindred-db/kindred/placement"
	"github.com/kindred-db/kindred/raftgroup"
	"github.com/kindred-db/kindred/replica"
)

// leaseSize is how many counters a node takes from the cluster at a time. Those
// that it has not used when it stops are lost; there are 2^51 in all.
const leaseSize = 1 << 22

// IDAllocator hands out counters, each once in the life of the cluster.
type IDAllocator struct {
	env
	host   *raftgroup.Host
	member *placement.Member
	// register has the first counter that no node has leased.
	register     placement.Register
	proposer     *proposer
	admission    *admission
	scatterRoots bool
	quota        *rootQuota

	mu        sync.Mutex
	next, end uint64
	// leasing is set while one task gets a lease for all. leased tells the others when it is done.
	leasing bool
	leased  sched.Cond
}

func (a *IDAllocator) idle() bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	return !a.leasing
}

func (a *IDAllocator) nextID(ctx context.Context) (int64, error) {
	for {
		a.mu.Lock()
		a.next = max(a.next, a.idFloor())
		if a.next < a.end {
			counter := a.next
			a.next++
			a.mu.Unlock()
			return entity.ScatteredID(counter), nil
		}
		if a.leasing {
			a.mu.Unlock()
			if err := a.leased.Wait(ctx, a.sched, sched.Forever, a.idle); err != nil {
				return 0, err
			}
			continue
		}
		a.leasing = true
		a.mu.Unlock()

		first, err := a.lease(ctx)
		a.mu.Lock()
		a.leasing = false
		if err == nil {
			a.next, a.end = first, first+leaseSize
		}
		a.mu.Unlock()
		a.leased.Broadcast()
		if err != nil {
			// Whatever became of the lease, the caller's own work has not begun.
			return 0, dberr.New(dberr.Unavailable, "cannot allocate IDs now, so nothing was written: %v", whyStalled(a.host.Layout()[:raftgroup.SystemSlot+1], a.endpoint.Up))
		}
	}
}

// leaseEarly takes the first lease once the cluster is in reach, so that no client waits for it.
func (a *IDAllocator) leaseEarly(ctx context.Context) {
	for pause := time.Millisecond; sched.Sleep(ctx, a.sched, pause) == nil; pause = min(2*pause, time.Second) {
		if a.host.Layout()[raftgroup.SystemSlot].HasMajority(a.endpoint.Up) {
			_, _ = a.nextID(ctx) // If this fails, the first client tries again.
			return
		}
	}
}

func (a *IDAllocator) lease(ctx context.Context) (first uint64, err error) {
	for swapped := false; !swapped; {
		value, version, err := a.register.Load(ctx)
		if err != nil {
			return 0, err
		}
		first = a.firstUnused(value)
		if swapped, err = a.register.Swap(ctx, version, wire.AppendUint(nil, first+leaseSize)); err != nil {
			return 0, err
		}
	}
	return first, nil
}

// allocate completes the keys that lack an ID. It avoids the keys and groups that
// the commit names itself, which the check against stored entities cannot see.
func (a *IDAllocator) allocate(ctx context.Context, mutations []entity.Mutation) (err error) {
	if !slices.ContainsFunc(mutations, entity.Mutation.Incomplete) {
		return nil
	}
	named := map[entity.Key]bool{}
	for _, m := range mutations {
		if !m.IncompleteRoot() {
			named[m.Key], named[m.Key.Root()] = true, true
		}
	}
	for i := range mutations {
		m := &mutations[i]
		for root, open := m.IncompleteRoot(), m.Incomplete(); open; open = named[m.Key] {
			if *m, err = a.withNewID(ctx, *m, root); err != nil {
				return err
			}
		}
	}
	return nil
}

// withNewID gives a mutation a fresh ID. For a root it tries a few, to find a
// group whose home is this node if that may keep it, or else is up and so needs no election.
func (a *IDAllocator) withNewID(ctx context.Context, m entity.Mutation, root bool) (entity.Mutation, error) {
	const triesForOwn, triesForLive = 12, 16
	layout, keep := a.host.Layout(), root && a.mayKeep(m)
	for try := 1; ; try++ {
		id, err := a.nextID(ctx)
		if err != nil {
			return m, err
		}
		m = m.WithID(id)
		if !root || try == triesForLive {
			return m, nil
		}
		home := layout.Of(raftgroup.ID(m.Key)).HomeNode()
		if home == a.endpoint.ID() || ((!keep || try > triesForOwn) && a.endpoint.Up(home)) {
			return m, nil
		}
	}
}

// mayKeep needs no quota where every node stores everything.
func (a *IDAllocator) mayKeep(root entity.Mutation) bool {
	catalog := a.member.Catalog()
	return !a.scatterRoots && (len(catalog.Nodes) <= catalog.Factor || a.quota.take(root.Size()))
}

// NewIDs returns IDs that were never handed out. Any of them may be in use or reserved under some key.
func (a *IDAllocator) NewIDs(ctx context.Context, n int) ([]int64, error) {
	ids := make([]int64, n)
	for i := range ids {
		var err error
		if ids[i], err = a.nextID(ctx); err != nil {
			return nil, err
		}
	}
	return ids, nil
}

// Reserve keeps the keys' IDs from being allocated. A reservation lives in its
// key's group and is checked there, so it stands against IDs already leased.
func (a *IDAllocator) Reserve(ctx context.Context, keys []entity.Key) error {
	m := a.proposer.newCommit(replica.Owner{}, nil)
	for _, key := range keys {
		if entity.IsScattered(key.ID()) {
			p := m.part(key.Root())
			p.command.Op, p.command.Keys = replica.OpReserve, append(p.command.Keys, key)
		}
	}
	// Reservations need not be made together, so a call of any width keeps within the budget.
	for parts := range slices.Chunk(m.parts, groupLimit.Size/4) {
		taken, err := a.admission.admitWrite(ctx, load{groups: len(parts)}, true)
		if err != nil {
			return err
		}
		a.proposer.propose(ctx, parts)
		taken.release()
		if err := firstError(parts); err != nil {
			return err
		}
	}
	return nil
}
