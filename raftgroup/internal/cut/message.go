// Package cut picks times at which a snapshot agrees with real time, whatever the clocks say.
// It reads no clock, and does no I/O. docs/design/read-times.md has the argument.
//
// A cut is a time T for which there is one real instant such that
//
//  1. no entry stamped above T was applied anywhere before the instant, and
//  2. no entry stamped at or below T after the instant ever commits.
//
// A Taker asks every node twice, and the instant lies between the rounds. The first round puts
// every clock durably past T, and the second finds that nothing above T has been applied.
// Holds make that likely. Nothing's safety rests on them, so they may end at any moment.
package cut

import (
	"time"

	"github.com/kindred-db/kindred/internal/base/hlc"
	"github.com/kindred-db/kindred/internal/base/wire"
)

// Request opens a cut at a node or, with no Hold, closes it.
type Request struct {
	// Round rises with each round of the node that asks.
	Round uint64
	// Cut is the Round that first opened the cut.
	Cut uint64
	// Above is the least that the cut's time can be. Hold is how long at most to apply nothing later.
	Above hlc.Timestamp
	Hold  time.Duration
	// Census, in a first round, asks for the node's listings. In a second it says that Listed is
	// all that was listed for the node, under LayoutVersion, and that Above is the cut's time.
	Census        bool
	LayoutVersion uint64
	Listed        Listings
}

// Opens reports whether the request is of a first round.
func (q *Request) Opens() bool { return q.Hold > 0 }

// AppendWire appends the request to a frame.
func (q *Request) AppendWire(b []byte) []byte {
	b = wire.AppendUint(b, q.Round)
	b = wire.AppendUint(b, q.Cut)
	b = wire.AppendUint(b, q.Above)
	b = wire.AppendUint(b, q.Hold)
	b = wire.AppendBool(b, q.Census)
	b = wire.AppendUint(b, q.LayoutVersion)
	return q.Listed.appendWire(b)
}

// ReadWire reads what AppendWire wrote.
func (q *Request) ReadWire(r *wire.Reader) {
	q.Round = r.Uint()
	q.Cut = r.Uint()
	q.Above = hlc.Timestamp(r.Int())
	q.Hold = time.Duration(r.Int())
	q.Census = r.Bool()
	q.LayoutVersion = r.Uint()
	q.Listed = readListings(r)
}

// Reply answers a Request.
type Reply struct {
	Round uint64
	// Applied is Holds.Applied.
	Applied hlc.Timestamp
	// Clock, in a first round, is a time at or below which the node will stamp nothing more.
	Clock         hlc.Timestamp
	LayoutVersion uint64
	// Listed, in the first round of a census, has every entry stamped at or below Clock that the node has and another may lack.
	Listed Listings
}

// AppendWire appends the reply to a frame.
func (p *Reply) AppendWire(b []byte) []byte {
	b = wire.AppendUint(b, p.Round)
	b = wire.AppendUint(b, p.Applied)
	b = wire.AppendUint(b, p.Clock)
	b = wire.AppendUint(b, p.LayoutVersion)
	return p.Listed.appendWire(b)
}

// ReadWire reads what AppendWire wrote.
func (p *Reply) ReadWire(r *wire.Reader) {
	p.Round = r.Uint()
	p.Applied = hlc.Timestamp(r.Int())
	p.Clock = hlc.Timestamp(r.Int())
	p.LayoutVersion = r.Uint()
	p.Listed = readListings(r)
}

// Order asks another node for a cut whose instant is later than the order's arrival.
type Order struct {
	Ticket uint64
	Census bool
}

// AppendWire appends the order to a frame.
func (o *Order) AppendWire(b []byte) []byte {
	b = wire.AppendUint(b, o.Ticket)
	return wire.AppendBool(b, o.Census)
}

// ReadWire reads what AppendWire wrote.
func (o *Order) ReadWire(r *wire.Reader) {
	o.Ticket = r.Uint()
	o.Census = r.Bool()
}

// Grant answers an Order. At is zero if no cut could be taken.
type Grant struct {
	Ticket uint64
	At     hlc.Timestamp
}

// AppendWire appends the grant to a frame.
func (g *Grant) AppendWire(b []byte) []byte {
	b = wire.AppendUint(b, g.Ticket)
	return wire.AppendUint(b, g.At)
}

// ReadWire reads what AppendWire wrote.
func (g *Grant) ReadWire(r *wire.Reader) {
	g.Ticket = r.Uint()
	g.At = hlc.Timestamp(r.Int())
}
