package seatcopy

import (
	"github.com/kindred-db/kindred/internal/base/dberr"
	"github.com/kindred-db/kindred/internal/base/wire"
	"github.com/kindred-db/kindred/internal/peer"
	"github.com/kindred-db/kindred/raftgroup/internal/logstore"
	"github.com/kindred-db/kindred/raftgroup/internal/seating"
)

var (
	openCall  = peer.Method[openRequest, openReply]{Name: "seat.open", Lane: peer.Calls}
	listCall  = peer.Method[pageRequest, listing]{Name: "seat.list", Lane: peer.Bulk}
	rowsCall  = peer.Method[pageRequest, rowsPage]{Name: "seat.rows", Lane: peer.Bulk}
	tailsCall = peer.Method[tailsRequest, []byte]{Name: "seat.tails", Lane: peer.Bulk}
	closeCall = peer.Method[uint64, struct{}]{Name: "seat.close", Lane: peer.Calls}
	takenCall = peer.Method[[]taken, struct{}]{Name: "seat.taken", Lane: peer.Calls}

	errCannotCopy = dberr.New(dberr.Unavailable, "the node cannot give a copy of those slots now")
)

type openRequest struct {
	Session uint64 `json:"session"`
	Slots   []int  `json:"slots"`
	// Epochs, if given, are those that the source must be under. It then gives its logs too.
	Epochs []uint64 `json:"epochs"`
	// Since is the Token of the last session, if the copier has taken in all of it.
	Since uint64 `json:"since"`
	// Erased is the copier's last erasure, which must be the source's too.
	Erased uint64 `json:"erased"`
}

type openReply struct {
	TailBytes int    `json:"tailBytes"`
	Token     uint64 `json:"token"`
}

type tailsRequest struct {
	Session uint64 `json:"session"`
	Offset  int    `json:"offset"`
}

// taken says that the sender has taken the seat that changed hands in a version of the catalog.
type taken struct {
	Slot  int    `json:"slot"`
	Since uint64 `json:"since"`
}

// pageRequest asks for the list from the group named by cursor, or for the rows
// of some groups, the first of them from cursor.
type pageRequest struct {
	session uint64
	cursor  []byte
	groups  []seating.GroupID
}

// AppendWire implements peer.Binary.
func (p *pageRequest) AppendWire(b []byte) []byte {
	b = wire.AppendUint(b, p.session)
	b = wire.AppendBytes(b, p.cursor)
	for _, id := range p.groups {
		b = wire.AppendBytes(b, id)
	}
	return b
}

// ReadWire implements peer.Binary.
func (p *pageRequest) ReadWire(r *wire.Reader) {
	p.session = r.Uint()
	p.cursor = r.Bytes()
	for r.More() {
		p.groups = append(p.groups, seating.GroupID(r.Bytes()))
	}
}

// listed is a group and its record, of which only the head travels.
type listed struct {
	id     seating.GroupID
	record logstore.Record
}

type listing struct {
	// next is empty after the last page.
	next []byte
	// busy says that the source has clients to serve.
	busy   bool
	groups []listed
}

// AppendWire implements peer.Binary.
func (l *listing) AppendWire(b []byte) []byte {
	b = wire.AppendBytes(b, l.next)
	b = wire.AppendBool(b, l.busy)
	b = wire.AppendUint(b, len(l.groups))
	for i := range l.groups {
		b = wire.AppendBytes(b, l.groups[i].id)
		b = l.groups[i].record.AppendHead(b)
	}
	return b
}

// ReadWire implements peer.Binary.
func (l *listing) ReadWire(r *wire.Reader) {
	l.next = r.Bytes()
	l.busy = r.Bool()
	l.groups = make([]listed, r.Count())
	for i := range l.groups {
		l.groups[i].id = seating.GroupID(r.Bytes())
		l.groups[i].record.ReadHead(r)
	}
}

type piece struct{ state, rows []byte }

// rowsPage answers the first groups of a request. next is set if the last has more rows.
type rowsPage struct {
	next   []byte
	busy   bool
	pieces []piece
}

// AppendWire implements peer.Binary.
func (p *rowsPage) AppendWire(b []byte) []byte {
	b = wire.AppendBytes(b, p.next)
	b = wire.AppendBool(b, p.busy)
	for _, one := range p.pieces {
		b = wire.AppendBytes(b, one.state)
		b = wire.AppendBytes(b, one.rows)
	}
	return b
}

// ReadWire implements peer.Binary.
func (p *rowsPage) ReadWire(r *wire.Reader) {
	p.next = r.Bytes()
	p.busy = r.Bool()
	for r.More() {
		p.pieces = append(p.pieces, piece{state: r.Bytes(), rows: r.Bytes()})
	}
}
