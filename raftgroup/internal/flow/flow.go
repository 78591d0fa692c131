// Package flow keeps a window of bytes for each link, so that a leader neither floods a slow
// peer nor sends again what is only waiting in a queue. It reads no clock, and does no I/O.
//
// A sender counts the bytes that it puts on a lane, and now and then follows them with a Mark
// of the count. The receiver returns the mark once all that came before it is on its disk. A
// lane keeps its order, so each message before that mark has then been answered, or is lost.
//
// Nothing's safety rests on this. If a lane does reorder, a message is resent a little early.
package flow

import (
	"iter"
	"time"

	"github.com/kindred-db/kindred/internal/base/wire"
	"github.com/kindred-db/kindred/internal/peer"
)

// askAgain is how long a mark may go unreturned before another follows it, in case it was lost.
const askAgain = 100 * time.Millisecond

// Mark is a place in the bytes sent on one lane. The zero Mark is before them all.
type Mark struct {
	Lane   peer.Lane
	Offset uint64
}

// AppendWire appends the mark to a frame.
func (m *Mark) AppendWire(b []byte) []byte {
	b = wire.AppendUint(b, m.Lane)
	return wire.AppendUint(b, m.Offset)
}

// ReadWire reads what AppendWire wrote.
func (m *Mark) ReadWire(r *wire.Reader) {
	m.Lane = peer.Lane(r.Uint())
	m.Offset = r.Uint()
}

// Windows has those of all a node's links.
type Windows struct {
	size  uint64
	first uint64
	links []*link
}

// link counts, in bytes, how far a lane to a peer has been sent, marked and confirmed.
type link struct {
	to                      peer.NodeID
	lane                    peer.Lane
	sent, marked, confirmed uint64
	markedAt                time.Duration
}

// New returns windows of a size. Offsets start after first, which must differ between runs,
// or a mark from an earlier run could pass for one of this.
func New(size int, first uint64) *Windows { return &Windows{size: uint64(size), first: first} }

// stride is the size of a large message, and the most bytes that go without a mark.
func (w *Windows) stride() uint64 { return w.size/1024 + 1 }

func (w *Windows) link(to peer.NodeID, lane peer.Lane) *link {
	for _, l := range w.links {
		if l.to == to && l.lane == lane {
			return l
		}
	}
	l := &link{to: to, lane: lane, sent: w.first, marked: w.first, confirmed: w.first}
	w.links = append(w.links, l)
	return l
}

// Large reports whether a message should keep out of the way of small ones.
func (w *Windows) Large(size int) bool { return uint64(size) >= w.stride() }

// Reserve finds room for a message, and returns its lane and where it ends. after is where the
// last one that it must not overtake ended. With a full window it reports false, and the message
// should be dropped. One that finds any room may be of any size.
func (w *Windows) Reserve(to peer.NodeID, size int, after Mark) (end Mark, ok bool) {
	lane := peer.Replication
	if w.Large(size) || (after.Lane == peer.Payloads && w.Carrying(to, after)) {
		lane = peer.Payloads
	}
	if l := w.link(to, lane); l.sent-l.confirmed >= w.size {
		return after, false
	}
	return w.Add(to, lane, size), true
}

// Add counts a message that is sent whether or not there is room, and returns where it ends.
func (w *Windows) Add(to peer.NodeID, lane peer.Lane, size int) (end Mark) {
	l := w.link(to, lane)
	l.sent += uint64(size)
	return Mark{lane, l.sent}
}

// Carrying reports whether a message that ended at a mark may still be in a queue, or on its way
// to the peer's disk. A few small ones alone never count as that, so a quiet link needs no marks.
func (w *Windows) Carrying(to peer.NodeID, end Mark) bool {
	if end == (Mark{}) {
		return false
	}
	l := w.link(to, end.Lane)
	return l.confirmed < end.Offset && (l.confirmed < l.marked || w.needsMark(l))
}

func (w *Windows) needsMark(l *link) bool {
	return l.sent-l.marked >= w.stride() || (l.lane == peer.Payloads && l.sent > l.marked)
}

// Due yields the marks to send now, each on its own lane and after all that was reserved.
// It gives up on what was sent to a node that is down.
func (w *Windows) Due(now time.Duration, up func(peer.NodeID) bool) iter.Seq2[peer.NodeID, Mark] {
	return func(yield func(peer.NodeID, Mark) bool) {
		for _, l := range w.links {
			switch {
			case !w.needsMark(l) && (l.confirmed >= l.marked || now-l.markedAt < askAgain):
			case !up(l.to):
				l.marked, l.confirmed = l.sent, l.sent
			default:
				l.marked, l.markedAt = l.sent, now
				if !yield(l.to, Mark{l.lane, l.sent}) {
					return
				}
			}
		}
	}
}

// Confirm takes a mark that a peer has returned.
func (w *Windows) Confirm(from peer.NodeID, m Mark) {
	for _, l := range w.links {
		if l.to == from && l.lane == m.Lane && m.Offset <= l.marked {
			l.confirmed = max(l.confirmed, m.Offset)
		}
	}
}
