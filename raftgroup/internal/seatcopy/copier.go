package seatcopy

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/kindred-db/kindred/internal/base/sched"
	"github.com/kindred-db/kindred/internal/peer"
	"github.com/kindred-db/kindred/raftgroup/internal/seating"
)

// Copier brings slots to this node, and drops them from it. One task at a time may use it. No
// group of a slot is awake before its seat is taken, so that task alone writes the slot's rows.
type Copier struct {
	node *Node
	last map[peer.NodeID]lastCopy
}

// NewCopier returns a node's copier.
func NewCopier(n *Node) *Copier { return &Copier{node: n, last: map[peer.NodeID]lastCopy{}} }

// Copy brings this node's rows of some slots level with the seats' holder, in
// preparation for taking them. With no holder it uses all the other seats. The slots go on serving.
func (c *Copier) Copy(ctx context.Context, under seating.Layout, holder peer.NodeID, places []seating.Place) error {
	// Each pass has only to make up for the time that the last one took. But a group is
	// copied whole, so with a large and busy one the passes stop getting shorter.
	const maxPasses, shortPass = 6, time.Second
	clear(c.last)
	err := c.markCopying(ctx, places)
	for pass, last := 0, sched.Forever; err == nil && pass < maxPasses; pass++ {
		began := c.node.Sched.Now()
		if holder != 0 {
			err = c.mergeFrom(ctx, holder, places, nil, true)
		} else {
			_, err = c.mergeOthers(ctx, under, places, nil)
		}
		took := c.node.Sched.Now() - began
		if took <= shortPass+10*c.node.Endpoint.RoundTrip() || took > last-last/4 {
			break
		}
		last = took
	}
	return err
}

func (c *Copier) markCopying(ctx context.Context, places []seating.Place) error {
	return c.node.Loop.Do(ctx, func() error {
		slots := c.node.Seats.Slots
		for _, p := range places {
			if held := slots[p.Slot].Held; held.Stage != seating.Empty && held != (seating.Holding{Stage: seating.Copying, Seat: p.Seat}) {
				return fmt.Errorf("slot %d has yet to be dropped", p.Slot)
			}
		}
		for _, p := range places {
			slots[p.Slot].Held = seating.Holding{Stage: seating.Copying, Seat: p.Seat}
		}
		c.node.saveHoldings()
		return nil
	})
}

// mergeFrom makes one pass over a source.
func (c *Copier) mergeFrom(ctx context.Context, from peer.NodeID, places []seating.Place, final *finalLogs, exact bool) error {
	since := c.last[from].since(places, exact)
	// An exact merge and an inexact one write different votes. After either, a group that
	// has not changed at the other's source may still need that source's record.
	maps.DeleteFunc(c.last, func(_ peer.NodeID, l lastCopy) bool { return l.exact != exact })
	var token uint64
	err := c.erasePartial(ctx)
	if err == nil {
		token, err = (&pass{Node: c.node, from: from, places: places, final: final}).merge(ctx, since, exact)
	}
	if err != nil {
		clear(c.last)
		return err
	}
	c.last[from] = lastCopy{token, places, exact}
	return nil
}

// mergeOthers merges the other seats' copies, and counts them for each slot.
func (c *Copier) mergeOthers(ctx context.Context, under seating.Layout, places []seating.Place, final *finalLogs) (merged []int, err error) {
	return c.fromEachSeat(under, places, func(node peer.NodeID, shared []seating.Place) error {
		return c.mergeFrom(ctx, node, shared, final, false)
	})
}

// fromEachSeat visits once each live node that has another seat in any of the
// slots, and counts for each slot the visits made. It stops at the first failure.
func (c *Copier) fromEachSeat(under seating.Layout, places []seating.Place, visit func(peer.NodeID, []seating.Place) error) (visits []int, err error) {
	visits = make([]int, len(under))
	seen := []peer.NodeID{c.node.Endpoint.ID()}
	for _, p := range places {
		for _, node := range under[p.Slot].Seats {
			if slices.Contains(seen, node) || !c.node.Endpoint.Up(node) {
				continue
			}
			seen = append(seen, node)
			shared := slices.DeleteFunc(slices.Clone(places), func(p seating.Place) bool {
				return !under[p.Slot].Active(node) || under[p.Slot].Node(p.Seat) == node
			})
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
