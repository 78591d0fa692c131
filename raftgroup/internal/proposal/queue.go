package proposal

import (
	"iter"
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

// Claimant is a submission with a claim, and the node that it came from.
type Claimant struct {
	Submission
	Origin peer.NodeID
}

// Same reports whether two are copies of one submission.
func (c Claimant) Same(other Claimant) bool { return c.Origin == other.Origin && c.ID == other.ID }

// sharedClaim is the result of a ClaimOnly that other readers may share.
var sharedClaim = []byte{1}

type queued struct {
	Submission
	origin peer.NodeID
	// granted says that its claim has been, and shared says how.
	granted, shared bool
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
	appended   bool
}

// HasAppended reports whether the queue has ever put an entry in the log.
func (q *Queue) HasAppended() bool { return q.appended }

// HasWaiting reports whether any submission is not yet in the log.
func (q *Queue) HasWaiting() bool { return len(q.waiting) > 0 }

// Idle reports whether the queue may be thrown away.
func (q *Queue) Idle(now time.Duration) bool {
	return len(q.waiting)+len(q.pending) == 0 && !q.OwesTurns(now)
}

// OwesTurns reports whether the gate may have given turns that the log does not show yet.
func (q *Queue) OwesTurns(now time.Duration) bool { return now < q.gateUntil }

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

// TakeClaimants removes and yields the waiting submissions whose claims are yet to be granted.
func (q *Queue) TakeClaimants() iter.Seq[Claimant] {
	return func(yield func(Claimant) bool) {
		more := true
		q.waiting = slices.DeleteFunc(q.waiting, func(sub *queued) bool {
			if !more || sub.Claim == nil || sub.granted {
				return false
			}
			more = yield(Claimant{sub.Submission, sub.origin})
			return true
		})
	}
}

// AddGranted takes a submission back once its claim is granted.
func (q *Queue) AddGranted(c Claimant, shared bool, now time.Duration) {
	q.waiting = append(q.waiting, &queued{Submission: c.Submission, origin: c.Origin, granted: true, shared: shared, arrived: now})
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
	// Floor returns the time before which a submission must not have begun.
	Floor() hlc.Timestamp
	// Log returns the last entry, and whether it has been applied.
	Log() (last raftlog.Position, applied bool)
	// Append adds entries to the log, and returns the index of the first.
	Append(data [][]byte) (first uint64)
}

// Admit appends the waiting submissions that the gate lets by, and reports whether there were any.
// If some must wait, turnIn is how long until the gate has another turn.
//
// It stamps and appends in one step, so that a probe finds every entry stamped before it, and a log's stamps rise.
func (q *Queue) Admit(now time.Duration, leader Leader, out *Replies) (appended bool, turnIn time.Duration) {
	var data [][]byte
	var claims []*queued
	shut := false // Once one must wait, those behind it do too.
	q.waiting = slices.DeleteFunc(q.waiting, func(sub *queued) bool {
		if sub.Begun != 0 && sub.Begun < leader.Floor() {
			out.add(sub, Answer{Verdict: TooOld})
			return true
		}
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
		case ClaimOnly:
			claims = append(claims, sub)
		default:
			data = append(data, raftlog.Stamped(leader.Stamp(), sub.Command))
			sub.Command = nil
			q.pending = append(q.pending, sub)
		}
		return true
	})
	last, applied := leader.Log()
	if len(data) > 0 {
		first := leader.Append(data)
		q.appended = true
		for i, sub := range q.pending[len(q.pending)-len(data):] {
			sub.index = first + uint64(i)
		}
		last.Index, applied = first+uint64(len(data))-1, false
	}
	for _, sub := range claims {
		if applied {
			out.add(sub, sub.done(last, nil))
		} else {
			sub.index, q.pending = last.Index, append(q.pending, sub)
		}
	}
	return len(data) > 0, turnIn
}

func (sub *queued) done(at raftlog.Position, result []byte) Answer {
	switch {
	case sub.Turn == ClaimOnly && sub.shared:
		result = sharedClaim
	case sub.Turn == ClaimOnly:
		result = nil
	}
	return Answer{Verdict: Done, Position: at, Result: result}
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

// Applied answers the submissions, if any, that waited for the entry just applied. In the present term only
// this seat appends, so the index is enough to tell. charged says that the command used up its turn.
func (q *Queue) Applied(at raftlog.Position, result []byte, charged bool, out *Replies) {
	for len(q.pending) > 0 && q.pending[0].index == at.Index {
		sub := q.pending[0]
		q.pending[0], q.pending = nil, q.pending[1:]
		if sub.Turn == WaitTurn && !charged {
			q.refund()
		}
		out.add(sub, sub.done(at, result))
	}
}

// Awaits reports whether Applied will pass on the result of the next entry, which has this index.
func (q *Queue) Awaits(index uint64) bool { return len(q.pending) > 0 && q.pending[0].index == index }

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
