// Package transfer moves a group's rows from one node to another. It serves both a seat that
// is behind the log that its leader keeps, which Raft calls a snapshot, and a node that is
// copying a slot: see package seatcopy.
//
// A group can be larger than memory, so it moves one Chunk at a time, in three steps:
//
//  1. The receiver takes whatever rows it has from the chunk's start as a basis, and sends
//     their digests as a Want.
//  2. The source reads the chunk from its view of the store, and answers with a Patch. That
//     spells out only the rows whose digests were not in the Want, and ends once those fill a message.
//  3. The receiver builds the chunk from the patch and the basis.
//
// The invariant is that the chunk which is built equals the one which was read, whatever the
// basis was. A row is taken from the basis only if its SHA-256 digest, over key and value, is
// that of the source's row, and a patch is applied only to the basis that it answers. Each chunk
// starts where the last ended, and all come from one view, so together they are the group as of
// the view's applied position.
//
// So nothing has to be known about a basis: it may be an old replica, what another leader sent,
// or a mixture that a crash left. A poor one costs bytes, never correctness. A copy that was cut
// short goes on from its last chunk if the source still has the view. If not, it starts again
// from any source, and the part that had arrived costs a digest a row, plus what has changed.
package transfer

import (
	"time"

	"github.com/kindred-db/kindred/internal/base/dberr"
	"github.com/kindred-db/kindred/internal/base/hlc"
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
	// IdleTime is how long a source keeps its view for a receiver that has fallen silent.
	IdleTime = 30 * time.Second
)

// ErrRefused ends a transfer. The leader starts another if it is still needed.
var ErrRefused = dberr.New(dberr.Unavailable, "the group's state is not wanted now")

// Summary is what a group's record says of its rows.
type Summary struct {
	// HistoryFrom is the earliest time whose versions are all among the rows.
	HistoryFrom hlc.Timestamp
	State       []byte
}

// Summarize returns the summary of a group whose record is from a view that is still open.
func Summarize(rows Exporter, group seating.GroupID, record *logstore.Record) Summary {
	return Summary{max(record.HistoryFrom, rows.ExportsHistoryFrom(group)), record.State}
}

// AppendWire appends the form that is sent.
func (s *Summary) AppendWire(b []byte) []byte {
	b = wire.AppendUint(b, s.HistoryFrom)
	return wire.AppendBytes(b, s.State)
}

// ReadWire reads what AppendWire wrote.
func (s *Summary) ReadWire(r *wire.Reader) {
	s.HistoryFrom = hlc.Timestamp(r.Int())
	s.State = r.Bytes()
}

// Message is one step of a transfer from a leader. The first has no Ticket and no Patch, and only asks what is wanted.
type Message struct {
	To frame.Address
	// Transfer is random, and Term is the leader's.
	Transfer, Term uint64
	// Ticket is that of the Reply that Patch answers.
	Ticket uint64
	Patch  Patch
	// The last message alone says what the rows amount to.
	Applied raftlog.Position
	Summary Summary
}

// Last reports whether the message completes the group.
func (m *Message) Last() bool { return m.Ticket != 0 && len(m.Patch.End) == 0 }

// AppendWire implements peer.Binary.
func (m *Message) AppendWire(b []byte) []byte {
	b = m.To.AppendWire(b)
	b = wire.AppendUint(b, m.Transfer)
	b = wire.AppendUint(b, m.Term)
	b = wire.AppendUint(b, m.Ticket)
	b = m.Patch.AppendWire(b)
	b = raftlog.AppendPosition(b, m.Applied)
	return m.Summary.AppendWire(b)
}

// ReadWire implements peer.Binary.
func (m *Message) ReadWire(r *wire.Reader) {
	m.To.ReadWire(r)
	m.Transfer = r.Uint()
	m.Term = r.Uint()
	m.Ticket = r.Uint()
	m.Patch.ReadWire(r)
	m.Applied = raftlog.ReadPosition(r)
	m.Summary.ReadWire(r)
}

// Reply asks for the next chunk. A receiver never gives a ticket twice, so a late patch cannot meet another basis.
type Reply struct {
	Ticket uint64
	Want   Want
}

// AppendWire implements peer.Binary.
func (p *Reply) AppendWire(b []byte) []byte { return p.Want.AppendWire(wire.AppendUint(b, p.Ticket)) }

// ReadWire implements peer.Binary.
func (p *Reply) ReadWire(r *wire.Reader) {
	p.Ticket = r.Uint()
	p.Want.ReadWire(r)
}

// Outgoing is a transfer that the leader of a term wants sent.
type Outgoing struct {
	To   frame.Address
	ID   uint64
	Term uint64
}

// Stream sends the group as a view of the store has it, in patches of about some size.
func (o Outgoing) Stream(view kv.Reader, rows Exporter, chunkBytes int, send func(Message) (Reply, error)) error {
	record, _, err := logstore.FindRecord(view, o.To.Group)
	if err != nil {
		return err
	}
	if record.Term != o.Term || record.Installing != 0 {
		return ErrRefused
	}
	summary := Summarize(rows, o.To.Group, &record)
	m := Message{To: o.To, Transfer: o.ID, Term: o.Term}
	for {
		reply, err := send(m)
		if err != nil || m.Last() {
			return err
		}
		m.Ticket = reply.Ticket
		if m.Patch, _, err = reply.Want.Answer(view, rows, o.To.Group, chunkBytes); err != nil {
			return err
		}
		if m.Last() {
			m.Applied, m.Summary = record.Applied, summary
		}
	}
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
