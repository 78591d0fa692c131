package raftgroup

import (
	"context"
	"errors"
	"slices"

	"github.com/kindred-db/kindred/internal/base/sched"
	"github.com/kindred-db/kindred/internal/kv"
	"github.com/kindred-db/kindred/internal/peer"
)

var takenCall = peer.Method[[]taken, struct{}]{Name: "seat.taken", Lane: peer.Calls}

type taken struct {
	Slot  int    `json:"Slot"`
	Since uint64 `json:"Since"`
}

// HandOver takes the seats that are being filled from one live node, which gives
// its exact state. That node must be under the same layout, which fences it.
func (h *Host) HandOver(ctx context.Context, under Layout, from peer.NodeID, places []Place) error {
	found := &logs{under, map[ID]tail{}}
	err := h.beginCopy(ctx, places)
	if err == nil {
		err = h.pull(ctx, from, places, found, true)
	}
	if err != nil {
		return err
	}
	return h.takeSeats(ctx, found, places, func(p Place) bool { return under[p.Slot].Elects })
}

// Rebuild takes the seats that are being filled without their last holders. It
// merges the other seats, and needs enough of them to meet every majority.
func (h *Host) Rebuild(ctx context.Context, under Layout, places []Place) error {
	if err := h.beginCopy(ctx, places); err != nil {
		return err
	}
	found := &logs{under, map[ID]tail{}}
	merged, err := h.pullEach(ctx, under, places, found)
	if err != nil {
		return err
	}
	places = slices.DeleteFunc(slices.Clone(places), func(p Place) bool { return merged[p.Slot] < under[p.Slot].Majority() })
	if len(places) == 0 {
		return ErrUnreachable
	}
	return h.takeSeats(ctx, found, places, func(p Place) bool { return merged[p.Slot] < len(under[p.Slot].Seats)-1 })
}

// fromEachSeat visits once each live node that has another seat in any of the
// slots, and counts for each slot the visits made. It stops at the first failure.
func (h *Host) fromEachSeat(under Layout, places []Place, visit func(peer.NodeID, []Place) error) (visits []int, err error) {
	visits = make([]int, len(under))
	seen := []peer.NodeID{h.Endpoint.ID()}
	for _, p := range places {
		for _, node := range under[p.Slot].Seats {
			if slices.Contains(seen, node) || !h.Endpoint.Up(node) {
				continue
			}
			seen = append(seen, node)
			shared := slices.DeleteFunc(slices.Clone(places), func(p Place) bool { return !under[p.Slot].Active(node) || under[p.Slot].Node(p.Seat) == node })
			if len(shared) == 0 {
				continue
			}
			if err := visit(node, shared); err != nil {
				return nil, err
			}
			for _, p := range shared {
				visits[p.Slot]++
			}
		}
	}
	return visits, nil
}

// takeSeats writes the logs and the word that the seats are taken in one batch.
// The same sync stores a clock bound above everything that was copied.
func (h *Host) takeSeats(ctx context.Context, found *logs, places []Place, elects func(Place) bool) error {
	return h.onLoop(ctx, func() error {
		if slices.ContainsFunc(places, func(p Place) bool { return h.slots[p.Slot].Epoch != found.under[p.Slot].Epoch }) {
			return ErrLayoutChanged
		}
		h.flush()
		taking := make([]bool, len(h.slots))
		for _, p := range places {
			s := h.slots[p.Slot]
			s.held = holding{seated, p.Seat, h.journal.next, p.Seat == Home && elects(p), h.Clock.Now()}
			s.seat, taking[p.Slot] = p.Seat, true
		}
		for _, id := range found.groups() {
			if s, t := h.slotOf(id), found.tails[id]; taking[s.index] {
				// A log that lacks a committed entry has nothing after it that can commit.
				record, _, err := findRecord(h.Engine, id)
				if check(err); t.holds(record.Applied) && t.last() != record.Applied {
					g := h.wakeAs(id, s, record)
					h.journal.write(g, g.Applied, t.after(g.Applied.Index))
					h.touch(g)
				}
			}
		}
		h.afterSync()
		h.saveHoldings()
		h.findDebts()
		return nil
	})
}

// Announce tells the other seats of some slots that this node has taken its own.
// The catalog will say so too, but changing it may need this very seat.
func (h *Host) Announce(ctx context.Context, under Layout, places []Place) error {
	if err := h.Sync(ctx); err != nil {
		return err
	}
	var news []taken
	var mates []peer.NodeID
	for _, p := range places {
		news = append(news, taken{p.Slot, under[p.Slot].Filling.Since})
		mates = append(mates, under[p.Slot].Seats...)
	}
	slices.Sort(mates)
	mates = slices.Compact(mates)
	return sched.Parallel(h.Sched, len(mates), func(i int) error {
		if _, err := takenCall.Call(ctx, h.Endpoint, mates[i], news); !errors.Is(err, peer.ErrDown) {
			return err
		}
		return nil
	})
}

func (h *Host) noteTaken(ctx context.Context, _ peer.NodeID, news []taken) (struct{}, error) {
	return struct{}{}, h.onLoop(ctx, func() error {
		for _, t := range news {
			h.slots[t.Slot].takenSince = max(h.slots[t.Slot].takenSince, t.Since)
		}
		h.adopt(h.placed)
		return nil
	})
}

// MergeBirths makes a rebuilt home give up term 1 of every group that another
// seat knows and it does not. After that it needs no elections for births.
func (h *Host) MergeBirths(ctx context.Context, under Layout, places []Place) error {
	merged, err := h.fromEachSeat(under, places, func(node peer.NodeID, shared []Place) error {
		b := borrower{Host: h, from: node, into: &logs{under, map[ID]tail{}}}
		_, err := b.borrow(ctx, shared, 0, func(groups []listed) error {
			var unknown []ID
			records := &kv.Seeker{Reader: h.Engine}
			for i := range groups {
				if _, found, _ := seekRecord(records, groups[i].id); !found { // The loop meets any damage again.
					unknown = append(unknown, groups[i].id)
				}
			}
			if err := records.Close(); err != nil || len(unknown) == 0 {
				return err
			}
			return h.onLoop(ctx, func() error {
				for _, id := range unknown {
					s := h.slotOf(id)
					if !s.active {
						return ErrLayoutChanged
					}
					h.touch(h.load(id, s))
				}
				return nil
			})
		})
		return err
	})
	if err != nil {
		return err
	}
	if slices.ContainsFunc(places, func(p Place) bool { return merged[p.Slot] < len(under[p.Slot].Seats)-1 }) {
		return ErrUnreachable
	}
	return h.Sync(ctx)
}
