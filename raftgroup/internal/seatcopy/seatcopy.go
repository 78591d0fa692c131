// Package seatcopy moves a seat's share of the groups from one node to another.
//
// The node that is to fill the seat runs a Copier. It opens a session on a node that has the
// slots, whose source keeps a durable snapshot of them. It reads the list of their groups a
// page at a time. For each in which it is behind, it applies the entries that it lacks if the
// source's feed has them, and otherwise fetches the rows that differ, as package transfer says.
//
// The invariant is that a copied group's rows are those of its record's applied position, or else
// the record says Partial, and the group is on the list of such. Entries keep it since they are
// committed, follow that very position, and apply alike on every node. Rows keep it since the
// mark is stored with the first chunk, and withdrawn with the last. A partial group counts as
// having applied nothing, so the next source that lists it replaces it, and one that no source
// has listed is erased before its seat is taken.
package seatcopy

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/kindred-db/kindred/internal/base/hlc"
	"github.com/kindred-db/kindred/internal/base/sched"
	"github.com/kindred-db/kindred/internal/kv"
	"github.com/kindred-db/kindred/internal/peer"
	"github.com/kindred-db/kindred/raftgroup/internal/logstore"
	"github.com/kindred-db/kindred/raftgroup/internal/loop"
	"github.com/kindred-db/kindred/raftgroup/internal/raftlog"
	"github.com/kindred-db/kindred/raftgroup/internal/seating"
	"github.com/kindred-db/kindred/raftgroup/internal/transfer"
)

// Rows is the part of raftgroup.StateMachine that a copy uses.
type Rows interface {
	transfer.Exporter
	Import(w kv.Writer, held kv.Reader, group seating.GroupID, chunk transfer.Chunk) (resume []byte, err error)
	LacksHistory(w kv.Writer, group seating.GroupID, before hlc.Timestamp)
}

// Groups are those that the node has in memory. All but Sync run on the loop. slots says of each slot whether it is meant.
type Groups interface {
	// Checkpoint makes the stored records of some slots say truly who may be behind. With visit, it also passes
	// on each log that is not all applied, and stores that group's record. It reports false if a group is being installed.
	Checkpoint(slots []bool, visit func(raftlog.GroupTail)) bool
	// Unsure reports whether this node's seat in a slot may have lost entries that it sent.
	Unsure(slot int) bool
	// TakingSeats comes before Adopt. unsure are the slots whose last holders were so.
	TakingSeats(places []seating.Place, unsure []int)
	// Adopt gives a sleeping group, in a seat just taken, the entries that follow its record.
	Adopt(id seating.GroupID, record logstore.Record, entries []raftlog.Entry)
	// SeatsTaken follows the storing of new seats' holdings.
	SeatsTaken()
	// StoreRecord stores the record that this seat assumes for a group, if it has none.
	StoreRecord(id seating.GroupID)
	// Unload lets go of all that is in memory of some slots, unless one of their groups is still at work.
	Unload(slots []bool) bool
	// Sync returns once everything staged so far is durable.
	Sync(ctx context.Context) error
}

// Node is what both ends of a copy stand on. Store, Seats and Groups belong to Loop.
type Node struct {
	Loop   *loop.Loop
	Store  *logstore.Store
	Seats  *seating.Table
	Groups Groups
	Rows   Rows
	// Apply stages a committed command in the store's batch, and returns the group's new state.
	Apply func(group seating.GroupID, state []byte, stamp hlc.Timestamp, command []byte) ([]byte, error)

	Engine   kv.Engine
	Endpoint *peer.Endpoint
	Sched    sched.Scheduler
	Tasks    *sched.Tasks
	// MessageBytes is the size of the largest message.
	MessageBytes int
	// FeedBytes bounds the entries that are kept for copiers.
	FeedBytes int
	// Copied counts the groups received.
	Copied *atomic.Int64
}

// pageBytes is the size of a page. The loop writes one at a time, so it is well below a message.
func (n *Node) pageBytes() int { return n.MessageBytes/8 + 1 }

func (n *Node) layout() seating.Layout { return n.Seats.Holdings().Layout }

func (n *Node) saveHoldings() { loop.Must(n.Store.SaveHoldings(n.Seats)) }

// tell makes a call in the background, for which it does not matter if it fails.
func (n *Node) tell(call peer.Method[uint64, struct{}], to peer.NodeID, id uint64) {
	n.Tasks.Go(func(ctx context.Context) { _, _ = call.Call(ctx, n.Endpoint, to, id) })
}

// loadMeter tells whether a node has had work other than a copy's.
type loadMeter struct {
	arrivals uint64
	busyTill time.Duration
}

func (m *loadMeter) busy(arrivals uint64, now time.Duration) bool {
	// Upkeep and the copy itself account for this many arrivals between two pages.
	const background, memory = 4, 100 * time.Millisecond
	if m.arrivals != 0 && arrivals > m.arrivals+background {
		m.busyTill = now + memory
	}
	m.arrivals = arrivals
	return now < m.busyTill
}

// While there are clients, a copy or a drop rests for so many times as long as it has worked.
// Several nodes may be at it at once, and nobody is waiting for a drop.
const copyRest, dropRest = 3, 7

// pace rests after a page.
func (n *Node) pace(ctx context.Context, worked time.Duration, rest int, busy bool) error {
	const longestRest = time.Second
	if !busy {
		return ctx.Err()
	}
	return sched.Sleep(ctx, n.Sched, min(time.Duration(rest)*worked, longestRest))
}
