package logstore

import (
	"time"

	"github.com/kindred-db/kindred/internal/base/hlc"
	"github.com/kindred-db/kindred/internal/base/wire"
	"github.com/kindred-db/kindred/internal/kv"
)

// A node that confirms a read time promises never to stamp at or below it. A crash must not undo
// that, so the node stores a bound ahead of its clock, confirms no time above the bound that is
// durable, and restarts its clock from there.

// BoundLead is how far ahead of the clock its stored bound is set.
const BoundLead = 200 * time.Millisecond

var (
	boundKey = kv.Meta.Key("clock-bound")
	syncsKey = kv.Meta.Key("syncs")
)

// syncs plans the store's syncs, of which one runs at a time.
type syncs struct {
	clock         *hlc.Clock
	next, running syncPlan

	stagedBound, durableBound hlc.Timestamp
	// promises counts the syncs that have backed a vote or an acknowledgement.
	// Peers remember it, and so can tell an old copy of this disk.
	promises uint64
}

type syncPlan struct {
	wanted, backsPromise bool
	bound                hlc.Timestamp
	// promises is the count with this sync, once that is staged.
	promises uint64
}

func (s *syncs) stage(w kv.Writer) {
	if now := s.clock.Latest(); s.next.wanted && now.Add(BoundLead/2) > s.stagedBound {
		s.stagedBound = now.Add(BoundLead)
		StageBound(w, s.stagedBound)
	}
	if s.next.backsPromise && s.next.promises == 0 {
		s.promises++
		s.next.promises = s.promises
		w.Set(syncsKey, wire.AppendUint(nil, s.promises))
	}
}

// RequestSync asks for everything staged by the next BeginSync to be made durable.
func (s *Store) RequestSync() { s.syncs.next.wanted = true }

// RequestPromise is RequestSync for writes that another node will be told of, and rely on.
func (s *Store) RequestPromise() { s.syncs.next.wanted, s.syncs.next.backsPromise = true, true }

// BeginSync follows a flush. It reports whether the caller must now sync the engine, and then call EndSync.
func (s *Store) BeginSync() bool {
	if !s.syncs.next.wanted || s.syncs.running.wanted {
		return false
	}
	s.syncs.running, s.syncs.next = s.syncs.next, syncPlan{}
	s.syncs.running.bound = s.syncs.stagedBound
	return true
}

// EndSync returns the new count of syncs that have backed a promise, or zero if this one backed none.
func (s *Store) EndSync() (promises uint64) {
	ended := s.syncs.running
	s.syncs.running, s.syncs.durableBound = syncPlan{}, ended.bound
	return ended.promises
}

// Confirmed reports whether the node may promise now never to stamp at or below t.
// If not, it may after the next sync. It renews the bound early, so that few have to wait.
func (s *Store) Confirmed(t hlc.Timestamp) bool {
	if t.Add(BoundLead/2) > s.syncs.stagedBound {
		s.RequestSync()
	}
	return t <= s.syncs.durableBound
}

// Bound returns the clock's durable bound.
func (s *Store) Bound() hlc.Timestamp { return s.syncs.durableBound }

// RenewBound asks for a sync if the bound is older than a time.
func (s *Store) RenewBound(olderThan hlc.Timestamp) {
	if s.syncs.stagedBound < olderThan {
		s.RequestSync()
	}
}

// StageBound sets the time that a node's clock will restart from.
func StageBound(w kv.Writer, bound hlc.Timestamp) { w.Set(boundKey, wire.AppendUint(nil, bound)) }

// ReadBound returns what StageBound set, or zero.
func ReadBound(from kv.Reader) (hlc.Timestamp, error) {
	bound, err := readCounter(from, boundKey)
	return hlc.Timestamp(bound), err
}

// ReadSyncs returns how many syncs that backed a promise a store has made.
func ReadSyncs(from kv.Reader) (uint64, error) { return readCounter(from, syncsKey) }
