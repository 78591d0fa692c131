package seatcopy

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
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
	// feeds has the latest token of each source that keeps a feed for this node.
	feeds map[peer.NodeID]uint64
	large largeGroups
	// allowance is the next copy's, in messages. See largeGroups.
	allowance int
	// interrupted is the last pass, if it failed within a group and nothing has been written since.
	interrupted *pass
}

// NewCopier returns a node's copier.
func NewCopier(n *Node) *Copier {
	return &Copier{
		node: n, last: map[peer.NodeID]lastCopy{}, feeds: map[peer.NodeID]uint64{},
		large: largeGroups{aside: map[int]bool{}, known: groupSet{}}, allowance: firstAllowance,
	}
}

func (c *Copier) newPass(from peer.NodeID, places []seating.Place, final *finalLogs) *pass {
	return &pass{Node: c.node, from: from, places: places, final: final, urgent: final != nil, large: &c.large}
}

// Copy brings this node's rows of some slots level with the seats' holder, in preparation for taking
// them. With no holder it uses all the other seats. The slots go on serving. It returns the places
// that are ready, which are at least one: those with a large group may be left for another call.
func (c *Copier) Copy(ctx context.Context, under seating.Layout, holder peer.NodeID, places []seating.Place) (ready []seating.Place, err error) {
	if err := c.markCopying(ctx, places); err != nil {
		return nil, err
	}
	for err == nil && len(ready) == 0 {
		if len(places) > 1 {
			c.large.allowance = c.allowance * c.node.MessageBytes
		}
		ready, err = c.makePasses(ctx, under, holder, places)
		if len(c.large.aside) > 0 {
			c.allowance = min(c.allowance*allowanceGrowth, math.MaxInt/c.node.MessageBytes/allowanceGrowth)
		} else if err == nil {
			c.allowance = firstAllowance
			clear(c.large.known)
		}
		c.large.allowance = 0
		clear(c.large.aside)
	}
	return ready, err
}

// makePasses returns the places that it has not set aside.
func (c *Copier) makePasses(ctx context.Context, under seating.Layout, holder peer.NodeID, places []seating.Place) ([]seating.Place, error) {
	// Each pass has only to make up for the time that the last one took. But where
	// writes come as fast as they are copied, the passes stop getting shorter.
	const maxPasses, shortPass = 6, time.Second
	clear(c.last)
	err := c.resume(ctx, places)
	if err == nil && holder == 0 {
		err = c.startFeeds(ctx, under, places)
	}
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
	return c.large.remaining(places), err
}

// resume finishes the group within which the last pass failed, if its source still has the session.
func (c *Copier) resume(ctx context.Context, places []seating.Place) error {
	p := c.interrupted
	c.interrupted = nil
	if p == nil {
		return nil
	}
	group := p.unfinished
	p.unfinished = nil
	defer p.close()
	if !slices.ContainsFunc(places, func(place seating.Place) bool { return place.Slot == group[0].slot }) || !c.node.Endpoint.Up(p.from) {
		return nil
	}
	if err := p.fetchRows(ctx, group); errors.Is(err, peer.ErrDown) && p.unfinished != nil {
		c.interrupted = p
		return err
	}
	p.unfinished = nil
	return nil // After any other failure, the next pass finds the group partial.
}

// startFeeds has every source keep its entries from now on. A group that has been
// copied from the first will have moved on by the time that the next is asked.
func (c *Copier) startFeeds(ctx context.Context, under seating.Layout, places []seating.Place) error {
	_, err := c.fromEachSeat(under, places, func(node peer.NodeID, shared []seating.Place) error {
		p := c.newPass(node, shared, nil)
		if _, err := p.open(ctx, 0); err != nil {
			return err
		}
		p.close()
		c.feeds[node] = p.token
		return nil
	})
	return err
}

// endFeeds lets the sources go of what they keep for this node.
func (c *Copier) endFeeds() {
	for _, node := range slices.Sorted(maps.Keys(c.feeds)) {
		c.node.tell(endFeedCall, node, c.feeds[node])
	}
	clear(c.feeds)
}

func (c *Copier) markCopying(ctx context.Context, places []seating.Place) error {
	return c.node.Loop.Do(ctx, func() error {
		slots := c.node.Seats.Slots
		copying := func(p seating.Place) seating.Holding {
			return seating.Holding{Stage: seating.Copying, Seat: p.Seat, Reclaimed: slots[p.Slot].Reclaimed}
		}
		for _, p := range places {
			if held := slots[p.Slot].Held; held.Stage != seating.Empty && held != copying(p) {
				return fmt.Errorf("slot %d has yet to be dropped", p.Slot)
			}
		}
		for _, p := range places {
			slots[p.Slot].Held = copying(p)
		}
		c.node.saveHoldings()
		return nil
	})
}

// mergeFrom makes one pass over a source.
func (c *Copier) mergeFrom(ctx context.Context, from peer.NodeID, places []seating.Place, final *finalLogs, exact bool) error {
	places = c.large.remaining(places)
	if len(places) == 0 {
		return nil
	}
	since := c.last[from].since(places, exact)
	// An exact merge and an inexact one write different votes. After either, a group that
	// has not changed at the other's source may still need that source's record.
	maps.DeleteFunc(c.last, func(_ peer.NodeID, l lastCopy) bool { return l.exact != exact })
	c.interrupted = nil
	p := c.newPass(from, places, final)
	err := p.merge(ctx, since, exact)
	if p.token != 0 {
		c.feeds[from] = p.token
	}
	if err != nil {
		clear(c.last)
		if p.unfinished != nil {
			c.interrupted = p
		}
		return err
	}
	// The last pass leaves the feed as it was, so its token stays good.
	c.last[from] = lastCopy{cmp.Or(p.token, since), places, exact}
	// No token may cover a partial group, or its source would not list it again.
	for node, l := range c.last {
		l.places = c.large.remaining(l.places)
		c.last[node] = l
	}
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
