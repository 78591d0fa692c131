// Package replica is what one node stores of its entity groups: entities, their
// index rows and replaced versions, locks and outcomes. It is the state machine
// that package raftgroup replicates.
//
// Applying a command depends only on the entry and on the group's replicated
// rows: never on a setting, a clock, or what this node has collected. History,
// the log of changes and index rows are derived. Of those only history is sent to other nodes.
//
// The words used here:
//
//   - A stamp is the time that the leader gave an entry.
//   - A prepare locks a group for a transaction, and a resolve commits or aborts it.
//   - A fence asks what came of a commit and, if nothing has, aborts it.
//   - An outcome is a commit's final result, which its group remembers until the
//     commit's ID expires. To tidy is to drop the outcomes that have.
//   - History is the versions that writes have replaced. To collect is to drop the old ones.
//   - To undo a change is to put back, for one query, the rows that it replaced.
//   - A view is the store at one instant, read as of some time. A snapshot is Raft's:
//     a group's rows, sent to a replica that is too far behind for the log.
package replica

import (
	"fmt"
	"sync/atomic"

	"github.com/kindred-db/kindred/internal/base/hlc"
	"github.com/kindred-db/kindred/internal/base/sched"
	"github.com/kindred-db/kindred/internal/kv"
	"github.com/kindred-db/kindred/internal/model/entity"
	"github.com/kindred-db/kindred/internal/model/index"
)

// Replica implements raftgroup.StateMachine, and serves reads to any task.
type Replica struct {
	Emptyings Emptyings

	engine kv.Engine
	sched  sched.Scheduler
	clock  *hlc.Clock

	locks    lockTable
	changes  changeLog
	undoings undoCache
	builds   builds
	usage    usageLog
	// collected says which replaced versions may be gone.
	collected atomic.Pointer[Horizon]
	imported  imports

	// stager is used only while applying.
	stager
	// applying is Apply's, which uses it again for each command.
	applying application
}

// stager makes the rows of entities.
type stager struct {
	indexer    index.Writer
	composites []index.Definition
	key, value []byte
}

// Open returns the replica that an engine holds.
func Open(engine kv.Engine, s sched.Scheduler, clock *hlc.Clock) (*Replica, error) {
	r := &Replica{engine: engine, sched: s, clock: clock, undoings: undoCache{engine: engine, sched: s, limits: defaultUndoLimits}}
	if err := r.loadLocks(); err != nil {
		return nil, fmt.Errorf("read the locks: %w", err)
	}
	if err := r.loadCollected(); err != nil {
		return nil, fmt.Errorf("read the history's horizon: %w", err)
	}
	if err := r.loadBuilds(); err != nil {
		return nil, fmt.Errorf("read the composite indexes: %w", err)
	}
	if err := r.loadUsageLog(); err != nil {
		return nil, fmt.Errorf("read the log of usage: %w", err)
	}
	if err := r.changes.load(engine); err != nil {
		return nil, fmt.Errorf("read the log of changes: %w", err)
	}
	return r, nil
}

// Start tells the replica that its clock has passed every write of earlier runs. It must be called before
// any view of the past is read. diskShort, if not nil, reports when a query must not take room in the store.
func (r *Replica) Start(diskShort func() bool) error {
	r.undoings.diskShort = diskShort
	batch := r.engine.NewBatch()
	r.changes.begin(batch, r.clock.Latest())
	if err := dropEarlierOverlays(batch, r.engine); err != nil {
		return err
	}
	return batch.Commit()
}

// Flushing implements raftgroup.StateMachine.
func (r *Replica) Flushing(w kv.Writer) {
	r.usage.flush(w)
	r.changes.flush(w)
}

// Flushed implements raftgroup.StateMachine.
func (r *Replica) Flushed() {
	r.locks.publishReleases()
	r.changes.grown.Broadcast()
	if r.builds.changed {
		r.builds.publish()
	}
}

func readEntity(from kv.Reader, key entity.Key) (*entity.Stored, error) {
	value, found, err := from.Get(kv.Entities.Key(string(key)))
	if err != nil || !found {
		return nil, err
	}
	return decodeEntity(key, value)
}

func decodeEntity(key entity.Key, value []byte) (*entity.Stored, error) {
	stored, err := entity.DecodeStored(value)
	if err != nil {
		return nil, fmt.Errorf("entity %s: %w", key, err)
	}
	return &stored, nil
}

// putEntity stages a change to an entity in the store. Either version may be nil.
func (r *Replica) putEntity(w kv.Writer, key entity.Key, before, after *entity.Stored) (indexRows int, err error) {
	if indexRows, err = r.stageRows(w, key, before, after); err == nil {
		r.noteExplosions(w, key)
		r.count(key, before, after)
	}
	if len(r.usage.staged) > maxUsageRow {
		r.usage.flush(w)
	}
	if after != nil {
		r.noteChange(w, key, hlc.Timestamp(after.Version))
	}
	return indexRows, err
}

// stageRows stages an entity's row and its index rows together, so that no reader sees one without the other.
func (s *stager) stageRows(w kv.Writer, key entity.Key, before, after *entity.Stored) (indexRows int, err error) {
	s.key = append(append(s.key[:0], byte(kv.Entities)), key...)
	if after == nil {
		w.Delete(s.key)
	} else {
		s.value = after.Append(s.value[:0])
		w.Set(s.key, s.value)
	}
	return s.indexer.Update(w, key, before, after, s.composites)
}
