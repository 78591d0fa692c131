package proposal

import (
	"slices"
	"time"

	"github.com/kindred-db/kindred/internal/base/hlc"
	"github.com/kindred-db/kindred/internal/peer"
	"github.com/kindred-db/kindred/raftgroup/internal/raftlog"
	"github.com/kindred-db/kindred/raftgroup/internal/seating"
)

// Reply is an answer, and the node to send it to.
type Reply struct {
	To peer.NodeID
	Answer
}

// Replies collects what a Queue wants sent.
type Replies []Reply

func (out *Replies) add(to *queued, a Answer) {
	a.ID = to.ID
	*out = append(*out, Reply{to.origin, a})
}

type queued struct {
	Submission
	origin peer.NodeID
	// term is the group's when the submission arrived. Insisting ends with it.
	term    uint64
	arrived time.Duration
	// told says that the origin has been answered Queued.
	told  bool
	index uint64
}

// Queue has the submissions to one group at one seat. The zero value is empty.
type Queue struct {
	// waiting are not yet in the log. pending are in it, in order, and all of the present term.
	waiting, pending []*queued
	gate             Gate
	// gateUntil is how long the gate must be kept, for turns that the log does not show yet.
	gateUntil  time.Duration
	reassureAt time.Duration
}

// HasWaiting reports whether any submission is not yet in the log.
func (q *Queue) HasWaiting() bool { return len(q.waiting) > 0 }

// Idle reports whether the queue may be thrown away.
func (q *Queue) Idle(now time.Duration) bool {
	return len(q.waiting)+len(q.pending) == 0 && now >= q.gateUntil
}

// Add takes a submission that arrived in a term, and reports whether it is new here.
func (q *Queue) Add(origin peer.NodeID, sub Submission, term uint64, now time.Duration) bool {
	if sub.Resent {
		same := func(other *queued) bool { return other.origin == origin && other.ID == sub.ID }
		if i := slices.IndexFunc(q.waiting, same); i >= 0 {
			q.waiting[i].told = false // Our word that it waits was lost.
			return false
		}
		if slices.ContainsFunc(q.pending, same) {
			return false
		}
	}
	q.waiting = append(q.waiting, &queued{Submission: sub, origin: origin, term: term, arrived: now})
	return true
}

// Redirect sends the waiting submissions on to the leader of a term, but for those that insist on an election.
func (q *Queue) Redirect(term uint64, lead seating.Seat, out *Replies) {
	q.waiting = slices.DeleteFunc(q.waiting, func(sub *queued) bool {
		if sub.Insist && sub.term == term {
			return false
		}
		out.add(sub, Answer{Verdict: Redirect, Lead: lead})
		return true
	})
}

// Leader is what a queue needs of the seat that leads its group.
type Leader interface {
	// NewGate returns nil while the group's state does not yet show what earlier leaders admitted.
	NewGate() Gate
	// Stamp returns a time above every one that the node has stamped or confirmed.
	Stamp() hlc.Timestamp
	// Append adds entries to the log, and returns the index of the first.
	Append(data [][]byte) (first uint64)
}

// Admit appends the waiting submissions that the gate lets by, and reports whether there were any.
// If some must wait, turnIn is how long until the gate has another turn.
//
// It stamps and appends in one step, so that a probe finds every entry stamped before it, and a log's stamps rise.
func (q *Queue) Admit(now time.Duration, leader Leader, out *Replies) (appended bool, turnIn time.Duration) {
	var data [][]byte
	shut := false // Once one must wait, those behind it do too.
	q.waiting = slices.DeleteFunc(q.waiting, func(sub *queued) bool {
		if sub.Turn == WaitTurn || sub.Turn == TurnOnly {
			if !shut {
				shut, turnIn = q.takeTurn(now, leader)
			}
			if shut {
				if !sub.told {
					sub.told = true
					out.add(sub, Answer{Verdict: Queued})
				}
				return false
			}
		}
		switch sub.Turn {
		case TurnOnly:
			q.gateUntil = now + 2*Patience
			out.add(sub, Answer{Verdict: Done})
		case ReturnTurn:
			q.refund()
			out.add(sub, Answer{Verdict: Done})
		default:
			data = append(data, raftlog.Stamped(leader.Stamp(), sub.Command))
			sub.Command = nil
			q.pending = append(q.pending, sub)
		}
		return true
	})
	if len(data) == 0 {
		return false, turnIn
	}
	first := leader.Append(data)
	for i, sub := range q.pending[len(q.pending)-len(data):] {
		sub.index = first + uint64(i)
	}
	return true, turnIn
}

func (q *Queue) takeTurn(now time.Duration, leader Leader) (shut bool, turnIn time.Duration) {
	if q.gate == nil {
		q.gate = leader.NewGate()
	}
	if q.gate == nil {
		return true, 0
	}
	turnIn = q.gate.Take(now)
	return turnIn > 0, turnIn
}

func (q *Queue) refund() {
	if q.gate != nil {
		q.gate.Refund()
	}
}

// Applied answers the submission, if any, whose entry has just been applied. In the present term only
// this seat appends, so the index is enough to tell. charged says that the command used up its turn.
func (q *Queue) Applied(at raftlog.Position, result []byte, charged bool, out *Replies) {
	if len(q.pending) == 0 || q.pending[0].index != at.Index {
		return
	}
	sub := q.pending[0]
	q.pending[0], q.pending = nil, q.pending[1:]
	if sub.Turn == WaitTurn && !charged {
		q.refund()
	}
	out.add(sub, Answer{Verdict: Done, Position: at, Result: result})
}

// Reassure tells the origins of the entries in the log, now and then, that those need not be sent again.
func (q *Queue) Reassure(now time.Duration, out *Replies) {
	const interval = 200 * time.Millisecond
	if now < q.reassureAt {
		return
	}
	q.reassureAt = now + interval
	for _, sub := range q.pending {
		if now >= sub.arrived+interval {
			out.add(sub, Answer{Verdict: Replicating})
		}
	}
}

// AbandonPending gives up on the entries in the log, whose places others may now take.
func (q *Queue) AbandonPending(out *Replies) {
	for _, sub := range q.pending {
		out.add(sub, Answer{Verdict: GaveUp})
	}
	q.pending = nil
}

// TermEnded is AbandonPending, and also drops the gate, since another leader may admit more.
func (q *Queue) TermEnded(out *Replies) {
	q.gate = nil
	q.AbandonPending(out)
}

// Expire answers the submissions that have waited past Patience.
func (q *Queue) Expire(now time.Duration, out *Replies) {
	q.waiting = slices.DeleteFunc(q.waiting, func(sub *queued) bool {
		switch {
		case now < sub.arrived+Patience:
			return false
		case q.gate != nil && sub.told:
			out.add(sub, Answer{Verdict: OutOfTurns})
		default:
			out.add(sub, Answer{Verdict: GaveUp})
		}
		return true
	})
}
