// Package transfer sends a group's state to a seat that is behind the log that its leader
// keeps. Raft calls that a snapshot. A group can be larger than memory, so its rows are streamed
// in chunks to the receiver's disk, and raft hears of them only when all have arrived.
package transfer

import (
	"slices"
	"time"

	"github.com/kindred-db/kindred/internal/base/dberr"
	"github.com/kindred-db/kindred/internal/base/wire"
	"github.com/kindred-db/kindred/internal/kv"
	"github.com/kindred-db/kindred/raftgroup/internal/frame"
	"github.com/kindred-db/kindred/raftgroup/internal/logstore"
	"github.com/kindred-db/kindred/raftgroup/internal/raftlog"
	"github.com/kindred-db/kindred/raftgroup/internal/seating"
)

const (
	// maxSending bounds the transfers that a node streams at once.
	maxSending = 32
	// IdleTime is how long a half-received transfer is kept for its sender.
	IdleTime = 30 * time.Second
)

// ErrRefused ends a transfer. The leader starts another if it is still needed.
var ErrRefused = dberr.New(dberr.Unavailable, "the group's state is not wanted now")

// Chunk is some of a group's rows.
type Chunk struct {
	To frame.Address
	// Transfer is random, and neither zero nor logstore.Partial.
	Transfer, Number uint64
	Rows             []byte
	// The last chunk alone has a Term, the leader's, and says what the rows amount to.
	Term    uint64
	Applied raftlog.Position
	State   []byte
}

// AppendWire implements peer.Binary.
func (c *Chunk) AppendWire(b []byte) []byte {
	b = c.To.AppendWire(b)
	b = wire.AppendUint(b, c.Transfer)
	b = wire.AppendUint(b, c.Number)
	b = wire.AppendBytes(b, c.Rows)
	b = wire.AppendUint(b, c.Term)
	b = raftlog.AppendPosition(b, c.Applied)
	return wire.AppendBytes(b, c.State)
}

// ReadWire implements peer.Binary.
func (c *Chunk) ReadWire(r *wire.Reader) {
	c.To.ReadWire(r)
	c.Transfer = r.Uint()
	c.Number = r.Uint()
	c.Rows = r.Bytes()
	c.Term = r.Uint()
	c.Applied = raftlog.ReadPosition(r)
	c.State = r.Bytes()
}

// Exporter reads a group's rows, as raftgroup.StateMachine says.
type Exporter interface {
	Export(r kv.Reader, group seating.GroupID, cursor []byte, limit int) (chunk, next []byte, err error)
}

// Outgoing is a transfer that the leader of a term wants sent.
type Outgoing struct {
	To   frame.Address
	ID   uint64
	Term uint64
}

// Stream sends the group as a view of the store has it, in chunks of about some size.
func (o Outgoing) Stream(view kv.Reader, rows Exporter, chunkBytes int, send func(Chunk) error) error {
	record, _, err := logstore.FindRecord(view, o.To.Group)
	if err != nil {
		return err
	}
	if record.Term != o.Term || record.Installing != 0 {
		return ErrRefused
	}
	var cursor []byte
	for c := (Chunk{To: o.To, Transfer: o.ID}); c.Term == 0; c.Number++ {
		if c.Rows, cursor, err = rows.Export(view, o.To.Group, cursor, chunkBytes); err != nil {
			return err
		}
		if cursor == nil {
			c.Term, c.Applied, c.State = o.Term, record.Applied, record.State
		}
		if err := send(c); err != nil {
			return err
		}
	}
	return nil
}

// Sender bounds the transfers that are being streamed. The zero value is ready.
type Sender struct {
	sending int
	queued  []func()
}

// Queue adds a function that starts a transfer.
func (s *Sender) Queue(start func()) { s.queued = append(s.queued, start) }

// StartQueued starts as many as there is room for.
func (s *Sender) StartQueued() {
	for ; len(s.queued) > 0 && s.sending < maxSending; s.queued = s.queued[1:] {
		s.sending++
		s.queued[0]()
	}
}

// Ended makes room for another.
func (s *Sender) Ended() { s.sending-- }

// Receiver keeps the transfers of which some chunks have arrived.
type Receiver struct {
	Store    *logstore.Store
	incoming []*incoming
}

type incoming struct {
	group    seating.GroupID
	id       uint64
	chunks   uint64
	activeAt time.Duration
}

func (r *Receiver) find(id uint64) int {
	return slices.IndexFunc(r.incoming, func(in *incoming) bool { return in.id == id })
}

// Receive stores a chunk, which may come again, but not out of order.
func (r *Receiver) Receive(c *Chunk, now time.Duration) error {
	i := r.find(c.Transfer)
	if i < 0 && c.Number == 0 {
		i = len(r.incoming)
		r.incoming = append(r.incoming, &incoming{group: c.To.Group, id: c.Transfer})
	}
	if i < 0 || c.Number > r.incoming[i].chunks {
		return ErrRefused
	}
	in := r.incoming[i]
	in.chunks, in.activeAt = max(in.chunks, c.Number+1), now
	r.Store.StageChunk(in.group, in.id, c.Number, c.Rows)
	return nil
}

// Finish lets go of a transfer that has all arrived. Unless raft accepted it, its chunks are deleted.
func (r *Receiver) Finish(id uint64, accepted bool) {
	i := r.find(id)
	if in := r.incoming[i]; !accepted {
		r.Store.DiscardChunks(in.group, in.id, in.chunks)
	}
	r.incoming = slices.Delete(r.incoming, i, i+1)
}

// Expire deletes the transfers whose senders have fallen silent.
func (r *Receiver) Expire(now time.Duration) {
	r.incoming = slices.DeleteFunc(r.incoming, func(in *incoming) bool {
		abandoned := now-in.activeAt > IdleTime
		if abandoned {
			r.Store.DiscardChunks(in.group, in.id, in.chunks)
		}
		return abandoned
	})
}

// Forget lets go of the transfers of some groups, whose chunks the caller erases.
func (r *Receiver) Forget(span seating.Span) {
	r.incoming = slices.DeleteFunc(r.incoming, func(in *incoming) bool { return span.Has(in.group) })
}

// Receiving reports whether a transfer of a group has begun to arrive.
func (r *Receiver) Receiving(group seating.GroupID) bool {
	return slices.ContainsFunc(r.incoming, func(in *incoming) bool { return in.group == group })
}

// Busy reports whether the receiver needs Expire.
func (r *Receiver) Busy() bool { return len(r.incoming) > 0 }
