package raftgroup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/kindred-db/kindred/internal/base/sched"
	"github.com/kindred-db/kindred/internal/base/wire"
	"github.com/kindred-db/kindred/internal/kv"
	"github.com/kindred-db/kindred/internal/peer"
)

// Only one task at a time may call Copy, HandOver, Rebuild and Drop. No group of
// a slot is awake before its seat is taken, so that task alone writes its rows.

// partialKey names the group, if any, of which only some rows have been copied.
var partialKey = kv.Meta.Key("partial-copy")

// Place is one seat of one slot.
type Place struct {
	Slot int  `json:"Slot"`
	Seat Seat `json:"Seat"`
}

// Copy brings this node's rows of some slots level with the seats' holder, in
// preparation for taking them. With no holder it uses all the other seats. The slots go on serving.
func (h *Host) Copy(ctx context.Context, under Layout, holder peer.NodeID, places []Place) error {
	// Each pass has only to make up for the time that the last one took. But a group is
	// copied whole, so with a large and busy one the passes stop getting shorter.
	const maxPasses, shortPass = 6, time.Second
	clear(h.levels)
	err := h.beginCopy(ctx, places)
	for pass, last := 0, sched.Forever; err == nil && pass < maxPasses; pass++ {
		began := h.Sched.Now()
		if holder != 0 {
			err = h.pull(ctx, holder, places, nil, true)
		} else {
			_, err = h.pullEach(ctx, under, places, nil)
		}
		took := h.Sched.Now() - began
		if took <= shortPass+10*h.Endpoint.RoundTrip() || took > last-last/4 {
			break
		}
		last = took
	}
	return err
}

// pullEach merges the other seats' copies, and counts them for each slot.
func (h *Host) pullEach(ctx context.Context, under Layout, places []Place, into *logs) (merged []int, err error) {
	return h.fromEachSeat(under, places, func(node peer.NodeID, shared []Place) error { return h.pull(ctx, node, shared, into, false) })
}

func (h *Host) beginCopy(ctx context.Context, places []Place) error {
	return h.onLoop(ctx, func() error {
		for _, p := range places {
			if held := h.slots[p.Slot].held; held.stage != empty && held != (holding{stage: copying, seat: p.Seat}) {
				return fmt.Errorf("slot %d has yet to be dropped", p.Slot)
			}
		}
		for _, p := range places {
			h.slots[p.Slot].held = holding{stage: copying, seat: p.Seat}
		}
		h.saveHoldings()
		return nil
	})
}

// logs collects, for each group, the most advanced of the logs that seats under one layout had not applied.
type logs struct {
	under Layout
	tails map[ID]tail
}

func (l *logs) add(encoded []byte) error {
	r := wire.NewReader(encoded)
	for r.More() {
		id, t := readTail(r)
		if best := l.tails[id]; best.last().Before(t.last()) {
			l.tails[id] = t
		}
	}
	return r.Err()
}

func (l *logs) groups() []ID { return slices.Sorted(maps.Keys(l.tails)) }

// borrower is one pass over another node's copy of some slots.
type borrower struct {
	*Host
	from peer.NodeID
	loan uint64
	// asOf is the last erasure before the loan.
	asOf uint64
	// into, if set, needs that node under the same epochs, and collects its logs.
	into *logs
}

// borrow visits each page of the list of groups, and returns the loan's token.
func (b *borrower) borrow(ctx context.Context, places []Place, since uint64, visit func([]listed) error) (token uint64, err error) {
	b.loan, b.asOf = b.Sched.Random(), b.erased.Load()
	req := loanRequest{Loan: b.loan, Since: since, Erased: b.asOf}
	for _, p := range places {
		if req.Slots = append(req.Slots, p.Slot); b.into != nil {
			req.Epochs = append(req.Epochs, b.into.under[p.Slot].Epoch)
		}
	}
	terms, err := borrowCall.Call(ctx, b.Endpoint, b.from, req)
	if err != nil {
		return 0, err
	}
	defer b.tasks.Go(func(ctx context.Context) {
		_, _ = returnCall.Call(ctx, b.Endpoint, b.from, req.Loan) // A loan ends by itself in time.
	})
	for cursor, more := []byte(nil), true; more; more = len(cursor) > 0 {
		began := b.Sched.Now()
		page, err := listCall.Call(ctx, b.Endpoint, b.from, pageRequest{loan: b.loan, cursor: cursor})
		if err == nil {
			err = b.rest(ctx, began, page.busy)
		}
		if err == nil {
			err = visit(page.groups)
		}
		if cursor = page.next; err != nil {
			return 0, err
		}
	}
	var tails []byte
	for len(tails) < terms.TailBytes {
		page, err := tailsCall.Call(ctx, b.Endpoint, b.from, tailsRequest{b.loan, len(tails)})
		if err != nil || len(page) == 0 {
			return 0, cmp.Or(err, error(errCannotLend))
		}
		tails = append(tails, page...)
	}
	return terms.Token, b.into.add(tails)
}

// keep stages some of what was borrowed, unless that would bring back what has been erased since.
func (b *borrower) keep(ctx context.Context, stage func()) error {
	return b.onLoop(ctx, func() error {
		if b.erased.Load() != b.asOf {
			return ErrErased
		}
		stage()
		return nil
	})
}

// rest paces a copy, unless a seat stands empty for it: then the sooner it ends the better for clients.
func (b *borrower) rest(ctx context.Context, began time.Duration, busy bool) error {
	return b.pace(ctx, max(b.Sched.Now()-began-b.Endpoint.RoundTrip(), 0), copyRest, busy && b.into == nil)
}

// merge returns what a seat's record becomes when it hears of another copy.
// exact says that the copy is this same seat's, as its last holder had it.
//
// Otherwise nobody knows what the seat has promised. So it takes the highest
// term, counts its vote in that term as spent, and does not lead it.
func (rec Record) merge(theirs Record, seat Seat, exact bool) Record {
	switch {
	case exact && theirs.Term >= rec.Term:
		rec.Term, rec.Vote, rec.Lead = theirs.Term, theirs.Vote, theirs.Lead
	case !exact:
		if theirs.Term > rec.Term || (theirs.Term == rec.Term && rec.Lead == 0) {
			rec.Term, rec.Lead = theirs.Term, theirs.Lead
		}
		if rec.Lead == seat {
			rec.Lead = 0
		}
		rec.Vote = cmp.Or(rec.Lead, seat)
	}
	// A seat that one copy knows to have applied a position has applied it.
	switch theirs.owed.remove(seat); {
	case rec.Applied.Index < theirs.Applied.Index:
		rec.Applied, rec.owed = theirs.Applied, theirs.owed
	case rec.Applied.Index == theirs.Applied.Index:
		rec.owed &= theirs.owed
	}
	return rec
}

// change is what a copy does to one group.
type change struct {
	id            ID
	slot          int
	before, after Record
	// stored says that the group may have rows here already.
	stored bool
}

// pull merges another node's copy of some slots into this node's.
func (h *Host) pull(ctx context.Context, from peer.NodeID, places []Place, into *logs, exact bool) (err error) {
	b, since, token := &borrower{Host: h, from: from, into: into}, h.since(from, places, exact), uint64(0)
	// What one sort of merge has written, the other would have to go over again.
	maps.DeleteFunc(h.levels, func(_ peer.NodeID, l level) bool { return l.exact != exact })
	defer func() {
		if h.levels[from] = (level{token, places, exact}); err != nil {
			clear(h.levels)
		}
	}()
	if err := h.erasePartial(ctx); err != nil {
		return err
	}
	layout := h.Layout()
	seats := make([]Seat, len(layout))
	for _, p := range places {
		seats[p.Slot] = p.Seat
	}
	token, err = b.borrow(ctx, places, since, func(groups []listed) error {
		var amended, behind []change
		records := &kv.Seeker{Reader: h.Engine}
		var err error
		for i := 0; i < len(groups) && err == nil; i++ {
			c := change{id: groups[i].id, slot: layout.Index(groups[i].id)}
			c.before, c.stored, err = seekRecord(records, c.id)
			switch c.after = c.before.merge(groups[i].Record, seats[c.slot], exact); {
			case c.after.Applied != c.before.Applied:
				behind = append(behind, c)
			case c.after.Term != c.before.Term || c.after.Vote != c.before.Vote || c.after.Lead != c.before.Lead || c.after.owed != c.before.owed:
				amended = append(amended, c)
			}
		}
		if err = errors.Join(err, records.Close()); err == nil && len(amended) > 0 {
			err = b.keep(ctx, func() {
				for i := range amended {
					h.stageChange(&amended[i])
				}
			})
		}
		if err != nil {
			return err
		}
		return b.pullRows(ctx, behind)
	})
	return err
}

func (b *borrower) pullRows(ctx context.Context, behind []change) error {
	const groupsAsked = 1024
	req := pageRequest{loan: b.loan}
	for len(behind) > 0 {
		began := b.Sched.Now()
		req.groups = req.groups[:0]
		for i := range min(len(behind), groupsAsked) {
			req.groups = append(req.groups, behind[i].id)
		}
		page, err := rowsCall.Call(ctx, b.Endpoint, b.from, req)
		for err == nil && len(page.all) > 0 {
			err = b.keep(ctx, func() { page.all, behind = b.importPage(page, behind) })
		}
		if err == nil {
			err = b.rest(ctx, began, page.busy)
		}
		if err != nil {
			return err
		}
		req.cursor = page.next
	}
	return nil
}

// importPage does a bounded part of a page, and returns the pieces and the groups that are left.
func (h *Host) importPage(page pieces, behind []change) ([]piece, []change) {
	h.flush()
	rows, none := &kv.Seeker{Reader: h.Engine}, kv.Reader(nil)
	defer func() { check(rows.Close()) }()
	for left := page.all; len(left) > 0; left = left[1:] {
		c, held := &behind[0], none
		if c.stored {
			held = rows
		}
		done, err := h.Machine.Replace(h.store.batch, held, c.id, left[0].rows)
		if err != nil {
			check(fmt.Errorf("copy group %q: %w", c.id, err))
		}
		if !done || (len(left) == 1 && len(page.next) > 0) {
			h.markPartial(c.id, &c.before)
			if c.stored = true; done {
				left = nil
			}
			return left, behind
		}
		if c.before.Installing != 0 {
			h.store.batch.Delete(partialKey)
		}
		c.after.State, c.after.HistoryFrom = left[0].state, h.Clock.Now()
		h.stageChange(c)
		h.Counters.Copied.Add(1)
		behind = behind[1:]
	}
	return nil, behind
}

func (h *Host) stageChange(c *change) {
	for seat := Home; seat <= MaxSeats; seat++ {
		switch was, is := c.before.owed.has(seat), c.after.owed.has(seat); {
		case is && !was:
			h.store.batch.Set(append(debtPrefix(h.slots[c.slot], seat), c.id...), nil)
		case was && !is:
			h.store.batch.Delete(append(debtPrefix(h.slots[c.slot], seat), c.id...))
		}
	}
	h.stageRecord(c.id, &c.after)
}

// markPartial notes that a group's rows are a mixture, which must be finished or erased.
func (h *Host) markPartial(id ID, record *Record) {
	record.Installing = 1
	h.stageRecord(id, record)
	h.store.batch.Set(partialKey, []byte(id))
}
