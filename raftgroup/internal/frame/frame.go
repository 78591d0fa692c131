// Package frame gathers the many small messages of a round into one frame for each peer and lane.
//
// docs/architecture.md says how to add a kind of message.
package frame

import (
	"time"

	"github.com/kindred-db/kindred/internal/base/sched"
	"github.com/kindred-db/kindred/internal/base/wire"
	"github.com/kindred-db/kindred/internal/peer"
	"github.com/kindred-db/kindred/raftgroup/internal/seating"
)

// Kind is the first byte of each message in a frame.
type Kind byte

// The kinds, with the type that follows each.
const (
	Raft         Kind = iota + 1 // an Address and a rawnode.Message
	Notice                       // an Address and a progress.Notice
	Submission                   // an Address and a proposal.Submission
	Answer                       // proposal.Answer
	Probe                        // read.Probe
	ProbeReply                   // read.Reply
	Mark                         // flow.Mark
	MarkReturned                 // flow.Mark
	CutRequest                   // cut.Request
	CutReply                     // cut.Reply
	CutOrder                     // cut.Order
	CutGrant                     // cut.Grant
)

// Lane returns the lane that a kind travels on, unless it is large.
func (k Kind) Lane() peer.Lane {
	if k == Submission || k == Answer {
		return peer.Calls
	}
	return peer.Replication
}

// Address names a group, and the epoch of its slot at the sender.
type Address struct {
	Group seating.GroupID
	Epoch uint64
}

// AppendWire appends the address to a message.
func (a *Address) AppendWire(b []byte) []byte {
	b = wire.AppendBytes(b, a.Group)
	return wire.AppendUint(b, a.Epoch)
}

// ReadWire reads what AppendWire wrote.
func (a *Address) ReadWire(r *wire.Reader) {
	a.Group = seating.GroupID(r.Bytes())
	a.Epoch = r.Uint()
}

const (
	// lazyDelay is how long news that nobody is waiting for may wait for a ride.
	lazyDelay = 2 * time.Millisecond
	// fullFrame is the size at which a frame is closed and another begun.
	fullFrame = 1 << 20
	// keptBuffer is the most that an empty outbox holds on to.
	keptBuffer = 512 << 10
)

// Outbox is the frames being built for one peer on one lane.
type Outbox struct {
	// Bytes is appended to by whoever began a message. It is reused, so that a frame costs one allocation of its own size.
	Bytes []byte

	to     peer.NodeID
	lane   peer.Lane
	full   [][]byte
	urgent bool
	sendBy time.Duration
}

// Outboxes are all the frames being built. The zero value is empty.
type Outboxes []*Outbox

func (all *Outboxes) find(to peer.NodeID, lane peer.Lane) *Outbox {
	for _, o := range *all {
		if o.to == to && o.lane == lane {
			return o
		}
	}
	o := &Outbox{to: to, lane: lane}
	*all = append(*all, o)
	return o
}

// Begin starts a message that leaves at the next Send.
func (all *Outboxes) Begin(to peer.NodeID, kind Kind) *Outbox {
	return all.BeginOn(to, kind.Lane(), kind)
}

// BeginOn is Begin on a lane of the caller's choosing.
func (all *Outboxes) BeginOn(to peer.NodeID, lane peer.Lane, kind Kind) *Outbox {
	o := all.begin(to, lane, kind)
	o.urgent = true
	return o
}

// BeginLazily starts a message that leaves with the next urgent one, or within lazyDelay.
func (all *Outboxes) BeginLazily(to peer.NodeID, kind Kind) *Outbox {
	return all.begin(to, kind.Lane(), kind)
}

func (all *Outboxes) begin(to peer.NodeID, lane peer.Lane, kind Kind) *Outbox {
	o := all.find(to, lane)
	o.makeRoom()
	o.Bytes = append(o.Bytes, byte(kind))
	return o
}

func (o *Outbox) makeRoom() {
	if len(o.Bytes) > fullFrame {
		o.full = append(o.full, o.closeFrame())
	}
}

func (o *Outbox) closeFrame() []byte {
	frame := append(peer.NewFrame(len(o.Bytes)), o.Bytes...)
	o.Bytes = o.Bytes[:0]
	if cap(o.Bytes) > keptBuffer {
		o.Bytes = nil
	}
	return frame
}

// Take adds another set's messages to the end of this one's.
func (all *Outboxes) Take(other Outboxes) {
	for _, from := range other {
		o := all.find(from.to, from.lane)
		if len(from.full) > 0 && len(o.Bytes) > 0 {
			o.full = append(o.full, o.closeFrame())
		}
		o.makeRoom()
		o.full = append(o.full, from.full...)
		o.Bytes = append(o.Bytes, from.Bytes...)
		o.urgent = o.urgent || from.urgent
	}
}

// Send passes on the frames that are due, and returns when the next of those left will be, or sched.Forever.
func (all *Outboxes) Send(now time.Duration, send func(peer.NodeID, peer.Lane, []byte)) (dueAt time.Duration) {
	dueAt = sched.Forever
	for _, o := range *all {
		if len(o.Bytes) == 0 {
			continue
		}
		if o.sendBy == 0 {
			o.sendBy = now + lazyDelay
		}
		if !o.urgent && now < o.sendBy {
			dueAt = min(dueAt, o.sendBy)
			continue
		}
		for _, frame := range o.full {
			send(o.to, o.lane, frame)
		}
		send(o.to, o.lane, o.closeFrame())
		o.full, o.urgent, o.sendBy = nil, false, 0
	}
	return dueAt
}
