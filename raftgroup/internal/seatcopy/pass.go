package seatcopy

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/kindred-db/kindred/internal/base/wire"
	"github.com/kindred-db/kindred/internal/kv"
	"github.com/kindred-db/kindred/internal/peer"
	"github.com/kindred-db/kindred/raftgroup/internal/logstore"
	"github.com/kindred-db/kindred/raftgroup/internal/raftlog"
	"github.com/kindred-db/kindred/raftgroup/internal/seating"
)

// finalLogs collects the entries that seats under one layout had not applied, in the last pass before a seat is taken.
type finalLogs struct {
	under seating.Layout
	tails raftlog.MostAdvanced
	// unsure are the slots in which the source may have lost entries that it sent.
	unsure []int
}

func newFinalLogs(under seating.Layout) *finalLogs {
	return &finalLogs{under: under, tails: raftlog.MostAdvanced{}}
}

// pass is one session with a source, from the copier's end.
type pass struct {
	*Node
	from   peer.NodeID
	places []seating.Place
	// final, if set, needs the source under the same epochs, and collects its logs.
	final *finalLogs
	// urgent says that a seat stands empty until the pass ends.
	urgent bool
	large  *largeGroups

	// token is the one that the source's feed gave the session, or zero.
	session, token uint64
	// unfinished has the group, if any, within which the pass failed. The session is then left open.
	unfinished []change
	// unsynced counts the bytes of rows since the pass last asked for a sync.
	unsynced int
	// erased is the last erasure before the session.
	erased uint64
}

// open begins a session that lists the groups changed since a token, or all for zero.
func (p *pass) open(ctx context.Context, since uint64) (tailBytes int, err error) {
	p.session, p.erased = p.Sched.Random(), p.Store.Erased()
	req := openRequest{Session: p.session, Since: since, Erased: p.erased, Large: p.large.names()}
	for _, place := range p.places {
		req.Slots, req.Reclaimed = append(req.Slots, place.Slot), append(req.Reclaimed, p.Seats.Holdings().Reclaimed(place.Slot))
		if p.final != nil {
			req.Epochs = append(req.Epochs, p.final.under[place.Slot].Epoch)
		}
	}
	opened, err := ask(ctx, p.Node, openCall, p.from, req)
	p.token = opened.Token
	if p.final != nil {
		p.final.unsure = opened.Unsure
	}
	return opened.TailBytes, err
}

// close ends the session, unless a group is unfinished.
func (p *pass) close() {
	if p.unfinished == nil {
		p.tell(closeCall, p.from, p.session) // A session ends by itself in time.
	}
}

// list opens a session, and visits each page of its groups.
func (p *pass) list(ctx context.Context, since uint64, visit func([]listed) error) error {
	tailBytes, err := p.open(ctx, since)
	if err != nil {
		return err
	}
	defer p.close()
	var cursor []byte
	for more := true; more; more = len(cursor) > 0 {
		began := p.Sched.Now()
		page, err := ask(ctx, p.Node, listCall, p.from, listRequest{p.session, cursor})
		if err == nil {
			err = p.rest(ctx, began, page.busy)
		}
		if err == nil {
			err = visit(page.groups)
		}
		if err != nil {
			return err
		}
		cursor = page.next
	}
	return p.fetchTails(ctx, tailBytes)
}

func (p *pass) fetchTails(ctx context.Context, size int) error {
	var tails []byte
	for len(tails) < size {
		page, err := ask(ctx, p.Node, tailsCall, p.from, tailsRequest{p.session, len(tails)})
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

// rest paces a copy, unless it is urgent: then the sooner it ends the better for clients.
func (p *pass) rest(ctx context.Context, began time.Duration, busy bool) error {
	return p.pace(ctx, max(p.Sched.Now()-began-p.Endpoint.RoundTrip(), 0), copyRest, busy && !p.urgent)
}

// merge merges the source's copy of the slots into this node's. exact is as for the function merge.
func (p *pass) merge(ctx context.Context, since uint64, exact bool) error {
	layout := p.layout()
	seats := make([]seating.Seat, len(layout))
	for _, place := range p.places {
		seats[place.Slot] = place.Seat
	}
	return p.list(ctx, since, func(groups []listed) (err error) {
		var amended, logged, behind []change
		records := &kv.Seeker{Reader: p.Engine}
		for i := 0; i < len(groups) && err == nil; i++ {
			c := change{id: groups[i].id, slot: layout.Index(groups[i].id)}
			c.before, c.stored, err = logstore.SeekRecord(records, c.id)
			c.after = merge(c.before, groups[i].record, seats[c.slot], exact)
			switch {
			case !c.isBehind():
				if c.altersRecord() {
					amended = append(amended, c)
				}
			case c.before.Installing == 0 && c.after.Applied.Index-c.before.Applied.Index <= groups[i].logged:
				logged = append(logged, c)
			default:
				behind = append(behind, c)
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
		if err := p.followLogs(ctx, logged); err != nil {
			return err
		}
		return p.fetchRows(ctx, behind)
	})
}
