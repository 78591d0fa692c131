package seatcopy

import (
	"context"
	"errors"
	"slices"

	"github.com/kindred-db/kindred/internal/base/sched"
	"github.com/kindred-db/kindred/internal/kv"
	"github.com/kindred-db/kindred/internal/peer"
	"github.com/kindred-db/kindred/raftgroup/internal/logstore"
	"github.com/kindred-db/kindred/raftgroup/internal/loop"
	"github.com/kindred-db/kindred/raftgroup/internal/seating"
)

// HandOver takes the seats that are being filled from one live node, which gives
// its exact state. That node must be under the same layout, which fences it.
func (c *Copier) HandOver(ctx context.Context, under seating.Layout, from peer.NodeID, places []seating.Place) error {
	if err := c.markCopying(ctx, places); err != nil {
		return err
	}
	final := newFinalLogs(under)
	if err := c.mergeFrom(ctx, from, places, final, true); err != nil {
		return err
	}
	return c.takeSeats(ctx, final, places, func(p seating.Place) bool { return under[p.Slot].Elects })
}

// Rebuild takes the seats that are being filled without their last holders. It
// merges the other seats, and needs enough of them to meet every majority.
func (c *Copier) Rebuild(ctx context.Context, under seating.Layout, places []seating.Place) error {
	if err := c.markCopying(ctx, places); err != nil {
		return err
	}
	final := newFinalLogs(under)
	merged, err := c.mergeOthers(ctx, under, places, final)
	if err != nil {
		return err
	}
	places = slices.DeleteFunc(slices.Clone(places), func(p seating.Place) bool { return merged[p.Slot] < under[p.Slot].ToMerge() })
	if len(places) == 0 {
		return seating.ErrUnreachable
	}
	final.unsure = nil // Those were other seats' doubts, and a rebuilt seat has given up its terms already.
	return c.takeSeats(ctx, final, places, missedASeat(under, merged))
}

func missedASeat(under seating.Layout, visits []int) func(seating.Place) bool {
	return func(p seating.Place) bool { return visits[p.Slot] < len(under[p.Slot].Seats)-1 }
}

// takeSeats writes the logs and the word that the seats are taken in one batch.
// The same sync stores a clock bound above everything that was copied.
func (c *Copier) takeSeats(ctx context.Context, final *finalLogs, places []seating.Place, elects func(seating.Place) bool) error {
	n := c.node
	if err := c.erasePartial(ctx, places); err != nil {
		return err
	}
	return n.Loop.Do(ctx, func() error {
		slots := n.Seats.Slots
		if slices.ContainsFunc(places, func(p seating.Place) bool { return slots[p.Slot].Epoch != final.under[p.Slot].Epoch }) {
			return seating.ErrLayoutChanged
		}
		loop.Must(n.Store.Flush())
		taking := make([]bool, len(slots))
		for _, p := range places {
			slots[p.Slot].Held = seating.Holding{
				Stage: seating.Seated, Seat: p.Seat, JournalFrom: n.Store.JournalEnd(), Elects: p.Seat == slots[p.Slot].HomeSeat() && elects(p),
				Reclaimed: slots[p.Slot].Held.Reclaimed,
			}
			slots[p.Slot].Own, taking[p.Slot] = p.Seat, true
		}
		n.Groups.TakingSeats(places, final.unsure)
		for _, id := range final.tails.Groups() {
			if !taking[n.Seats.Of(id).Index] {
				continue
			}
			record, _, err := logstore.FindRecord(n.Engine, id)
			loop.Must(err)
			tail := final.tails[id]
			if entries := tail.Following(record.Applied); len(entries) > 0 {
				n.Groups.Adopt(id, record, entries)
			}
		}
		n.Store.RequestSync()
		n.saveHoldings()
		n.Groups.SeatsTaken()
		return nil
	})
}

// Announce tells the other seats of some slots that this node has taken its own.
// The catalog will say so too, but changing it may need this very seat.
func (c *Copier) Announce(ctx context.Context, under seating.Layout, places []seating.Place) error {
	if err := c.node.Groups.Sync(ctx); err != nil {
		return err
	}
	c.endFeeds()
	var news []taken
	var nodes []peer.NodeID
	for _, p := range places {
		news = append(news, taken{p.Slot, under[p.Slot].Filling.Since})
		nodes = append(nodes, under[p.Slot].Seats...)
	}
	slices.Sort(nodes)
	nodes = slices.Compact(nodes)
	return sched.Parallel(c.node.Sched, len(nodes), func(i int) error {
		if _, err := ask(ctx, c.node, takenCall, nodes[i], news); !errors.Is(err, peer.ErrDown) && !errors.Is(err, errSilent) {
			return err
		}
		return nil
	})
}

// MergeBirths makes a new or rebuilt home give up term 1 of every group that another
// seat knows and it does not. After that it needs no elections for births.
func (c *Copier) MergeBirths(ctx context.Context, under seating.Layout, places []seating.Place) error {
	visits, err := c.fromEachSeat(under, places, func(node peer.NodeID, shared []seating.Place) error {
		p := c.newPass(node, shared, newFinalLogs(under))
		p.urgent = false // The seats all serve meanwhile.
		return p.list(ctx, 0, func(groups []listed) error { return c.storeUnknown(ctx, groups) })
	})
	if err != nil {
		return err
	}
	if slices.ContainsFunc(places, missedASeat(under, visits)) {
		return seating.ErrUnreachable
	}
	return c.node.Groups.Sync(ctx)
}

func (c *Copier) storeUnknown(ctx context.Context, groups []listed) error {
	var unknown []seating.GroupID
	records := &kv.Seeker{Reader: c.node.Engine}
	for i := range groups {
		if _, found, _ := logstore.SeekRecord(records, groups[i].id); !found { // The loop meets any damage again.
			unknown = append(unknown, groups[i].id)
		}
	}
	if err := records.Close(); err != nil || len(unknown) == 0 {
		return err
	}
	return c.node.Loop.Do(ctx, func() error {
		for _, id := range unknown {
			if s := c.node.Seats.Of(id); !s.Serving || !s.ElectsBirths {
				return seating.ErrLayoutChanged
			}
			c.node.Groups.StoreRecord(id)
		}
		return nil
	})
}
