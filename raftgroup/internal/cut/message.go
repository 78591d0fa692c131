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
}

// Opens reports whether the request is of a first round.
func (q *Request) Opens() bool { return q.Hold > 0 }

// AppendWire appends the request to a frame.
func (q *Request) AppendWire(b []byte) []byte {
	b = wire.AppendUint(b, q.Round)
	b = wire.AppendUint(b, q.Cut)
	b = wire.AppendUint(b, q.Above)
	return wire.AppendUint(b, q.Hold)
}

// ReadWire reads what AppendWire wrote.
func (q *Request) ReadWire(r *wire.Reader) {
	q.Round = r.Uint()
	q.Cut = r.Uint()
	q.Above = hlc.Timestamp(r.Int())
	q.Hold = time.Duration(r.Int())
}

// Reply answers a Request.
type Reply struct {
	Round uint64
	// Applied is Holds.Applied.
	Applied hlc.Timestamp
	// Clock, in a first round, is a time at or below which the node will stamp nothing more.
	Clock         hlc.Timestamp
	LayoutVersion uint64
}

// AppendWire appends the reply to a frame.
func (p *Reply) AppendWire(b []byte) []byte {
	b = wire.AppendUint(b, p.Round)
	b = wire.AppendUint(b, p.Applied)
	b = wire.AppendUint(b, p.Clock)
	return wire.AppendUint(b, p.LayoutVersion)
}

// ReadWire reads what AppendWire wrote.
func (p *Reply) ReadWire(r *wire.Reader) {
	p.Round = r.Uint()
	p.Applied = hlc.Timestamp(r.Int())
	p.Clock = hlc.Timestamp(r.Int())
	p.LayoutVersion = r.Uint()
}
