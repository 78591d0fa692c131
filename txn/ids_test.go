package txn_test

import (
	"slices"
	"testing"
	"time"

	"github.com/kindred-db/kindred/internal/model/entity"
	"github.com/kindred-db/kindred/txn"
)

func (r *rig) nextCounter(via int) uint64 {
	ids, err := r.at(via).IDs.NewIDs(r.ctx, 1)
	r.ok(err)
	counter, _ := entity.CounterOf(ids[0])
	return counter
}

func TestNoIDIsHandedOutTwice(t *testing.T) {
	simulate(t, classic, func(r *rig) {
		var counters []uint64
		for range 2 {
			for i := range r.Machines {
				counters = append(counters, r.nextCounter(i), r.nextCounter(i))
				r.CutPower(i)
				r.ok(r.Heal())
			}
		}
		slices.Sort(counters)
		unused, err := r.at(0).IDs.UnusedIDs(r.ctx)
		if len(slices.Compact(slices.Clone(counters))) != len(counters) || unused <= slices.Max(counters) || err != nil {
			t.Errorf("handed out %v, and unused from %d, with %v", counters, unused, err)
		}
	})
}

func TestAnImportRaisesTheFloorUnderEveryLease(t *testing.T) {
	simulate(t, classic, func(r *rig) {
		const imported = 1 << 30
		r.nextCounter(1)
		r.ok(r.at(0).IDs.ReserveImported(r.ctx, []entity.Key{key(entity.ScatteredID(imported))}))
		if got := r.nextCounter(1); got <= imported {
			t.Errorf("counter %d was handed out after the import of %d", got, imported)
		}
	})
}

func TestACommitPassesOverAReservedID(t *testing.T) {
	simulate(t, classic, func(r *rig) {
		r.World.Sleep(time.Second)
		var reserved []entity.Key
		next := r.nextCounter(0) + 1
		for i := range uint64(16) {
			reserved = append(reserved, key(entity.ScatteredID(next+i)))
		}
		r.ok(r.at(1).IDs.Reserve(r.ctx, reserved))
		fresh := r.mutations(insert(0))
		r.ok(errOf(r.at(0).Committer.CommitNonTransactional(r.ctx, fresh)))
		if slices.Contains(reserved, fresh[0].Key) || r.version(0, txn.Consistency{}, fresh[0].Key.ID()) == 0 {
			t.Errorf("%s is reserved, or was not written", fresh[0].Key)
		}
	})
}

func TestARegisterSwapsOnlyFromItsLatestVersion(t *testing.T) {
	simulate(t, classic, func(r *rig) {
		for i, want := range []bool{true, false} {
			if swapped, err := r.Machines[i].Node.Store.Register("r").Swap(r.ctx, 0, []byte{byte(i)}); swapped != want || err != nil {
				t.Errorf("swap %d gave %v, with %v", i, swapped, err)
			}
		}
		if value, version, err := r.Machines[2].Node.Store.Register("r").Load(r.ctx); string(value) != "\x00" || version == 0 || err != nil {
			t.Errorf("loaded %q at version %d, with %v", value, version, err)
		}
	})
}
