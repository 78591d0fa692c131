package claim

import (
	"slices"
	"time"

	"github.com/kindred-db/kindred/raftgroup/internal/seating"
)

// There is no deadlock, because in any cycle some older transaction waits for a younger one, which is then made to yield.
// It is spared that while it runs, since it will mostly be done in a moment, and its retry would take from another in turn.

const (
	// grace is how long an older transaction waits to write before a younger one that is running must yield.
	grace = 500 * time.Millisecond
	// A holder that others wait for is asked this often whether it has ended, and more often if there is something to ask of it.
	checkInterval, demandInterval = 100 * time.Millisecond, 20 * time.Millisecond
)

// obstacle returns a claim that a request must wait for, or nil. It makes of each such holder whatever demand is due.
func (t *Table[S]) obstacle(group seating.GroupID, q *Request, waitingSince, now time.Duration) (first *hold) {
	if len(t.holders.byKey) == 0 {
		return nil
	}
	own := t.holders.find(group, q.Owner.ID)
	for _, key := range q.Keys {
		if q.Kind == Read && t.holders.holdOf(own, key) != nil {
			continue
		}
		t.dropAbandoned(key)
		all := t.holders.byKey[key]
		for c := all; c != nil; c = c.next {
			if c.ID == q.Owner.ID {
				continue
			}
			c.wanted = true
			var d Demand
			if q.Kind == Read && !c.exclusive && now >= c.since+t.heat.readerWait(key, all.next != nil) {
				if !c.sole {
					continue
				}
				d.Share = true
			}
			d.Older = !q.Owner.Plain() && q.Owner.olderThan(c.Owner)
			d.Overdue = d.Older && (q.Kind != Read || c.exclusive) && now >= max(waitingSince, c.since)+grace
			t.demand(c.holder, d, now)
			if first == nil {
				first = c
			}
		}
	}
	return first
}

func (t *Table[S]) dropAbandoned(key Key) {
	for c := t.holders.byKey[key]; c != nil; c = c.next {
		if !t.up(c.Node) {
			t.holders.drop(c.holder)
		}
	}
}

func (t *Table[S]) demand(h *holder, d Demand, now time.Duration) {
	dueAt := h.answeredAt + checkInterval
	if d.Share || d.Older {
		dueAt = h.answeredAt + demandInterval
		if !h.asked {
			dueAt = now
		}
	}
	// Several waiters may want different things of one holder.
	if i := slices.IndexFunc(t.Asks, func(a Ask) bool { return a.Holder == h.ID && seating.GroupID(a.Group) == h.group }); i >= 0 {
		a := &t.Asks[i]
		a.Share, a.Older, a.Overdue = a.Share || d.Share, a.Older || d.Older, a.Overdue || d.Overdue
	} else if !h.asking && now >= dueAt {
		h.asking, h.asked, d.Group, d.Holder = true, true, []byte(h.group), h.ID
		t.Asks = append(t.Asks, Ask{h.Node, d})
	}
}

// Concede takes the answer to a demand. One that went unanswered is the zero Concession.
func (t *Table[S]) Concede(d Demand, c Concession, now time.Duration) {
	group := seating.GroupID(d.Group)
	h := t.holders.find(group, d.Holder)
	if h == nil {
		return
	}
	h.asking, h.answeredAt = false, now
	switch {
	case c.Gives == Ended:
		t.end(group, d.Holder, now)
		return
	case c.Gives == Keeps || h.try > c.Try: // It has since been told again that it holds the keys.
		return
	case c.Gives == Shares:
		h.sole = false
	default:
		t.Totals.Yields++
		t.holders.drop(h)
	}
	if l := t.lines[group]; l != nil {
		t.serve(l, now)
	}
}

// Wait is one request's wait.
type Wait struct {
	Group seating.GroupID
	// Holder is zero if the waiter is only behind others in the line.
	Waiter, Holder Owner
	// Writes says that the waiter wants to write.
	Writes       bool
	Waited, Held time.Duration
}

// Waits lists the requests that wait, each line in order.
func (t *Table[S]) Waits(now time.Duration) (all []Wait) {
	for _, l := range t.order {
		for _, w := range l.waiters {
			wait := Wait{Group: l.group, Waiter: w.Owner, Writes: w.Kind != Read, Waited: now - w.since}
			for _, key := range w.Keys {
				for c := t.holders.byKey[key]; c != nil; c = c.next {
					if c.ID != w.Owner.ID && now-c.since >= wait.Held {
						wait.Holder, wait.Held = c.Owner, now-c.since
					}
				}
			}
			all = append(all, wait)
		}
	}
	return all
}
