package seatcopy

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/kindred-db/kindred/internal/base/wire"
	"github.com/kindred-db/kindred/internal/kv"
	"github.com/kindred-db/kindred/internal/peer"
	"github.com/kindred-db/kindred/raftgroup/internal/logstore"
	"github.com/kindred-db/kindred/raftgroup/internal/loop"
	"github.com/kindred-db/kindred/raftgroup/internal/raftlog"
	"github.com/kindred-db/kindred/raftgroup/internal/seating"
)

// partialKey names the group, if any, of which only some rows have been copied.
var partialKey = kv.Meta.Key("partial-copy")

// finalLogs collects the entries that seats under one layout had not applied, in the last pass before a seat is taken.
type finalLogs struct {
	under seating.Layout
	tails raftlog.MostAdvanced
}

func newFinalLogs(under seating.Layout) *finalLogs { return &finalLogs{under, raftlog.MostAdvanced{}} }

// pass is one session with a source, from the copier's end.
type pass struct {
	*Node
	from   peer.NodeID
	places []seating.Place
	// final, if set, needs the source under the same epochs, and collects its logs.
	final *finalLogs

	session uint64
	// erased is the last erasure before the session.
	erased uint64
}

// list visits each page of the source's groups, or of those changed since a token, and returns the session's token.
func (p *pass) list(ctx context.Context, since uint64, visit func([]listed) error) (token uint64, err error) {
	p.session, p.erased = p.Sched.Random(), p.Store.Erased()
	req := openRequest{Session: p.session, Since: since, Erased: p.erased}
	for _, place := range p.places {
		req.Slots = append(req.Slots, place.Slot)
		if p.final != nil {
			req.Epochs = append(req.Epochs, p.final.under[place.Slot].Epoch)
		}
	}
	opened, err := openCall.Call(ctx, p.Endpoint, p.from, req)
	if err != nil {
		return 0, err
	}
	defer p.Tasks.Go(func(ctx context.Context) {
		_, _ = closeCall.Call(ctx, p.Endpoint, p.from, req.Session) // A session ends by itself in time.
	})
	var cursor []byte
	for more := true; more; more = len(cursor) > 0 {
		began := p.Sched.Now()
		page, err := listCall.Call(ctx, p.Endpoint, p.from, pageRequest{session: p.session, cursor: cursor})
		if err == nil {
			err = p.rest(ctx, began, page.busy)
		}
		if err == nil {
			err = visit(page.groups)
		}
		if err != nil {
			return 0, err
		}
		cursor = page.next
	}
	return opened.Token, p.fetchTails(ctx, opened.TailBytes)
}

func (p *pass) fetchTails(ctx context.Context, size int) error {
	var tails []byte
	for len(tails) < size {
		page, err := tailsCall.Call(ctx, p.Endpoint, p.from, tailsRequest{p.session, len(tails)})
		if err != nil || len(page) == 0 {
			return cmp.Or(err, error(errCannotCopy))
		}
		tails = append(tails, page...)
	}
	r := wire.NewReader(tails)
	for r.More() {
		var t raftlog.GroupTail
		t.ReadWire(r)
		p.final.tails.Offer(t.Group, t.Tail)
	}
	return r.Err()
}

// stage runs work on the loop, unless that would bring back what has been erased since the session opened.
func (p *pass) stage(ctx context.Context, work func()) error {
	return p.Loop.Do(ctx, func() error {
		if p.Store.Erased() != p.erased {
			return logstore.ErrErased
		}
		work()
		return nil
	})
}

// rest paces a copy, unless a seat stands empty for it: then the sooner it ends the better for clients.
func (p *pass) rest(ctx context.Context, began time.Duration, busy bool) error {
	return p.pace(ctx, max(p.Sched.Now()-began-p.Endpoint.RoundTrip(), 0), copyRest, busy && p.final == nil)
}

// merge merges the source's copy of the slots into this node's. exact is as for the function merge.
func (p *pass) merge(ctx context.Context, since uint64, exact bool) (token uint64, err error) {
	layout := p.layout()
	seats := make([]seating.Seat, len(layout))
	for _, place := range p.places {
		seats[place.Slot] = place.Seat
	}
	return p.list(ctx, since, func(groups []listed) (err error) {
		var amended, behind []change
		records := &kv.Seeker{Reader: p.Engine}
		for i := 0; i < len(groups) && err == nil; i++ {
			c := change{id: groups[i].id, slot: layout.Index(groups[i].id)}
			c.before, c.stored, err = logstore.SeekRecord(records, c.id)
			c.after = merge(c.before, groups[i].record, seats[c.slot], exact)
			if c.needsRows() {
				behind = append(behind, c)
			} else if c.altersRecord() {
				amended = append(amended, c)
			}
		}
		if err := errors.Join(err, records.Close()); err != nil {
			return err
		}
		if len(amended) > 0 {
			if err := p.stage(ctx, func() {
				for i := range amended {
					amended[i].stage(p.Store)
				}
			}); err != nil {
				return err
			}
		}
		return p.fetchRows(ctx, behind)
	})
}

func (p *pass) fetchRows(ctx context.Context, behind []change) error {
	const groupsAsked = 1024
	req := pageRequest{session: p.session}
	for len(behind) > 0 {
		began := p.Sched.Now()
		req.groups = req.groups[:0]
		for i := range min(len(behind), groupsAsked) {
			req.groups = append(req.groups, behind[i].id)
		}
		page, err := rowsCall.Call(ctx, p.Endpoint, p.from, req)
		for err == nil && len(page.pieces) > 0 {
			err = p.stage(ctx, func() { page.pieces, behind = p.importPage(page, behind) })
		}
		if err == nil {
			err = p.rest(ctx, began, page.busy)
		}
		if err != nil {
			return err
		}
		req.cursor = page.next
	}
	return nil
}

// importPage does a bounded part of a page, and returns the pieces and the groups that are left.
func (p *pass) importPage(page rowsPage, behind []change) ([]piece, []change) {
	loop.Must(p.Store.Flush())
	rows := &kv.Seeker{Reader: p.Engine}
	defer func() { loop.Must(rows.Close()) }()
	for left := page.pieces; len(left) > 0; left = left[1:] {
		c := &behind[0]
		var held kv.Reader
		if c.stored {
			held = rows
		}
		done, err := p.Rows.Replace(p.Store.Batch(), held, c.id, left[0].rows)
		if err != nil {
			loop.Must(fmt.Errorf("copy group %q: %w", c.id, err))
		}
		if !done {
			p.markPartial(c)
			return left, behind
		}
		if len(left) == 1 && len(page.next) > 0 {
			p.markPartial(c)
			return nil, behind
		}
		if c.before.Installing != 0 {
			p.Store.Batch().Delete(partialKey)
		}
		c.after.State, c.after.HistoryFrom = left[0].state, p.Clock.Now()
		c.stage(p.Store)
		p.Copied.Add(1)
		behind = behind[1:]
	}
	return nil, behind
}

// markPartial notes that a group's rows are a mixture, which must be finished or erased.
func (p *pass) markPartial(c *change) {
	c.stored, c.before.Installing = true, logstore.Partial
	p.Store.StageRecord(c.id, &c.before)
	p.Store.Batch().Set(partialKey, []byte(c.id))
}
