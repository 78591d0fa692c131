package node

import (
	"errors"
	"fmt"

	"github.com/kindred-db/kindred/internal/base/hlc"
	"github.com/kindred-db/kindred/internal/base/sched"
	"github.com/kindred-db/kindred/internal/kv"
	"github.com/kindred-db/kindred/placement"
	"github.com/kindred-db/kindred/raftgroup"
	"github.com/kindred-db/kindred/replica"
	"github.com/kindred-db/kindred/txn"
)

// catalogRegister is the register that has the catalog.
const catalogRegister = "catalog"

// Examine says what the stores of some stopped nodes amount to. It changes nothing.
func Examine(survivors []placement.Survivor) (*placement.Wreck, error) {
	for _, s := range survivors {
		_, err := readFormat(s.Store)
		if err := errors.Join(err, placement.CheckBoundLevel(s.Store, placement.SupportedLevels())); err != nil {
			return nil, fmt.Errorf("%s: %w", s.Name, err)
		}
	}
	return placement.Examine(survivors)
}

// Recovered says what a recovery found.
type Recovered struct {
	Groups int `json:"Groups"`
	// Locks belong to prepared transactions. The new cluster decides those as it starts,
	// as it would after any crash: each commits if every one of its groups has its prepare.
	Locks int `json:"Locks"`
}

// Recover makes a new cluster from a wreck, in empty stores, one for each copy that the cluster keeps.
func Recover(wreck *placement.Wreck, stores []kv.Engine, s sched.Scheduler) (found Recovered, err error) {
	first, clock := stores[0], hlc.New(s)
	if err := migrate(first); err != nil {
		return found, err
	}
	machine, err := replica.Open(first, s, clock)
	if err != nil {
		return found, err
	}
	machine.DivideBy(wreck.Catalog.Slots)
	salvage := raftgroup.Salvage{
		Engine: first, Machine: machine, Clock: clock, Layout: wreck.Catalog.Slots, Omit: raftgroup.ID(txn.RegisterKey(catalogRegister)),
	}
	if found.Groups, err = salvage.Run(wreck.Remains); err != nil {
		return found, err
	}
	found.Locks = machine.LockCount()
	idFloor, err := txn.FloorAfterRecovery(first, wreck.Catalog.IDFloor)
	if err != nil {
		return found, err
	}
	for _, store := range stores[1:] {
		if err := copyRows(first, store); err != nil {
			return found, err
		}
	}
	return found, wreck.Refound(stores, idFloor, s)
}

func copyRows(from kv.Reader, to kv.Engine) error {
	const batchBytes = 4 << 20
	batch := to.NewBatch()
	err := kv.Scan(from, nil, func(key, value []byte) error {
		batch.Set(key, value)
		if batch.Size() > batchBytes {
			return batch.Commit()
		}
		return nil
	})
	return errors.Join(err, batch.Commit())
}
