package seatcopy

import (
	"github.com/kindred-db/kindred/internal/base/dberr"
	"github.com/kindred-db/kindred/internal/base/wire"
	"github.com/kindred-db/kindred/internal/peer"
	"github.com/kindred-db/kindred/raftgroup/internal/logstore"
	"github.com/kindred-db/kindred/raftgroup/internal/raftlog"
	"github.com/kindred-db/kindred/raftgroup/internal/seating"
	"github.com/kindred-db/kindred/raftgroup/internal/transfer"
)

var (
	openCall    = peer.Method[openRequest, openReply]{Name: "seat.open", Lane: peer.Calls}
	listCall    = peer.Method[listRequest, listing]{Name: "seat.list", Lane: peer.Bulk}
	rowsCall    = peer.Method[rowsRequest, rowsPage]{Name: "seat.rows", Lane: peer.Bulk}
	logsCall    = peer.Method[logsRequest, logsPage]{Name: "seat.logs", Lane: peer.Bulk}
	tailsCall   = peer.Method[tailsRequest, []byte]{Name: "seat.tails", Lane: peer.Bulk}
	closeCall   = peer.Method[uint64, struct{}]{Name: "seat.close", Lane: peer.Calls}
	endFeedCall = peer.Method[uint64, struct{}]{Name: "seat.endfeed", Lane: peer.Calls}
	takenCall   = peer.Method[[]taken, struct{}]{Name: "seat.taken", Lane: peer.Calls}

	errCannotCopy = dberr.New(dberr.Unavailable, "the node cannot give a copy of those slots now")
)

type openRequest struct {
	Session uint64 `json:"session"`
	Slots   []int  `json:"slots"`
	// Epochs, if given, are those that the source must be under. It then gives its logs too.
	Epochs []uint64 `json:"epochs"`
	// Reclaimed has, for each slot, what the copier's rows belong to. The source's must too.
	Reclaimed []uint64 `json:"reclaimed"`
	// Since is the Token of the last session, if the copier has taken in all of it.
	Since uint64 `json:"since"`
	// Erased is the copier's last erasure, which must be the source's too.
	Erased uint64 `json:"erased"`
	// Large are the groups whose entries the source should keep, if it cannot keep all.
	Large [][]byte `json:"large"`
}

type openReply struct {
	TailBytes int    `json:"tailBytes"`
	Token     uint64 `json:"token"`
	// Unsure are the slots in which the source may have lost entries that it sent.
	Unsure []int `json:"unsure"`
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

// listRequest asks for the list from the group named by cursor.
type listRequest struct {
	Session uint64 `json:"session"`
	Cursor  []byte `json:"cursor"`
}

// listed is a group and its record, of which only the head travels.
type listed struct {
	id     seating.GroupID
	record logstore.Record
	// logged is how many of its last applied entries the session has.
	logged uint64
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
		b = wire.AppendUint(b, l.groups[i].logged)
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
		l.groups[i].logged = r.Uint()
	}
}

type wantedRows struct {
	id   seating.GroupID
	want transfer.Want
}

type rowsRequest struct {
	session uint64
	groups  []wantedRows
}

// AppendWire implements peer.Binary.
func (q *rowsRequest) AppendWire(b []byte) []byte {
	b = wire.AppendUint(b, q.session)
	for i := range q.groups {
		b = wire.AppendBytes(b, q.groups[i].id)
		b = q.groups[i].want.AppendWire(b)
	}
	return b
}

// ReadWire implements peer.Binary.
func (q *rowsRequest) ReadWire(r *wire.Reader) {
	q.session = r.Uint()
	for r.More() {
		g := wantedRows{id: seating.GroupID(r.Bytes())}
		g.want.ReadWire(r)
		q.groups = append(q.groups, g)
	}
}

type piece struct {
	summary transfer.Summary
	patch   transfer.Patch
}

// rowsPage answers the first groups of a request. Only the last may have more rows.
type rowsPage struct {
	busy   bool
	pieces []piece
}

// AppendWire implements peer.Binary.
func (p *rowsPage) AppendWire(b []byte) []byte {
	b = wire.AppendBool(b, p.busy)
	for i := range p.pieces {
		b = p.pieces[i].summary.AppendWire(b)
		b = p.pieces[i].patch.AppendWire(b)
	}
	return b
}

// ReadWire implements peer.Binary.
func (p *rowsPage) ReadWire(r *wire.Reader) {
	p.busy = r.Bool()
	for r.More() {
		var one piece
		one.summary.ReadWire(r)
		one.patch.ReadWire(r)
		p.pieces = append(p.pieces, one)
	}
}

type wantedLog struct {
	id    seating.GroupID
	after raftlog.Position
}

type logsRequest struct {
	session uint64
	groups  []wantedLog
}

// AppendWire implements peer.Binary.
func (q *logsRequest) AppendWire(b []byte) []byte {
	b = wire.AppendUint(b, q.session)
	for _, g := range q.groups {
		b = wire.AppendBytes(b, g.id)
		b = raftlog.AppendPosition(b, g.after)
	}
	return b
}

// ReadWire implements peer.Binary.
func (q *logsRequest) ReadWire(r *wire.Reader) {
	q.session = r.Uint()
	for r.More() {
		q.groups = append(q.groups, wantedLog{id: seating.GroupID(r.Bytes()), after: raftlog.ReadPosition(r)})
	}
}

// logsPage answers the first groups of a request. Only the last may have more entries.
type logsPage struct {
	busy bool
	logs [][]raftlog.Entry
}

// AppendWire implements peer.Binary.
func (p *logsPage) AppendWire(b []byte) []byte {
	b = wire.AppendBool(b, p.busy)
	for _, entries := range p.logs {
		b = raftlog.AppendEntries(b, entries)
	}
	return b
}

// ReadWire implements peer.Binary.
func (p *logsPage) ReadWire(r *wire.Reader) {
	p.busy = r.Bool()
	for r.More() {
		p.logs = append(p.logs, raftlog.ReadEntries(r, nil))
	}
}
