package raftgroup

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/kindred-db/kindred/internal/base/dberr"
	"github.com/kindred-db/kindred/internal/base/sched"
	"github.com/kindred-db/kindred/internal/base/wire"
	"github.com/kindred-db/kindred/internal/kv"
	"github.com/kindred-db/kindred/internal/peer"
)

// A node that is to fill a seat borrows a durable snapshot of some slots from a
// node that has them. It reads the list of their groups a page at a time, and
// asks for the rows of only those in which it is behind.

var (
	borrowCall = peer.Method[loanRequest, loanTerms]{Name: "seat.borrow", Lane: peer.Calls}
	listCall   = peer.Method[pageRequest, listing]{Name: "seat.list", Lane: peer.Bulk}
	rowsCall   = peer.Method[pageRequest, pieces]{Name: "seat.rows", Lane: peer.Bulk}
	tailsCall  = peer.Method[tailsRequest, []byte]{Name: "seat.tails", Lane: peer.Bulk}
	returnCall = peer.Method[uint64, struct{}]{Name: "seat.return", Lane: peer.Calls}

	errCannotLend = dberr.New(dberr.Unavailable, "the node cannot give a copy of those slots now")
)

const (
	// maxScan bounds the records that one page passes over.
	maxScan = 1 << 16
	// listedBytes is about what a listing has of a group beside its ID.
	listedBytes = 8
)

// pageBytes is the size of a page. The loop writes one at a time, so it is well below a message.
func (h *Host) pageBytes() int { return h.Limits.MessageBytes/8 + 1 }

type loanRequest struct {
	Loan  uint64 `json:"Loan"`
	Slots []int  `json:"Slots"`
	// Epochs, if given, are those that the lender must be under. It then lends its logs too.
	Epochs []uint64 `json:"Epochs"`
	// Since is the Token of the last loan, if the borrower has taken in all of it.
	Since uint64 `json:"Since"`
	// Erased is the borrower's last erasure, which must be the lender's too.
	Erased uint64 `json:"Erased"`
}

type loanTerms struct {
	TailBytes int    `json:"TailBytes"`
	Token     uint64 `json:"Token"`
}

type tailsRequest struct {
	Loan   uint64 `json:"Loan"`
	Offset int    `json:"Offset"`
}

// pageRequest asks for the list from the group named by cursor, or for the rows
// of some groups, the first of them from cursor.
type pageRequest struct {
	loan   uint64
	cursor []byte
	groups []ID
}

// AppendWire implements peer.Binary.
func (p *pageRequest) AppendWire(b []byte) []byte {
	b = wire.AppendBytes(wire.AppendUint(b, p.loan), p.cursor)
	for _, id := range p.groups {
		b = wire.AppendBytes(b, id)
	}
	return b
}

// ReadWire implements peer.Binary.
func (p *pageRequest) ReadWire(r *wire.Reader) {
	for p.loan, p.cursor = r.Uint(), r.Bytes(); r.More(); {
		p.groups = append(p.groups, ID(r.Bytes()))
	}
}

// listed is a group and its record. When it travels, the record has only the vote, the position and the debts.
type listed struct {
	id ID
	Record
}

type listing struct {
	// next is empty after the last page.
	next []byte
	// busy says that the lender has clients to serve.
	busy   bool
	groups []listed
}

// AppendWire implements peer.Binary.
func (l *listing) AppendWire(b []byte) []byte {
	b = wire.AppendUint(wire.AppendBool(wire.AppendBytes(b, l.next), l.busy), len(l.groups))
	for i := range l.groups {
		g := &l.groups[i]
		b = appendPosition(append(wire.AppendUint(wire.AppendBytes(b, g.id), g.Term), byte(g.Vote), byte(g.Lead), byte(g.owed)), g.Applied)
	}
	return b
}

// ReadWire implements peer.Binary.
func (l *listing) ReadWire(r *wire.Reader) {
	l.next, l.busy = r.Bytes(), r.Bool()
	l.groups = make([]listed, r.Count())
	for i := range l.groups {
		l.groups[i] = listed{ID(r.Bytes()), Record{Term: r.Uint(), Vote: Seat(r.Uint()), Lead: Seat(r.Uint()), owed: seatSet(r.Uint()), Applied: readPosition(r)}}
	}
}

type piece struct{ state, rows []byte }

// pieces answer the first groups of a request. next is set if the last has more rows.
type pieces struct {
	next []byte
	busy bool
	all  []piece
}

// AppendWire implements peer.Binary.
func (p *pieces) AppendWire(b []byte) []byte {
	b = wire.AppendBool(wire.AppendBytes(b, p.next), p.busy)
	for _, one := range p.all {
		b = wire.AppendBytes(wire.AppendBytes(b, one.state), one.rows)
	}
	return b
}

// ReadWire implements peer.Binary.
func (p *pieces) ReadWire(r *wire.Reader) {
	for p.next, p.busy = r.Bytes(), r.Bool(); r.More(); {
		p.all = append(p.all, piece{r.Bytes(), r.Bytes()})
	}
}

type loan struct {
	view  kv.Snapshot
	slots []bool
	// tails are the entries that were not yet applied.
	tails []byte
	// changed, unless nil, has the only groups that need be listed. inOrder is the same, once it has been needed.
	changed map[ID]struct{}
	inOrder []ID
	token   uint64
	load    loadMeter
	used    sched.Signal

	// mu is held while the view is read, which never waits.
	mu       sync.Mutex
	returned bool
}

type loans struct {
	mu   sync.Mutex
	byID map[uint64]*loan
}

func (h *Host) serveLoans() {
	h.loans.byID, h.levels = map[uint64]*loan{}, map[peer.NodeID]level{}
	borrowCall.Serve(h.Endpoint, h.lend)
	listCall.Serve(h.Endpoint, func(_ context.Context, _ peer.NodeID, req pageRequest) (page listing, err error) {
		err = h.useLoan(req.loan, func(l *loan) (err error) {
			if l.changed == nil {
				page, err = listGroups(l.view, h.Layout(), l.slots, req.cursor, h.pageBytes())
			} else {
				if l.inOrder == nil {
					l.inOrder = slices.Sorted(maps.Keys(l.changed))
				}
				page, err = listChanged(l.view, h.Layout(), l.slots, l.inOrder, req.cursor, h.pageBytes())
			}
			page.busy = h.busy(&l.load)
			return err
		})
		return page, err
	})
	rowsCall.Serve(h.Endpoint, func(_ context.Context, _ peer.NodeID, req pageRequest) (page pieces, err error) {
		err = h.useLoan(req.loan, func(l *loan) (err error) {
			page, err = h.exportPage(l.view, req)
			page.busy = h.busy(&l.load)
			return err
		})
		return page, err
	})
	tailsCall.Serve(h.Endpoint, func(_ context.Context, _ peer.NodeID, req tailsRequest) (page []byte, err error) {
		const leastPage = 4 << 10
		err = h.useLoan(req.Loan, func(l *loan) error {
			page = l.tails[min(req.Offset, len(l.tails)):]
			page = page[:min(len(page), max(h.Limits.MessageBytes, leastPage))]
			return nil
		})
		return page, err
	})
	returnCall.Serve(h.Endpoint, func(_ context.Context, _ peer.NodeID, id uint64) (struct{}, error) {
		return struct{}{}, h.useLoan(id, func(l *loan) error {
			l.returned = true
			return nil
		})
	})
}

func (h *Host) findLoan(id uint64) *loan {
	h.loans.mu.Lock()
	defer h.loans.mu.Unlock()
	return h.loans.byID[id]
}

func (h *Host) useLoan(id uint64, use func(*loan) error) error {
	l := h.findLoan(id)
	if l == nil {
		return errCannotLend
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.returned {
		return errCannotLend
	}
	defer l.used.Notify()
	return use(l)
}

func (h *Host) lend(ctx context.Context, to peer.NodeID, req loanRequest) (terms loanTerms, err error) {
	if err := h.onLoop(ctx, func() (err error) {
		l := h.findLoan(req.Loan)
		if l == nil {
			if l, err = h.openLoan(to, req); err != nil {
				return err
			}
		}
		terms = loanTerms{len(l.tails), l.token}
		return nil
	}); err != nil {
		return terms, err
	}
	return terms, h.Sync(ctx) // The borrower will take it that this seat has all this for good.
}

func (h *Host) openLoan(to peer.NodeID, req loanRequest) (*loan, error) {
	if req.Erased != h.erased.Load() {
		return nil, errCannotLend
	}
	l := &loan{slots: make([]bool, len(h.slots)), used: h.Sched.NewSignal()}
	for i, index := range req.Slots {
		s := h.slots[index]
		handsOver := s.seat != 0 && h.placed[index].Filling.From == h.Endpoint.ID()
		if (!s.active && !handsOver) || !h.vouched(s) || (req.Epochs != nil && req.Epochs[i] != s.Epoch) {
			return nil, errCannotLend
		}
		l.slots[index] = true
	}
	for _, g := range h.awake {
		if !l.slots[g.slot.index] {
			continue
		}
		if g.Installing != 0 {
			return nil, errCannotLend
		}
		// After this the records name every group, and say truly who may be behind.
		if h.recordDebts(g); g.drained() || req.Epochs == nil {
			continue
		}
		h.touch(g)
		l.tails = appendTail(l.tails, g.id, g.Applied, g.log.after(g.Applied.Index))
	}
	h.flush()
	h.renewWatch(to, req, l)
	l.view = h.Engine.Snapshot()
	h.loans.mu.Lock()
	defer h.loans.mu.Unlock()
	if !h.tasks.Go(func(ctx context.Context) { h.keepLoan(ctx, req.Loan, l) }) {
		l.view.Close()
		return nil, ErrStopped
	}
	h.loans.byID[req.Loan] = l
	return l, nil
}

// keepLoan ends a loan once it is returned or its borrower falls silent.
func (h *Host) keepLoan(ctx context.Context, id uint64, l *loan) {
	for over := false; !over; {
		err := l.used.Wait(ctx, transferIdleTime)
		l.mu.Lock()
		l.returned = l.returned || err != nil
		over = l.returned
		l.mu.Unlock()
	}
	l.view.Close()
	h.loans.mu.Lock()
	defer h.loans.mu.Unlock()
	delete(h.loans.byID, id)
}

// listGroups returns a page of the groups of some slots. Rows are not in order of
// slot, so one pass over all the records serves every slot that is wanted.
func listGroups(from kv.Reader, layout Layout, slots []bool, cursor []byte, limit int) (page listing, err error) {
	it := from.Iter(kv.Records.Key(string(cursor)), kv.PrefixEnd(kv.Records.Key("")))
	for more, scanned, size := it.First(), 0, 0; more && err == nil; more, scanned = it.Next(), scanned+1 {
		id := ID(it.Key()[1:])
		if size >= limit || scanned == maxScan {
			page.next = []byte(id)
			break
		}
		if slots[layout.Index(id)] {
			g := listed{id: id}
			g.Record, err = decodeRecord(it.Value())
			g.State = nil
			page.groups, size = append(page.groups, g), size+len(id)+listedBytes
		}
	}
	return page, errors.Join(err, it.Close())
}

func (h *Host) exportPage(view kv.Reader, req pageRequest) (page pieces, err error) {
	rows := &kv.Seeker{Reader: view}
	defer func() { err = errors.Join(err, rows.Close()) }()
	room, cursor := h.pageBytes(), req.cursor
	for _, id := range req.groups {
		record, _, err := seekRecord(rows, id)
		if err != nil {
			return page, err
		}
		one := piece{state: record.State}
		if one.rows, page.next, err = h.Machine.Export(rows, id, cursor, h.pageBytes()); err != nil {
			return page, err
		}
		page.all, cursor = append(page.all, one), nil
		if room -= len(one.rows) + len(one.state); room <= 0 || page.next != nil {
			break
		}
	}
	return page, nil
}

// loadMeter tells whether a host has had work other than a copy's.
type loadMeter struct {
	arrivals uint64
	busyTill time.Duration
}

func (h *Host) busy(m *loadMeter) bool {
	// Upkeep and the copy itself account for this many between two pages.
	const background, memory = 4, 100 * time.Millisecond
	h.inbox.mu.Lock()
	arrivals := h.inbox.arrivals
	h.inbox.mu.Unlock()
	now := h.Sched.Now()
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
func (h *Host) pace(ctx context.Context, worked time.Duration, rest int, busy bool) error {
	const longestRest = time.Second
	if !busy {
		return ctx.Err()
	}
	return sched.Sleep(ctx, h.Sched, min(time.Duration(rest)*worked, longestRest))
}
