package proposal

import (
	"fmt"
	"maps"
	"testing"
	"time"

	"github.com/kindred-db/kindred/internal/base/hlc"
	"github.com/kindred-db/kindred/raftgroup/internal/raftlog"
)

// leader is a queue with a log, and a gate that has so many turns.
type leader struct {
	Queue
	t       *testing.T
	log     []raftlog.Entry
	applied uint64
	clock   hlc.Timestamp
	floor   hlc.Timestamp
	turns   int
	noGate  bool
	replies Replies
}

func (l *leader) NewGate() Gate {
	if l.noGate {
		return nil
	}
	return l
}

func (l *leader) Take(time.Duration) time.Duration {
	if l.turns == 0 {
		return time.Second
	}
	l.turns--
	return 0
}

func (l *leader) Refund() { l.turns++ }

func (l *leader) Floor() hlc.Timestamp { return l.floor }

func (l *leader) Stamp() hlc.Timestamp {
	l.clock++
	return l.clock
}

func (l *leader) Log() (raftlog.Position, bool) {
	return raftlog.Position{Term: 1, Index: uint64(len(l.log))}, l.applied == uint64(len(l.log))
}

func (l *leader) Append(data [][]byte) uint64 {
	first := uint64(len(l.log)) + 1
	for _, one := range data {
		l.log = append(l.log, raftlog.Entry{Data: one})
	}
	return first
}

// submit admits what it can of some submissions from node 1, whose commands are their IDs.
func (l *leader) submit(all ...Submission) {
	for _, sub := range all {
		sub.Command = fmt.Append(nil, sub.ID)
		l.Add(1, sub, 1, 0)
	}
	l.Admit(0, l, &l.replies)
}

func (l *leader) apply(index uint64, charged bool) {
	l.applied = index
	l.Applied(raftlog.Position{Term: 1, Index: index}, nil, charged, &l.replies)
}

type verdicts map[uint64]Verdict

// want checks the log's commands, and the answers since the last call.
func (l *leader) want(log string, answers verdicts) {
	l.t.Helper()
	var commands string
	for i, e := range l.log {
		commands += string(e.Command())
		if i > 0 && e.Stamp() <= l.log[i-1].Stamp() {
			l.t.Errorf("the stamps do not rise at entry %d", i+1)
		}
	}
	got := verdicts{}
	for _, reply := range l.replies {
		got[reply.ID] = reply.Verdict
	}
	l.replies = nil
	if commands != log || !maps.Equal(got, answers) {
		l.t.Fatalf("the log is %q and the answers %v, want %q and %v", commands, got, log, answers)
	}
}

func TestASubmissionIsAnsweredWhenItsOwnEntryIsApplied(t *testing.T) {
	l := &leader{t: t}
	l.Append([][]byte{nil})
	l.submit(Submission{ID: 1}, Submission{ID: 2})
	l.apply(1, false)
	l.want("12", nil)
	l.apply(2, false)
	l.want("12", verdicts{1: Done})
	if l.Idle(0) {
		t.Error("the queue is idle with an entry pending")
	}
}

func TestASubmissionThatBeganBelowTheFloorIsRefused(t *testing.T) {
	l := &leader{t: t, floor: 10}
	l.submit(Submission{ID: 1, Begun: 9}, Submission{ID: 2, Begun: 10}, Submission{ID: 3})
	l.want("23", verdicts{1: TooOld})
}

func TestAResentSubmissionKeepsItsPlace(t *testing.T) {
	l := &leader{t: t}
	l.submit(Submission{ID: 1}, Submission{ID: 2, Turn: WaitTurn})
	l.want("1", verdicts{2: Queued})
	l.submit(Submission{ID: 1, Resent: true}, Submission{ID: 2, Turn: WaitTurn, Resent: true})
	l.want("1", verdicts{2: Queued})
	l.turns = 2
	l.submit()
	l.want("12", nil)
	if !l.Add(2, Submission{ID: 1, Resent: true}, 1, 0) {
		t.Error("another node's submission was taken for the same one")
	}
}

func TestTheGateAdmitsInOrderAndGetsBackAnUnusedTurn(t *testing.T) {
	l := &leader{t: t, turns: 1}
	l.submit(Submission{ID: 1, Turn: WaitTurn}, Submission{ID: 2, Turn: WaitTurn}, Submission{ID: 3, Turn: WaitTurn}, Submission{ID: 4})
	l.want("14", verdicts{2: Queued, 3: Queued})
	l.apply(1, false)
	l.submit()
	l.want("142", verdicts{1: Done})
	l.Expire(Patience-1, &l.replies)
	l.want("142", nil)
	l.Expire(Patience, &l.replies)
	l.want("142", verdicts{3: OutOfTurns})
}

func TestATurnTakenAheadKeepsTheGateAndCanBeReturned(t *testing.T) {
	l := &leader{t: t, turns: 1}
	l.submit(Submission{ID: 1, Turn: TurnOnly})
	l.want("", verdicts{1: Done})
	if l.turns != 0 || l.Idle(Patience) || !l.Idle(time.Hour) {
		t.Errorf("%d turns are left, or the gate is not kept for a while", l.turns)
	}
	l.submit(Submission{ID: 2, Turn: ReturnTurn}, Submission{ID: 3, Turn: WaitTurn})
	l.want("3", verdicts{2: Done})
}

func TestANewTermGivesUpOnTheLogAndOnTheGate(t *testing.T) {
	l := &leader{t: t, turns: 2}
	l.submit(Submission{ID: 1, Turn: WaitTurn})
	l.TermEnded(&l.replies)
	l.apply(1, true) // It may be another leader's entry.
	l.want("1", verdicts{1: GaveUp})
	l.noGate = true
	l.submit(Submission{ID: 2, Turn: WaitTurn})
	l.want("1", verdicts{2: Queued})
	l.Expire(Patience, &l.replies)
	l.want("1", verdicts{2: GaveUp})
}

func TestASubmissionInsistsOnOneElection(t *testing.T) {
	l := &leader{t: t}
	l.Add(1, Submission{ID: 1}, 1, 0)
	l.Add(1, Submission{ID: 2, Insist: true}, 1, 0)
	l.Redirect(1, 3, &l.replies)
	l.want("", verdicts{1: Redirect})
	l.Redirect(2, 3, &l.replies)
	l.want("", verdicts{2: Redirect})
}
