package raftgroup

import (
	"fmt"
	"time"

	"github.com/kindred-db/kindred/internal/base/wire"
	"github.com/kindred-db/kindred/internal/peer"
)

// item is the first byte of each of the many messages in a frame.
type item byte

const (
	itemRaft item = iota + 1
	itemNotice
	itemSubmission
	itemAnswer
	itemProbe
	itemProbeReply
)

const (
	// lazyDelay is how long news that nobody is waiting for may wait for a ride.
	lazyDelay = 2 * time.Millisecond
	// fullFrame is the size at which a frame is closed and another begun.
	fullFrame = 1 << 20
	// keptBuffer is the most that an empty outbox holds on to.
	keptBuffer = 512 << 10
)

// outbox is the frames being built for one peer on one lane.
type outbox struct {
	to   peer.NodeID
	lane peer.Lane
	full [][]byte
	// items is appended to by whoever called begin. It is reused, so that a frame costs one allocation of its own size.
	items  []byte
	urgent bool
	sendBy time.Duration
}

type outboxes []*outbox

func (all *outboxes) find(to peer.NodeID, lane peer.Lane) *outbox {
	for _, o := range *all {
		if o.to == to && o.lane == lane {
			return o
		}
	}
	o := &outbox{to: to, lane: lane}
	*all = append(*all, o)
	return o
}

// begin starts an item that leaves at the end of the round.
func (all *outboxes) begin(to peer.NodeID, lane peer.Lane, kind item) *outbox {
	o := all.beginLazily(to, lane, kind)
	o.urgent = true
	return o
}

// beginLazily starts an item that leaves with the next urgent one, or within lazyDelay.
func (all *outboxes) beginLazily(to peer.NodeID, lane peer.Lane, kind item) *outbox {
	o := all.find(to, lane)
	o.makeRoom()
	o.items = append(o.items, byte(kind))
	return o
}

func (o *outbox) makeRoom() {
	if len(o.items) > fullFrame {
		o.full = append(o.full, o.closeFrame())
	}
}

func (o *outbox) closeFrame() []byte {
	frame := append(peer.NewFrame(len(o.items)), o.items...)
	if o.items = o.items[:0]; cap(o.items) > keptBuffer {
		o.items = nil
	}
	return frame
}

// take moves another set's items to the end of this one's.
func (all *outboxes) take(other *outboxes) {
	for _, from := range *other {
		o := all.find(from.to, from.lane)
		if len(from.full) > 0 && len(o.items) > 0 {
			o.full = append(o.full, o.closeFrame())
		}
		o.makeRoom()
		o.full, o.items, o.urgent = append(o.full, from.full...), append(o.items, from.items...), o.urgent || from.urgent
	}
}

func (h *Host) sendFrames() {
	for _, o := range h.outboxes {
		if len(o.items) == 0 {
			continue
		}
		if o.sendBy == 0 {
			o.sendBy = h.now + lazyDelay
		}
		if o.urgent || h.now >= o.sendBy {
			for _, frame := range o.full {
				h.Endpoint.SendGroups(o.to, o.lane, frame)
			}
			h.Endpoint.SendGroups(o.to, o.lane, o.closeFrame())
			o.full, o.urgent, o.sendBy = nil, false, 0
		}
	}
}

func (h *Host) readFrame(from peer.NodeID, frame []byte) {
	r := wire.NewReader(frame)
	for r.More() {
		switch item(r.Uint()) {
		case itemRaft:
			h.onRaft(from, r)
		case itemNotice:
			h.onNotice(from, r)
		case itemSubmission:
			h.onSubmission(from, r)
		case itemAnswer:
			h.onAnswer(from, r)
		case itemProbe:
			h.onProbe(from, r)
		case itemProbeReply:
			h.onProbeReply(from, r)
		default:
			r.Fail()
		}
	}
	if err := r.Err(); err != nil {
		h.Log.Warn(fmt.Sprintf("dropped the rest of a frame: %v", err), "peer", from)
	}
}

// address is how an item names its group.
type address struct {
	group []byte
	epoch uint64
}

func appendAddress(b []byte, group ID, s *slot) []byte {
	return wire.AppendUint(wire.AppendBytes(b, group), s.Epoch)
}

func readAddress(r *wire.Reader) address { return address{r.Bytes(), r.Uint()} }

// resolve finds the group, if it is awake, its slot and the sender's seat. The
// seat is 0 unless both nodes hold the slot under the sender's epoch.
func (h *Host) resolve(from peer.NodeID, a address) (*group, *slot, Seat) {
	g := h.groups[ID(a.group)]
	var s *slot
	if g == nil {
		s = h.heldSlot(ID(a.group), a.epoch)
	} else if g.slot.active && g.slot.Epoch == a.epoch && h.vouched(g.slot) {
		s = g.slot
	}
	if s == nil || !s.Active(from) {
		return nil, nil, 0
	}
	if h.Withheld != nil && (h.Withheld(from, ID(a.group)) || h.withheld(ID(a.group), s, s.seat)) {
		return nil, nil, 0
	}
	return g, s, s.SeatOf(from)
}
