package txn

import (
	"context"

	"github.com/kindred-db/kindred/internal/base/wire"
	"github.com/kindred-db/kindred/internal/kv"
	"github.com/kindred-db/kindred/internal/model/entity"
)

// Google scatters its counters just as we do, so imported IDs are the very ones that
// the allocator would try first. Raising a floor under it reserves them all with one write.

// No allocator made an ID past highestFloor, and a floor that high would leave too few.
const highestFloor = entity.MaxCounter / 2

// ReserveImported keeps every ID in the keys' paths from being allocated.
func (a *IDAllocator) ReserveImported(ctx context.Context, keys []entity.Key) error {
	// The floor goes somewhat further than it must, so that a long import seldom moves it.
	const largestMargin = 1 << 32
	var floor uint64
	var singly []entity.Key
	for _, key := range keys {
		for ancestor := range key.Lineage() {
			if counter, scattered := entity.CounterOf(ancestor.ID()); scattered && counter < highestFloor {
				floor = max(floor, counter+1)
			} else if scattered {
				singly = append(singly, ancestor)
			}
		}
	}
	if floor > a.idFloor() {
		if err := a.member.RaiseIDFloor(ctx, floor+min(floor, largestMargin)); err != nil {
			return err
		}
	}
	if len(singly) == 0 {
		return nil
	}
	return a.Reserve(ctx, singly)
}

// FloorAfterRecovery returns a floor for the cluster that is made from a salvaged store, given the old one's. The register
// may be lost or stale, and the IDs of lost entities, or of none, leave no trace. So it goes far past every ID that does.
func FloorAfterRecovery(salvaged kv.Reader, floor uint64) (uint64, error) {
	// This is a quarter of a million leases, and a two-thousandth of all the counters.
	const margin = leaseSize << 18
	prefix := kv.Entities.Key("")
	err := kv.Scan(salvaged, prefix, func(row, _ []byte) error {
		for ancestor := range entity.Key(row[len(prefix):]).Lineage() {
			if counter, scattered := entity.CounterOf(ancestor.ID()); scattered && counter < highestFloor {
				floor = max(floor, counter)
			}
		}
		return nil
	})
	return floor + margin, err
}

// UnusedIDs returns a counter from which on none has been handed out or imported.
func (a *IDAllocator) UnusedIDs(ctx context.Context) (uint64, error) {
	value, _, err := a.register.Load(ctx)
	return a.firstUnused(value), err
}

func (a *IDAllocator) idFloor() uint64 { return a.member.Catalog().IDFloor }

const idRegister = "ids"

func (a *IDAllocator) firstUnused(register []byte) uint64 {
	return max(wire.NewReader(register).Uint(), a.idFloor(), 1)
}
