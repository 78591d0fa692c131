package raftgroup

import (
	"context"
	"time"

	"github.com/kindred-db/kindred/internal/base/hlc"
	"github.com/kindred-db/kindred/internal/base/sched"
	"github.com/kindred-db/kindred/internal/peer"
	"github.com/kindred-db/kindred/raftgroup/internal/doubt"
	"github.com/kindred-db/kindred/raftgroup/internal/logstore"
	"github.com/kindred-db/kindred/raftgroup/internal/loop"
)

// An unsure seat asks the others in which groups it is behind, and gives up its terms in those.

var inquiryCall = peer.Method[doubt.Question, doubt.Answer]{Name: "group.inquire", Lane: peer.Calls}

func (h *Host) beginInquiries() {
	if h.countUnsure() > 0 {
		h.doubted.Notify()
	}
}

func (h *Host) countUnsure() int {
	n := h.doubts.CountUnsure()
	h.Counters.Unsure.Store(int64(n))
	return n
}

// runInquiries makes this node's seats sure, as soon as their witnesses can be asked.
func (h *Host) runInquiries(ctx context.Context) {
	const shortestPause, longestPause = 2 * time.Millisecond, 200 * time.Millisecond
	for pause := sched.Forever; ; {
		if h.doubted.Wait(ctx, pause) == nil {
			pause = shortestPause
		}
		var in doubt.Inquiry
		unsure := false
		if h.loop.Do(ctx, func() error {
			in, unsure = h.doubts.Plan(), h.countUnsure() > 0
			return nil
		}) != nil || ctx.Err() != nil {
			return
		}
		if !unsure {
			pause = sched.Forever
			continue
		}
		pause = min(2*pause, longestPause)
		if err := h.inquire(ctx, in); err != nil {
			h.config.Log.Debug("could not learn yet what this node sent and lost", "error", err)
		}
	}
}

func (h *Host) inquire(ctx context.Context, in doubt.Inquiry) error {
	if len(in.Slots) == 0 {
		return nil
	}
	if err := sched.Parallel(h.config.Sched, len(in.Witnesses), func(i int) error { return h.hear(ctx, in.Witnesses[i]) }); err != nil {
		return err
	}
	return h.loop.Do(ctx, func() error {
		h.doubts.Conclude(in)
		h.countUnsure()
		return nil
	})
}

// hear gives up this node's terms in the groups that a witness names. That needs no sync: a crash brings the doubt back.
func (h *Host) hear(ctx context.Context, w doubt.Witness) error {
	for q := (doubt.Question{Slots: w.Slots}); ; {
		page, err := h.ask(ctx, w.Node, q)
		if err != nil {
			return err
		}
		if err := h.loop.Do(ctx, func() error {
			if !h.doubts.InForce(w.Slots) {
				return ErrLayoutChanged // A group may have been erased since it was named.
			}
			for _, id := range page.Groups {
				h.groups.giveUpTerm(ID(id))
			}
			return nil
		}); err != nil || page.Next == nil {
			return err
		}
		q.From = page.Next
	}
}

// ask has a limit, since a witness may be up and stuck. The next inquiry does without it, once it is shut out.
func (h *Host) ask(ctx context.Context, witness peer.NodeID, q doubt.Question) (doubt.Answer, error) {
	const patience = 5 * time.Second
	ctx, cancel := h.config.Sched.WithTimeout(ctx, patience+4*h.config.Endpoint.RoundTrip())
	defer cancel()
	return inquiryCall.Call(ctx, h.config.Endpoint, witness, q)
}

// giveUpTerm stores what loading a group of an unsure seat does to its record.
func (t *groupTable) giveUpTerm(id ID) {
	s := t.seats.Of(id)
	stored, found, err := logstore.FindRecord(t.engine, id)
	loop.Must(err)
	if stored.LedBy(s.Own) || (!found && s.Own == s.HomeSeat()) {
		t.load(id, s).MarkDirty()
	}
}

func (h *Host) serveInquiry(ctx context.Context, from peer.NodeID, q doubt.Question) (page doubt.Answer, err error) {
	err = h.loop.Do(ctx, func() error {
		if !h.doubts.InForce(q.Slots) {
			return ErrLayoutChanged
		}
		h.flush()
		if run := h.config.Endpoint.Incarnation(h.seats.Self()); q.From == nil || q.From.Incarnation != run {
			page.Groups, q.From = h.groups.awakeAheadOf(from, q.Slots), &doubt.Cursor{Incarnation: run}
		}
		return h.groups.listDebts(from, q, &page)
	})
	return page, err
}

// awakeAheadOf lists the awake groups of some slots whose logs a node is not known to have applied. Any
// other such group has a debt, which stands until that is known. It takes none of a poll's shortcuts:
// they trust the asker, or a leader, to remember.
func (t *groupTable) awakeAheadOf(asker peer.NodeID, slots []doubt.SlotEpoch) (groups [][]byte) {
	asked := make([]bool, len(t.seats.Slots))
	for _, s := range slots {
		asked[s.Slot] = true
	}
	for _, g := range t.awake {
		if asked[g.slot.Index] && g.peers.Applied(g.slot.SeatOf(asker)) < g.LastIndex() {
			groups = append(groups, []byte(g.ID))
		}
	}
	return groups
}

// listDebts adds a page of the debts to a node.
func (t *groupTable) listDebts(asker peer.NodeID, q doubt.Question, page *doubt.Answer) error {
	room, start := t.limits.CatchUpGroups, ID(q.From.Group)
	for nth := max(q.From.Nth, 0); nth < len(q.Slots) && page.Next == nil; nth++ {
		s := t.seats.Slots[q.Slots[nth].Slot]
		if err := logstore.ScanDebts(t.engine, Place{Slot: s.Index, Seat: s.SeatOf(asker)}, start, func(id ID, _ hlc.Timestamp) bool {
			if room == 0 {
				page.Next = &doubt.Cursor{Incarnation: q.From.Incarnation, Nth: nth, Group: []byte(id)}
				return false
			}
			page.Groups = append(page.Groups, []byte(id))
			room--
			return true
		}); err != nil {
			return err
		}
		start = ""
	}
	return nil
}
