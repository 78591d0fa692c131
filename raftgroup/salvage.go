package raftgroup

import (
	"fmt"
	"slices"

	"github.com/kindred-db/kindred/internal/base/hlc"
	"github.com/kindred-db/kindred/internal/kv"
	"github.com/kindred-db/kindred/raftgroup/internal/logstore"
	"github.com/kindred-db/kindred/raftgroup/internal/raftlog"
	"github.com/kindred-db/kindred/raftgroup/internal/retire"
	"github.com/kindred-db/kindred/raftgroup/internal/seating"
	"github.com/kindred-db/kindred/raftgroup/internal/transfer"
)

// Remains are the store of a node whose cluster has lost its majority.
type Remains struct {
	kv.Reader
	// Void says of a slot that the node's unapplied entries are known never to have been committed.
	Void func(slot int) bool
}

// SeatsTaken says, for each slot, which seat a stopped node had taken, or 0.
func SeatsTaken(store kv.Reader, slots int) ([]Seat, error) {
	all, err := logstore.ReadHoldings(store)
	seats := make([]Seat, slots)
	for i, held := range all {
		if held.Stage == seating.Seated {
			seats[i] = held.Seat
		}
	}
	return seats, err
}

// Salvage fills an empty store with the most advanced copy of each group that
// some remains have. It applies the most advanced log too, since an entry that
// one survivor has may have been acknowledged with the help of a lost node.
type Salvage struct {
	Engine  kv.Engine
	Machine StateMachine
	Clock   *hlc.Clock
	Layout  Layout
	// Omit is a group to leave out.
	Omit ID

	store  *logstore.Store
	groups int
}

// Run returns the number of groups. Every seat of a new cluster may start from a copy of the store.
func (s *Salvage) Run(all []Remains) (groups int, err error) {
	if s.store, err = logstore.Open(s.Engine, s.Clock, s.Machine); err != nil {
		return 0, err
	}
	for _, from := range all {
		bound, err := logstore.ReadBound(from)
		if err != nil {
			return 0, err
		}
		s.Clock.Observe(bound)
	}
	best := raftlog.MostAdvanced{}
	usable, err := s.usableGroups(all)
	if err != nil {
		return 0, err
	}
	for i, from := range all {
		if err := s.take(from, usable[i], best); err != nil {
			return 0, err
		}
	}
	for _, id := range best.Groups() {
		if err := s.applyLog(id, best[id]); err != nil {
			return 0, fmt.Errorf("apply the log of group %q: %w", id, err)
		}
	}
	logstore.StageBound(s.store.Batch(), s.Clock.Now())
	return s.groups, s.store.Flush()
}

// usableGroups says which groups to take from each of some remains. A group that was reclaimed
// may have been born again since, and its earlier life would pass for the more advanced. So older rows count only where no seat's are left.
func (s *Salvage) usableGroups(all []Remains) (usable []func(ID) bool, err error) {
	anyCurrent := make([]bool, len(s.Layout))
	for _, from := range all {
		held, err := logstore.ReadHoldings(from)
		if err != nil {
			return nil, err
		}
		retired, err := retire.Load(from)
		if err != nil {
			return nil, err
		}
		current, due := make([]bool, len(s.Layout)), make([]bool, len(s.Layout))
		for _, list := range slices.DeleteFunc(retired.Lists(), func(l Retirement) bool { return !l.Reclaimed(s.Layout) }) {
			due[list.Slot] = true
		}
		for i, slot := range s.Layout {
			current[i] = slot.Reclaimed == 0 || due[i] || (i < len(held) && held[i].Reclaimed == slot.Reclaimed)
			anyCurrent[i] = anyCurrent[i] || (current[i] && i < len(held) && held[i].Stage == seating.Seated)
		}
		usable = append(usable, func(id ID) bool {
			i := s.Layout.Index(id)
			return id != s.Omit && (current[i] || !anyCurrent[i]) && (!due[i] || !retired.Has(id))
		})
	}
	return usable, nil
}

// take copies the groups in which some remains are ahead, and offers their logs.
func (s *Salvage) take(from Remains, usable func(ID) bool, best raftlog.MostAdvanced) error {
	if err := ScanGroups(from, "", "", func(g StoredGroup) error {
		theirs, err := g.Record()
		if err != nil || theirs.Installing != 0 || !usable(g.ID) {
			return err
		}
		return s.copyGroup(from, g.ID, theirs)
	}); err != nil {
		return err
	}
	tails, err := logstore.ReadTails(from, s.Layout)
	if err != nil {
		return err
	}
	for id, t := range tails {
		if usable(id) && !from.Void(s.Layout.Index(id)) {
			best.Offer(id, t)
		}
	}
	return s.store.Flush()
}

// save writes a record that leaves the first seat leading, as at a birth. That is safe because every seat starts alike.
func (s *Salvage) save(id ID, applied Position, state []byte, stored bool) {
	now := s.Clock.Now()
	s.Machine.LacksHistory(s.store.Batch(), id, now)
	s.store.StageRecord(id, &Record{Term: applied.Term, Vote: FirstSeat, Lead: FirstSeat, Applied: applied, HistoryFrom: now, State: state})
	if !stored {
		s.groups++
	}
}

func (s *Salvage) copyGroup(from kv.Reader, id ID, theirs Record) error {
	const chunkBytes = 1 << 20
	ours, stored, err := logstore.FindRecord(s.Engine, id)
	if err != nil || theirs.Applied.Index <= ours.Applied.Index {
		return err
	}
	var held kv.Reader
	if stored {
		held = s.Engine
	}
	var chunk Chunk
	for more := true; more; more = len(chunk.End) > 0 {
		if chunk, err = transfer.ReadChunk(from, s.Machine, id, chunk.End, chunkBytes); err != nil {
			return err
		}
		var resume []byte
		for done := false; !done; done = resume == nil {
			resume, err = s.Machine.Import(s.store.Batch(), held, id, chunk.From(resume))
			if err == nil && (resume != nil || s.store.Batch().Size() > chunkBytes) {
				err = s.store.Flush()
			}
			if err != nil {
				return err
			}
		}
	}
	s.save(id, theirs.Applied, theirs.State, stored)
	return nil
}

func (s *Salvage) applyLog(id ID, t raftlog.Tail) error {
	record, stored, err := logstore.FindRecord(s.Engine, id)
	entries := t.Following(record.Applied)
	if err != nil || len(entries) == 0 {
		return err
	}
	for _, e := range entries {
		if len(e.Command()) == 0 {
			continue
		}
		applied, err := s.Machine.Apply(s.store.Batch(), id, record.State, e.Stamp(), e.Command(), false)
		if err != nil {
			return err
		}
		record.State = applied.State
		if err := s.store.Flush(); err != nil {
			return err
		}
	}
	s.save(id, t.Last(), record.State, stored)
	return nil
}
