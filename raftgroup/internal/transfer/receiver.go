package transfer

import (
	"bytes"
	"slices"
	"time"

	"github.com/kindred-db/kindred/internal/kv"
	"github.com/kindred-db/kindred/raftgroup/internal/logstore"
	"github.com/kindred-db/kindred/raftgroup/internal/loop"
	"github.com/kindred-db/kindred/raftgroup/internal/seating"
)

// keepTime is how long the chunks of a transfer that was cut short are kept for the next.
const keepTime = 2 * IdleTime

// Receiver takes transfers from leaders. A seat's rows must stay whole, so the chunks wait on
// disk, and raft hears of them only when all have arrived.
//
// A group's waiting chunks always cover its keys from the first up to some key, with no gap and
// no overlap. A transfer takes each as a basis and replaces it, and past them uses the seat's own
// rows. So they may be of several transfers, but once one has reached the end they are all of that one.
type Receiver struct {
	Store  *logstore.Store
	Engine kv.Reader
	Rows   Exporter
	// ChunkBytes is the least size of a basis.
	ChunkBytes int
	// LastTicket must differ between runs.
	LastTicket uint64

	incoming []*incoming
}

// incoming is a group that has chunks waiting, or is about to.
type incoming struct {
	group    seating.GroupID
	activeAt time.Duration
	// transfer and term are of the latest transfer, or zero if there has been none in this run.
	transfer, term uint64
	// answered is the ticket of the last message, and next is what was asked for in return.
	answered uint64
	next     Request
	// waiting says that next's basis is a waiting chunk.
	waiting bool
}

// Request is a Reply whose digests have yet to be worked out, which any task may do.
type Request struct {
	ticket uint64
	basis  Chunk
}

// Reply returns what is to be sent.
func (q Request) Reply() Reply { return Reply{q.ticket, WantOver(q.basis)} }

func (r *Receiver) find(group seating.GroupID) *incoming {
	if i := slices.IndexFunc(r.incoming, func(in *incoming) bool { return in.group == group }); i >= 0 {
		return r.incoming[i]
	}
	return nil
}

// Keep takes charge of the chunks of a group that an earlier run left waiting.
func (r *Receiver) Keep(group seating.GroupID, now time.Duration) {
	if r.find(group) == nil {
		r.incoming = append(r.incoming, &incoming{group: group, activeAt: now})
	}
}

// Receive takes a message, which may come again. After the last, the caller must call Finish.
func (r *Receiver) Receive(m *Message, now time.Duration) (Request, error) {
	if m.Ticket == 0 {
		r.Keep(m.To.Group, now)
	}
	in := r.find(m.To.Group)
	switch {
	case in == nil:
		return Request{}, ErrRefused
	case m.Ticket == 0 && m.Transfer != in.transfer && m.Term >= in.term:
		in.transfer, in.term = m.Transfer, m.Term
		r.ask(in, nil, 0)
	case m.Transfer != in.transfer:
		return Request{}, ErrRefused
	case m.Ticket == in.next.ticket:
		chunk, err := r.stage(in, &m.Patch)
		if err != nil {
			return Request{}, err
		}
		in.next = Request{}
		if !m.Last() {
			r.Store.RequestSync() // Nothing waits for it. It only bounds what a power cut can undo.
			r.ask(in, chunk.End, m.Patch.NextBasisBytes(chunk))
		}
	case m.Ticket != in.answered:
		return Request{}, ErrRefused
	}
	in.answered, in.activeAt = m.Ticket, now
	return in.next, nil
}

// ask chooses the basis for the chunk that starts at a key.
func (r *Receiver) ask(in *incoming, start []byte, basisBytes int) {
	r.LastTicket++
	in.next.ticket = r.LastTicket
	loop.Must(r.Store.Flush())
	data, waiting, err := r.Store.FindChunk(in.group, start)
	loop.Must(err)
	if waiting {
		in.next.basis, err = DecodeChunk(data)
	} else {
		in.next.basis, err = ReadChunk(r.Engine, r.Rows, in.group, start, max(basisBytes, r.ChunkBytes))
	}
	loop.Must(err)
	in.waiting = waiting
}

func (r *Receiver) stage(in *incoming, patch *Patch) (Chunk, error) {
	basis := in.next.basis
	chunk, err := patch.Apply(basis)
	if err != nil {
		return Chunk{}, err
	}
	r.Store.StageChunk(in.group, chunk.Start, chunk.encode())
	if in.waiting && !bytes.Equal(chunk.End, basis.End) {
		r.Store.StageChunk(in.group, chunk.End, basis.from(chunk.End).encode())
	}
	return chunk, nil
}

// Finish lets go of a transfer that has all arrived. Unless raft accepted it, its chunks are deleted.
func (r *Receiver) Finish(group seating.GroupID, accepted bool) {
	if !accepted {
		loop.Must(r.Store.DiscardChunks(group))
	}
	r.incoming = slices.DeleteFunc(r.incoming, func(in *incoming) bool { return in.group == group })
}

// Expire deletes the chunks that no leader has come back for.
func (r *Receiver) Expire(now time.Duration) {
	r.incoming = slices.DeleteFunc(r.incoming, func(in *incoming) bool {
		if now-in.activeAt > IdleTime {
			*in = incoming{group: in.group, activeAt: in.activeAt}
		}
		abandoned := now-in.activeAt > keepTime
		if abandoned {
			loop.Must(r.Store.DiscardChunks(in.group))
		}
		return abandoned
	})
}

// Forget lets go of the transfers of some groups, whose chunks the caller erases.
func (r *Receiver) Forget(span seating.Span) {
	r.incoming = slices.DeleteFunc(r.incoming, func(in *incoming) bool { return span.Has(in.group) })
}

// Holds reports whether any chunks of a group may be stored.
func (r *Receiver) Holds(group seating.GroupID) bool { return r.find(group) != nil }

// Receiving reports whether a transfer of a group has begun to arrive.
func (r *Receiver) Receiving(group seating.GroupID) bool {
	in := r.find(group)
	return in != nil && in.transfer != 0
}

// Busy reports whether the receiver needs Expire.
func (r *Receiver) Busy() bool { return len(r.incoming) > 0 }
