package seatcopy

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"

	"github.com/kindred-db/kindred/internal/base/sched"
	"github.com/kindred-db/kindred/internal/kv"
	"github.com/kindred-db/kindred/internal/peer"
	"github.com/kindred-db/kindred/raftgroup/internal/logstore"
	"github.com/kindred-db/kindred/raftgroup/internal/loop"
	"github.com/kindred-db/kindred/raftgroup/internal/raftlog"
	"github.com/kindred-db/kindred/raftgroup/internal/seating"
	"github.com/kindred-db/kindred/raftgroup/internal/transfer"
)

// Source gives other nodes copies of this one's slots.
type Source struct {
	node *Node
	// feeds belongs to the loop.
	feeds feeds

	mu       sync.Mutex
	sessions map[uint64]*session
}

// session is a snapshot of some slots that is kept for one copier.
type session struct {
	view  kv.Snapshot
	slots []bool
	// tails are the entries that were not yet applied.
	tails []byte
	// unsure is as of the view.
	unsure []int
	news
	// inOrder has the changed groups, once that has been needed.
	inOrder []seating.GroupID
	token   uint64
	load    loadMeter
	used    sched.Signal

	// mu is held while the view is read, which never waits.
	mu     sync.Mutex
	closed bool
}

// Serve makes a node answer copiers. The tokens that it gives follow lastToken, which must differ between runs.
func Serve(n *Node, lastToken uint64) *Source {
	s := &Source{node: n, sessions: map[uint64]*session{}, feeds: feeds{maxGroups: n.MessageBytes / 4, maxBytes: n.FeedBytes, lastToken: lastToken}}
	openCall.Serve(n.Endpoint, s.serveOpen)
	listCall.Serve(n.Endpoint, s.serveList)
	rowsCall.Serve(n.Endpoint, s.serveRows)
	logsCall.Serve(n.Endpoint, s.serveLogs)
	tailsCall.Serve(n.Endpoint, s.serveTails)
	closeCall.Serve(n.Endpoint, s.serveClose)
	takenCall.Serve(n.Endpoint, s.serveTaken)
	endFeedCall.Serve(n.Endpoint, s.serveEndFeed)
	return s
}

// Applied must follow, on the loop, each entry that a group applies.
func (s *Source) Applied(group seating.GroupID, slot int, before raftlog.Position, e raftlog.Entry) {
	if len(s.feeds.all) > 0 {
		s.feeds.noteEntry(group, slot, before, e)
	}
}

// EndFeeds must follow, on the loop, the reclaiming of groups in a slot, which gives their positions a second meaning.
func (s *Source) EndFeeds(slot int) {
	s.feeds.all = slices.DeleteFunc(s.feeds.all, func(f *feed) bool { return f.slots[slot] })
}

func (s *Source) find(id uint64) *session {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.sessions[id]
}

func (s *Source) use(id uint64, use func(*session) error) error {
	open := s.find(id)
	if open == nil {
		return errCannotCopy
	}
	open.mu.Lock()
	defer open.mu.Unlock()
	if open.closed {
		return errCannotCopy
	}
	defer open.used.Notify()
	return use(open)
}

func (s *Source) serveOpen(ctx context.Context, copier peer.NodeID, req openRequest) (reply openReply, err error) {
	if err := s.node.Loop.Do(ctx, func() (err error) {
		open := s.find(req.Session)
		if open == nil {
			if open, err = s.open(copier, req); err != nil {
				return err
			}
		}
		reply = openReply{len(open.tails), open.token, open.unsure}
		return nil
	}); err != nil {
		return reply, err
	}
	return reply, s.node.Groups.Sync(ctx) // The copier will take it that this seat has all this for good.
}

// mayGive reports whether this node's rows of the slots are a seat's, as the request wants them.
func (s *Source) mayGive(req openRequest) bool {
	seats := s.node.Seats
	for i, index := range req.Slots {
		slot := seats.Slots[index]
		handsOver := slot.Own != 0 && seats.Placed[index].Filling.From == seats.Self()
		if (!slot.Serving && !handsOver) || !slot.DiskVerified() || req.Reclaimed[i] != slot.Held.Reclaimed || (req.Epochs != nil && req.Epochs[i] != slot.Epoch) {
			return false
		}
	}
	return true
}

func (s *Source) open(copier peer.NodeID, req openRequest) (*session, error) {
	n := s.node
	if req.Erased != n.Store.Erased() || !s.mayGive(req) {
		return nil, errCannotCopy
	}
	open := &session{slots: slotSet(len(n.Seats.Slots), req.Slots), used: n.Sched.NewSignal()}
	var addTail func(raftlog.GroupTail)
	if req.Epochs != nil {
		addTail = func(t raftlog.GroupTail) { open.tails = t.AppendWire(open.tails) }
	}
	if !n.Groups.Checkpoint(open.slots, addTail) {
		return nil, errCannotCopy
	}
	loop.Must(n.Store.Flush())
	if req.Epochs == nil {
		open.news, open.token = s.feeds.advance(copier, &req, n.Seats.Placed)
		n.Store.OnRecord = s.noteChange
	} else {
		open.news = s.feeds.peek(copier, &req) // The last pass may have to be made again.
	}
	open.view = n.Engine.Snapshot()
	open.unsure = slices.DeleteFunc(slices.Clone(req.Slots), func(slot int) bool { return !n.Groups.Unsure(slot) })

	s.mu.Lock()
	defer s.mu.Unlock()
	if !n.Tasks.Go(func(ctx context.Context) { s.keep(ctx, req.Session, open) }) {
		open.view.Close()
		return nil, loop.ErrStopped
	}
	s.sessions[req.Session] = open
	return open, nil
}

func slotSet(count int, indexes []int) []bool {
	set := make([]bool, count)
	for _, i := range indexes {
		set[i] = true
	}
	return set
}

func (s *Source) noteChange(group seating.GroupID) {
	s.feeds.noteChange(group, s.node.Seats.Of(group).Index)
	if len(s.feeds.all) == 0 {
		s.node.Store.OnRecord = nil
	}
}

// keep ends a session once it is closed or its copier falls silent.
func (s *Source) keep(ctx context.Context, id uint64, open *session) {
	for over := false; !over; {
		err := open.used.Wait(ctx, transfer.IdleTime)
		open.mu.Lock()
		open.closed = open.closed || err != nil
		over = open.closed
		open.mu.Unlock()
	}
	open.view.Close()
	if open.token != 0 {
		s.expireFeed(open.token)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.sessions, id)
}

// expireFeed ends a feed in time, unless it has another session. Its copier may have died or
// been called off, and slots that are quiet, or have moved away, would never fill it.
func (s *Source) expireFeed(token uint64) {
	s.node.Tasks.Go(func(ctx context.Context) {
		if sched.Sleep(ctx, s.node.Sched, feedLife) == nil {
			s.node.Loop.Post(func() { s.feeds.end(token) })
		}
	})
}

func (s *Source) busy(open *session) bool {
	return open.load.busy(s.node.Loop.Arrivals(), s.node.Sched.Now())
}

func (s *Source) serveList(_ context.Context, _ peer.NodeID, req listRequest) (page listing, err error) {
	err = s.use(req.Session, func(open *session) (err error) {
		list := lister{open.view, s.node.layout(), open.slots, s.node.pageBytes()}
		if open.changed == nil {
			page, err = list.all(req.Cursor)
		} else {
			if open.inOrder == nil {
				open.inOrder = slices.Sorted(maps.Keys(open.changed))
			}
			page, err = list.among(open.inOrder, req.Cursor)
		}
		for i := range page.groups {
			g := &page.groups[i]
			if log := open.logs[g.id]; log.Last() == g.record.Applied {
				g.logged = uint64(len(log.Entries))
			}
		}
		page.busy = s.busy(open)
		return err
	})
	return page, err
}

func (s *Source) serveRows(_ context.Context, _ peer.NodeID, req rowsRequest) (page rowsPage, err error) {
	err = s.use(req.session, func(open *session) (err error) {
		page, err = s.exportPage(open.view, req)
		page.busy = s.busy(open)
		return err
	})
	return page, err
}

func (s *Source) exportPage(view kv.Reader, req rowsRequest) (page rowsPage, err error) {
	rows := &kv.Seeker{Reader: view}
	defer func() { err = errors.Join(err, rows.Close()) }()
	room := s.node.pageBytes()
	for _, g := range req.groups {
		record, _, err := logstore.SeekRecord(rows, g.id)
		if err != nil {
			return page, err
		}
		patch, read, err := g.want.Answer(rows, s.node.Rows, g.id, s.node.pageBytes())
		if err != nil {
			return page, err
		}
		page.pieces = append(page.pieces, piece{transfer.Summarize(s.node.Rows, g.id, &record), patch})
		room -= read + len(record.State)
		if room <= 0 || len(patch.End) > 0 {
			break
		}
	}
	return page, nil
}

func (s *Source) serveLogs(_ context.Context, _ peer.NodeID, req logsRequest) (page logsPage, err error) {
	err = s.use(req.session, func(open *session) error {
		page.busy = s.busy(open)
		room := s.node.pageBytes()
		for i := 0; i < len(req.groups) && room > 0; i++ {
			log := open.logs[req.groups[i].id]
			entries := log.Following(req.groups[i].after)
			if len(entries) == 0 {
				return errCannotCopy
			}
			fit := 0
			for ; fit < len(entries) && room > 0; fit++ {
				room -= entrySize(entries[fit])
			}
			page.logs = append(page.logs, entries[:fit])
		}
		return nil
	})
	return page, err
}

func (s *Source) serveEndFeed(_ context.Context, _ peer.NodeID, token uint64) (struct{}, error) {
	s.node.Loop.Post(func() { s.feeds.end(token) })
	return struct{}{}, nil
}

func (s *Source) serveTails(_ context.Context, _ peer.NodeID, req tailsRequest) (page []byte, err error) {
	const leastPage = 4 << 10
	err = s.use(req.Session, func(open *session) error {
		page = open.tails[min(req.Offset, len(open.tails)):]
		page = page[:min(len(page), max(s.node.MessageBytes, leastPage))]
		return nil
	})
	return page, err
}

func (s *Source) serveClose(_ context.Context, _ peer.NodeID, id uint64) (struct{}, error) {
	return struct{}{}, s.use(id, func(open *session) error {
		open.closed = true
		return nil
	})
}

func (s *Source) serveTaken(ctx context.Context, _ peer.NodeID, news []taken) (struct{}, error) {
	return struct{}{}, s.node.Loop.Do(ctx, func() error {
		for _, t := range news {
			s.node.Seats.NoteTaken(t.Slot, t.Since)
		}
		s.node.Seats.Refresh()
		return nil
	})
}
