package sim

import (
	"time"

	"github.com/kindred-db/kindred/internal/kv"
)

// DiskSize is the size that every disk claims.
const DiskSize = 1000 << 20

// Disk is a kv.Engine whose syncs take time, and which can lose what they have not covered.
type Disk struct {
	*kv.Memory
	// SyncTime is the longest that a sync usually takes. Unless the disk is Steady, a few take fifty times that.
	SyncTime time.Duration
	Steady   bool
	// SyncRate and CommitRate, in bytes a second, add to a sync and to the round that commits a batch. Zero adds nothing.
	SyncRate, CommitRate int
	// User is the process whose rounds those are.
	User *Process
	// OnSync, if set, is called as each sync begins, from the task that asked for it.
	OnSync func()
	// Free is the space left, of DiskSize. Writes do not change it. With none, a sync waits.
	Free uint64

	world *World
	// states are the store after each batch, from the last that is durable. first numbers states[0].
	states []*kv.Memory
	first  int
	// unsynced is the bytes committed since the last sync began.
	unsynced int
}

// NewDisk returns an empty disk.
func (w *World) NewDisk() *Disk {
	return &Disk{Memory: kv.NewMemory(), SyncTime: time.Millisecond, Free: DiskSize, world: w, states: []*kv.Memory{kv.NewMemory()}}
}

type diskBatch struct {
	kv.Batch
	disk *Disk
}

// NewBatch implements kv.Engine.
func (d *Disk) NewBatch() kv.Batch { return diskBatch{d.Memory.NewBatch(), d} }

func (b diskBatch) Commit() error {
	b.disk.unsynced += b.Size()
	if p := b.disk.User; p != nil {
		p.busyUntil = max(p.busyUntil, p.world.now) + timeFor(b.Size(), b.disk.CommitRate)
	}
	err := b.Batch.Commit()
	b.disk.states = append(b.disk.states, b.disk.Clone())
	return err
}

// Sync implements kv.Engine. It covers only the batches committed before it began.
func (d *Disk) Sync() error {
	covered, took := d.first+len(d.states)-1, d.world.Between(d.SyncTime/10, d.SyncTime)
	if d.world.Chance(0.01) && !d.Steady {
		took *= 50
	}
	took += timeFor(d.unsynced, d.SyncRate)
	d.unsynced = 0
	if d.User != nil {
		took += max(d.User.busyUntil-d.world.now, 0)
	}
	if d.OnSync != nil {
		d.OnSync()
	}
	d.world.Sleep(took)
	for d.Free == 0 {
		d.world.Sleep(200 * time.Millisecond)
	}
	if covered > d.first {
		d.states, d.first = d.states[covered-d.first:], covered
	}
	return nil
}

// Space returns the free and the total bytes.
func (d *Disk) Space() (free, total uint64, err error) { return d.Free, DiskSize, nil }

// Unsynced is the number of batches that a power cut could lose.
func (d *Disk) Unsynced() int { return len(d.states) - 1 }

// AfterPowerCut returns the disk as it would be found, with the first kept of its unsynced batches.
func (d *Disk) AfterPowerCut(kept int) *Disk {
	state := d.states[kept]
	return &Disk{Memory: state.Clone(), SyncTime: d.SyncTime, Free: d.Free, SyncRate: d.SyncRate, CommitRate: d.CommitRate, world: d.world, states: []*kv.Memory{state.Clone()}}
}
