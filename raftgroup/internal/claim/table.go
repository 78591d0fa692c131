package claim

import (
	"slices"
	"time"

	"github.com/kindred-db/kindred/internal/peer"
	"github.com/kindred-db/kindred/raftgroup/internal/seating"
)

const (
	// maxHolds bounds a node's memory. Past it a request is granted with nothing kept.
	maxHolds = 1 << 19
	// maxLine is how many requests may wait in one group.
	maxLine = 4096
	// lifetime is longer than any transaction's.
	lifetime = 5 * time.Minute
	// SweepInterval is how often a table with holders needs Tick.
	SweepInterval = 30 * time.Second
	// ReminderInterval is how often those who wait are told that they still do.
	ReminderInterval = 500 * time.Millisecond
)

// Verdict is what has come of a request.
type Verdict uint8

// The verdicts.
const (
	// Granted lets the submission go on. GrantedShared also says that other readers may hold its keys, now or later.
	Granted Verdict = iota + 1
	GrantedShared
	// Waiting is said at once, and again every ReminderInterval.
	Waiting
	// Refused says that it waited too long, that too many wait, or that its owner has ended.
	Refused
	// Dismissed says that it should look for the group's leader again.
	Dismissed
)

// Decision is a verdict on the request that came with a submission.
type Decision[Submission any] struct {
	Group      seating.GroupID
	Submission Submission
	Verdict    Verdict
}

// Ask is a demand to send to a node, which must be followed by Concede.
type Ask struct {
	Node peer.NodeID
	Demand
}

// Table has the claims in the groups that a node leads.
type Table[Submission any] struct {
	// Decisions and Asks are for the caller to carry out, in order, and then to empty.
	Decisions []Decision[Submission]
	Asks      []Ask
	Totals    Totals

	up      func(peer.NodeID) bool
	holders holders
	heat    heat
	// lines has the groups in which requests wait, and order the same in an order that replays.
	lines   map[seating.GroupID]*line[Submission]
	order   []*line[Submission]
	sweepAt time.Duration
	// ahead is the keys of the requests that wait before the one being looked at. Each is true if a transaction wants it.
	ahead map[Key]bool
}

// Totals say what a table has seen.
type Totals struct {
	// Waiting is the number of requests that wait now. Waits counts those that have ceased to, and Waited adds up their time.
	Waiting, Waits int64
	Waited         time.Duration
	// Refusals counts the waits that ran out, and Yields the times that a holder gave way to an older transaction.
	Refusals, Yields int64
}

// line is the requests that wait in one group, the oldest owner's first.
type line[Submission any] struct {
	group   seating.GroupID
	waiters []*waiter[Submission]
}

type waiter[Submission any] struct {
	*Request
	submission      Submission
	since, remindAt time.Duration
}

// NewTable returns an empty table. It takes the transactions of a node that is not up to have ended.
func NewTable[Submission any](up func(peer.NodeID) bool) *Table[Submission] {
	return &Table[Submission]{up: up, lines: map[seating.GroupID]*line[Submission]{}, ahead: map[Key]bool{}}
}

// AnyWaiting reports whether the table needs Tick often.
func (t *Table[S]) AnyWaiting() bool { return len(t.order) > 0 }

// AnyHeld reports whether the table needs Tick every SweepInterval.
func (t *Table[S]) AnyHeld() bool { return t.holders.byName != nil }

func (t *Table[S]) decide(group seating.GroupID, s S, v Verdict) {
	t.Decisions = append(t.Decisions, Decision[S]{group, s, v})
}

// Remind reports whether a submission is waiting already, and if so says that again.
func (t *Table[S]) Remind(group seating.GroupID, same func(S) bool) bool {
	if l := t.lines[group]; l != nil {
		if i := slices.IndexFunc(l.waiters, func(w *waiter[S]) bool { return same(w.submission) }); i >= 0 {
			t.decide(group, l.waiters[i].submission, Waiting)
			return true
		}
	}
	return false
}

// Submit takes a request.
func (t *Table[S]) Submit(group seating.GroupID, q *Request, s S, now time.Duration) {
	l, own := t.lines[group], t.holders.find(group, q.Owner.ID)
	if q.Kind != Read {
		t.noteWrites(own, q.Keys)
	}
	switch {
	case q.Kind == Release:
		t.decide(group, s, Granted)
		t.end(group, q.Owner.ID, now)
	case l == nil && t.obstacle(group, q, now, now) == nil:
		t.decide(group, s, t.grant(group, q, now))
	case l != nil && len(l.waiters) >= maxLine && own == nil:
		t.Totals.Refusals++
		t.decide(group, s, Refused)
	default:
		if l == nil {
			l = &line[S]{group: group}
			t.lines[group], t.order = l, append(t.order, l)
		}
		at := len(l.waiters)
		for at > 0 && q.Owner.olderThan(l.waiters[at-1].Owner) {
			at--
		}
		l.waiters = slices.Insert(l.waiters, at, &waiter[S]{Request: q, submission: s, since: now})
		t.Totals.Waiting++
		t.serve(l, now)
	}
}

func (t *Table[S]) noteWrites(own *holder, keys []Key) {
	for _, key := range keys {
		if c := t.holders.holdOf(own, key); c != nil {
			c.written = true
			if c.wanted || t.holders.byKey[key].next != nil {
				t.heat.noteWritten(key)
			}
		}
	}
}

// serve grants what it can in a line, in order.
func (t *Table[S]) serve(l *line[S], now time.Duration) {
	for again := true; again; {
		again = false
		t.removeWaiters(l, now, func(w *waiter[S]) Verdict {
			if again {
				return Waiting
			}
			if t.obstacle(l.group, w.Request, w.since, now) != nil || t.behindAnother(l.group, w.Request) {
				for _, key := range w.Keys {
					t.ahead[key] = t.ahead[key] || !w.Owner.Plain()
				}
				return Waiting
			}
			again = w.Kind == Pass && t.holders.find(l.group, w.Owner.ID) != nil // Those before it may have waited for it.
			return t.grant(l.group, w.Request, now)
		})
		clear(t.ahead)
	}
	for _, w := range l.waiters {
		if now >= w.remindAt {
			w.remindAt = now + ReminderInterval
			t.decide(l.group, w.submission, Waiting)
		}
	}
}

// removeWaiters passes on every verdict but Waiting, and forgets a line that has become empty.
func (t *Table[S]) removeWaiters(l *line[S], now time.Duration, judge func(*waiter[S]) Verdict) {
	l.waiters = slices.DeleteFunc(l.waiters, func(w *waiter[S]) bool {
		verdict := judge(w)
		if verdict == Waiting {
			return false
		}
		t.decide(l.group, w.submission, verdict)
		t.Totals.Waiting--
		if w.remindAt != 0 {
			t.Totals.Waits++
			t.Totals.Waited += now - w.since
		}
		return true
	})
	if len(l.waiters) == 0 && t.lines[l.group] == l {
		delete(t.lines, l.group)
		t.order = slices.DeleteFunc(t.order, func(other *line[S]) bool { return other == l })
	}
}

// behindAnother reports whether an earlier request waits for one of the keys. A holder goes
// ahead of those who wait for its own keys, or each would wait for the other. It goes ahead of
// any plain write too, which may be waiting for it, and could not make it yield.
func (t *Table[S]) behindAnother(group seating.GroupID, q *Request) bool {
	own := t.holders.find(group, q.Owner.ID)
	return slices.ContainsFunc(q.Keys, func(key Key) bool {
		byTransaction, wanted := t.ahead[key]
		return wanted && (own == nil || byTransaction) && t.holders.holdOf(own, key) == nil
	})
}

func (t *Table[S]) grant(group seating.GroupID, q *Request, now time.Duration) Verdict {
	own := t.holders.find(group, q.Owner.ID)
	if q.Kind == Pass {
		t.release(own)
		return Granted
	}
	if t.holders.holds+len(q.Keys) > maxHolds {
		return GrantedShared
	}
	if own == nil {
		own = t.holders.add(group, q.Owner, now)
	}
	own.try = max(own.try, q.Try)
	for _, key := range q.Keys {
		c := t.holders.holdOf(own, key)
		if c == nil {
			c = t.holders.take(own, key, now)
			own.sole = own.sole && (q.Kind == Write || (c.next == nil && t.heat.readerWait(key, false) > 0))
		}
		if q.Kind == Write {
			c.exclusive, c.written = true, true
		}
	}
	if q.Kind == Read && !own.sole {
		return GrantedShared
	}
	return Granted
}

func (t *Table[S]) release(h *holder) {
	if h == nil {
		return
	}
	for _, c := range h.holds {
		if c.wanted && !c.written {
			t.heat.noteOnlyRead(c.key)
		}
	}
	t.holders.drop(h)
}

// end lets go of all that a transaction holds or waits to hold in a group.
func (t *Table[S]) end(group seating.GroupID, id uint64, now time.Duration) {
	t.release(t.holders.find(group, id))
	if l := t.lines[group]; l != nil {
		t.removeWaiters(l, now, func(w *waiter[S]) Verdict {
			if w.Owner.ID == id && w.Kind != Pass {
				return Refused
			}
			return Waiting
		})
		t.serve(l, now)
	}
}

// Dismiss sends away the requests that wait in a group.
func (t *Table[S]) Dismiss(group seating.GroupID, now time.Duration) {
	if l := t.lines[group]; l != nil {
		t.removeWaiters(l, now, func(*waiter[S]) Verdict { return Dismissed })
	}
}

// InUse reports whether any claim is held or awaited in a group.
func (t *Table[S]) InUse(group seating.GroupID) bool {
	return t.holders.perGroup[group] > 0 || t.lines[group] != nil
}

// Contended lists the groups in which requests wait.
func (t *Table[S]) Contended() (groups []seating.GroupID) {
	for _, l := range t.order {
		groups = append(groups, l.group)
	}
	return groups
}

// Tick ends the waits that have run out, and presses the holders for the rest.
func (t *Table[S]) Tick(now time.Duration) {
	if now >= t.sweepAt {
		t.sweepAt = now + SweepInterval
		t.holders.dropOlder(now - lifetime)
	}
	for _, l := range slices.Clone(t.order) {
		t.removeWaiters(l, now, func(w *waiter[S]) Verdict {
			switch {
			case now >= w.since+w.Patience:
				t.Totals.Refusals++
				return Refused
			case !t.up(w.Owner.Node):
				return Dismissed
			}
			return Waiting
		})
		t.serve(l, now)
	}
}
