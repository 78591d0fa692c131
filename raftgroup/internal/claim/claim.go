// Package claim keeps, in a leader's memory, the locks of transactions that wait instead of failing.
// It reads no clock, and does no I/O. docs/design/claims.md has the design.
//
// Nothing's safety rests on a claim: commits check versions when they are applied. To lose
// one turns a wait into an abort, and no more.
//
// A claim passes from one transaction to another only when the first ends, its node is down,
// or its node agrees. So that node knows which of its claims it has to itself.
package claim

import (
	"time"

	"github.com/kindred-db/kindred/internal/base/hlc"
	"github.com/kindred-db/kindred/internal/base/wire"
	"github.com/kindred-db/kindred/internal/peer"
)

// Key is the hash of what is claimed.
type Key uint64

// Owner is a transaction or, with no ID, a plain write.
type Owner struct {
	Node peer.NodeID
	ID   uint64
	// Age is when its first attempt began.
	Age hlc.Timestamp
}

// Plain reports whether the owner is a plain write, which holds nothing and takes nothing from others.
func (o Owner) Plain() bool { return o.ID == 0 }

func (o Owner) olderThan(other Owner) bool {
	return o.Age < other.Age || (o.Age == other.Age && o.ID < other.ID)
}

// Kind is what a Request asks for.
type Kind uint8

// The kinds of request.
const (
	// Read holds off writers of the keys.
	Read Kind = iota + 1
	// Write holds off everyone.
	Write
	// Pass waits until nobody else holds the keys, and then does Release. It goes with the command that writes them.
	Pass
	// Release lets go of all that the owner has in the group. The keys are those that it wrote.
	Release
)

// Request travels with a submission.
type Request struct {
	Kind  Kind
	Owner Owner
	// Try counts the times that the owner's node had given way when it asked.
	Try uint64
	// Patience is how long the request may wait.
	Patience time.Duration
	Keys     []Key
}

// AppendRequest appends a request, which may be nil, to a frame.
func AppendRequest(b []byte, q *Request) []byte {
	if q == nil {
		return wire.AppendUint(b, Kind(0))
	}
	b = wire.AppendUint(b, q.Kind)
	b = q.Owner.AppendWire(b)
	b = wire.AppendUint(b, q.Try)
	b = wire.AppendUint(b, q.Patience)
	b = wire.AppendUint(b, len(q.Keys))
	for _, key := range q.Keys {
		b = wire.AppendUint(b, key)
	}
	return b
}

// ReadRequest reads what AppendRequest wrote.
func ReadRequest(r *wire.Reader) *Request {
	kind := Kind(r.Uint())
	if kind == 0 {
		return nil
	}
	q := &Request{Kind: kind}
	q.Owner.ReadWire(r)
	q.Try = r.Uint()
	q.Patience = time.Duration(r.Int())
	q.Keys = make([]Key, r.Count())
	for i := range q.Keys {
		q.Keys[i] = Key(r.Uint())
	}
	return q
}

// AppendWire appends the owner to a message.
func (o *Owner) AppendWire(b []byte) []byte {
	b = wire.AppendUint(b, o.Node)
	b = wire.AppendUint(b, o.ID)
	return wire.AppendUint(b, o.Age)
}

// ReadWire reads what AppendWire wrote.
func (o *Owner) ReadWire(r *wire.Reader) {
	o.Node = peer.NodeID(r.Uint())
	o.ID = r.Uint()
	o.Age = hlc.Timestamp(r.Int())
}

// Demand is what a leader asks of a holder's node, for someone who waits. With nothing set it asks only whether the holder has ended.
type Demand struct {
	Group []byte `json:"Group"`
	// Share asks the holder to let other readers in.
	Share bool `json:"Share"`
	// Older says that an older transaction waits, so the holder should yield if it is itself waiting.
	Older bool `json:"Older"`
	// Overdue says that an older transaction has long waited to write, so the holder should yield if it can.
	Overdue bool   `json:"Overdue"`
	Holder  uint64 `json:"Holder"`
}

// Concession answers a Demand.
type Concession struct {
	Gives Gives `json:"Gives"`
	// Try is the latest of the holder's requests that it covers.
	Try uint64 `json:"Try"`
}

// Gives says how much a holder gives up in one group.
type Gives uint8

// The concessions.
const (
	Keeps Gives = iota
	Shares
	Yields
	// Ended says that the transaction is over, or that its node knows nothing of it.
	Ended
)
