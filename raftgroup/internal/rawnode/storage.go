package rawnode

import (
	"fmt"

	"go.etcd.io/raft/v3/raftpb"

	"github.com/kindred-db/kindred/raftgroup/internal/raftlog"
)

// storage is a Node as raft reads it. It implements raft.Storage.
type storage Node

func (s *storage) InitialState() (*raftpb.HardState, *raftpb.ConfState, error) {
	state := s.log.RaftState()
	hard := &raftpb.HardState{Term: &s.startTerm, Commit: new(s.base + state.Applied.Index)}
	if s.startTerm == state.Term {
		hard.Vote = new(uint64(state.Vote))
	}
	return hard, voters(state.Seats), nil
}

func (s *storage) FirstIndex() (uint64, error) { return s.base + s.log.FirstIndex(), nil }
func (s *storage) LastIndex() (uint64, error)  { return s.base + s.log.LastIndex(), nil }

// Term relies on raft to have checked the bounds.
func (s *storage) Term(shifted uint64) (uint64, error) { return s.log.RaftTerm(shifted - s.base), nil }

func (s *storage) Entries(lo, hi, maxSize uint64) ([]*raftpb.Entry, error) {
	const overhead = 24
	var entries []*raftpb.Entry
	size := uint64(0)
	for index := lo; index < hi; index++ {
		e := s.log.RaftEntry(index - s.base)
		size += uint64(len(e.Data)) + overhead
		if size > maxSize && index > lo {
			break
		}
		entries = append(entries, raftEntry(e.Term, index, e.Data))
	}
	return entries, nil
}

// Snapshot has no data, since the rows are streamed apart from raft's message.
func (s *storage) Snapshot() (*raftpb.Snapshot, error) {
	return (*Node)(s).snapshotAt(s.log.RaftState().Applied), nil
}

func (n *Node) snapshotAt(p raftlog.Position) *raftpb.Snapshot {
	return &raftpb.Snapshot{Metadata: &raftpb.SnapshotMetadata{ConfState: voters(n.log.RaftState().Seats), Index: new(n.base + p.Index), Term: &p.Term}}
}

func voters(seats int) *raftpb.ConfState {
	ids := make([]uint64, seats)
	for i := range ids {
		ids[i] = uint64(i + 1)
	}
	return &raftpb.ConfState{Voters: ids, AutoLeave: new(false)}
}

// quietLogger drops raft's commentary, which has no group's name in it.
type quietLogger struct{}

func (quietLogger) Debug(...any)                      {}
func (quietLogger) Debugf(string, ...any)             {}
func (quietLogger) Info(...any)                       {}
func (quietLogger) Infof(string, ...any)              {}
func (quietLogger) Warning(...any)                    {}
func (quietLogger) Warningf(string, ...any)           {}
func (quietLogger) Error(...any)                      {}
func (quietLogger) Errorf(string, ...any)             {}
func (quietLogger) Fatal(args ...any)                 { panic(fmt.Sprint(args...)) }
func (quietLogger) Fatalf(format string, args ...any) { panic(fmt.Sprintf(format, args...)) }
func (quietLogger) Panic(args ...any)                 { panic(fmt.Sprint(args...)) }
func (quietLogger) Panicf(format string, args ...any) { panic(fmt.Sprintf(format, args...)) }
