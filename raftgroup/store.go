package raftgroup

import (
	"context"
	"time"

	"github.com/kindred-db/kindred/internal/base/hlc"
	"github.com/kindred-db/kindred/internal/base/sched"
	"github.com/kindred-db/kindred/internal/base/wire"
	"github.com/kindred-db/kindred/internal/kv"
)

// boundLead is how far ahead of the clock its stored bound is set. A restart
// moves the clock to the bound, so a very quick one waits this long at most.
const boundLead = 200 * time.Millisecond

var (
	boundKey     = kv.Meta.Key("clock-bound")
	keptBytesKey = kv.Meta.Key("kept-bytes")
	syncsKey     = kv.Meta.Key("syncs")
)

// store is the loop's way to the disk. Writes become visible at each flush, and
// durable a generation at a time, while the loop goes on with other groups.
type store struct {
	batch kv.Batch
	// flushes counts flushes from 1, so that a group can tell if its writes are visible yet.
	flushes uint64
	// changed are the groups whose records the next flush writes.
	changed    []*group
	key, value []byte

	// open collects what the next sync will release; syncing is the one under way.
	open, syncing *generation
	syncWanted    sched.Signal

	// The node acknowledges no stamp and confirms no time above durableBound.
	stagedBound, durableBound hlc.Timestamp
	// keptBytes totals every group's keptLog.
	keptBytes, storedKeptBytes uint64
	// syncs counts the syncs that have backed a promise. Peers remember it, and so can tell an old copy of this disk.
	syncs uint64
}

// generation is the work that waits for one sync.
type generation struct {
	groups []*group
	frames outboxes
	then   []func()
	bound  hlc.Timestamp
	// syncs is the store's count with this one, or zero if it backs no promise.
	syncs uint64
}

func (h *Host) readCounter(key []byte) uint64 {
	value, _, err := h.Engine.Get(key)
	check(err)
	return wire.NewReader(value).Uint()
}

func (h *Host) openStore() {
	// What a killed process wrote may be readable and yet not on disk.
	check(h.Engine.Sync())
	bound, kept := hlc.Timestamp(h.readCounter(boundKey)), h.readCounter(keptBytesKey)
	// Starting from a bound that is still to come would push the whole cluster's clock ahead.
	if early := bound.Sub(hlc.FromTime(h.Sched.Wall())); early > 0 {
		_ = sched.Sleep(context.Background(), h.Sched, min(early, boundLead)) // It cannot be cut short.
	}
	h.Clock.Observe(bound)
	h.store = store{
		batch: h.Engine.NewBatch(), flushes: 1, syncWanted: h.Sched.NewSignal(),
		stagedBound: bound, durableBound: bound, keptBytes: kept, storedKeptBytes: kept, syncs: h.readCounter(syncsKey),
	}
}

// ReadSyncs returns how many syncs that backed a promise a store has made.
func ReadSyncs(store kv.Reader) (uint64, error) {
	value, _, err := store.Get(syncsKey)
	return wire.NewReader(value).Uint(), err
}

// afterSync returns the generation that will be released once everything staged so far is durable.
func (h *Host) afterSync() *generation {
	if h.store.open == nil {
		h.store.open = &generation{}
	}
	return h.store.open
}

// confirmed reports whether the node may promise now never to stamp at or below t.
// If not, it may after the next sync. It renews the bound early, so that few have to wait.
func (h *Host) confirmed(t hlc.Timestamp) bool {
	if t.Add(boundLead/2) > h.store.stagedBound {
		h.afterSync()
	}
	return t <= h.store.durableBound
}

// touch notes that the group's record has changed.
func (h *Host) touch(g *group) {
	if !g.changed {
		g.changed = true
		h.store.changed = append(h.store.changed, g)
	}
}

func (h *Host) stageRecord(group ID, record *Record) {
	s := &h.store
	s.key, s.value = append(append(s.key[:0], byte(kv.Records)), group...), record.append(s.value[:0])
	s.batch.Set(s.key, s.value)
	if len(h.watches) > 0 {
		h.noteChange(group)
	}
}

// flush makes everything staged visible.
func (h *Host) flush() {
	s := &h.store
	for i, g := range s.changed {
		h.stageRecord(g.id, &g.Record)
		g.changed, s.changed[i] = false, nil
	}
	s.changed = s.changed[:0]
	h.journal.stage(s.batch)
	h.Machine.Flushing(s.batch)
	if s.keptBytes != s.storedKeptBytes {
		s.batch.Set(keptBytesKey, wire.AppendUint(nil, s.keptBytes))
		s.storedKeptBytes = s.keptBytes
	}
	if now := h.Clock.Latest(); s.open != nil && now.Add(boundLead/2) > s.stagedBound {
		s.stagedBound = now.Add(boundLead)
		s.batch.Set(boundKey, wire.AppendUint(nil, s.stagedBound))
	}
	if s.open != nil && s.open.syncs == 0 && len(s.open.groups) > 0 {
		s.syncs++
		s.open.syncs = s.syncs
		s.batch.Set(syncsKey, wire.AppendUint(nil, s.syncs))
	}
	if s.batch.Size() > 0 {
		check(s.batch.Commit())
		h.Machine.Flushed()
	}
	s.flushes++
}

// startSync follows a flush.
func (h *Host) startSync() {
	if s := &h.store; s.open != nil && s.syncing == nil {
		s.open.bound = s.stagedBound
		s.open, s.syncing = nil, s.open
		s.syncWanted.Notify()
	}
}

func (h *Host) runSyncs(ctx context.Context) {
	for h.store.syncWanted.Wait(ctx, sched.Forever) == nil {
		err := h.Engine.Sync()
		h.postSized(func() {
			check(err)
			h.synced()
		}, 0, true)
	}
}

func (h *Host) synced() {
	gen := h.store.syncing
	h.store.syncing, h.store.durableBound = nil, gen.bound
	h.Counters.Syncs.Add(1)
	if gen.syncs != 0 {
		h.Endpoint.Witness.Synced(gen.syncs)
	}
	for _, g := range gen.groups {
		g.syncing = false
		h.release(g)
		h.stir(g)
	}
	h.outboxes.take(&gen.frames)
	for _, do := range gen.then {
		do()
	}
}
