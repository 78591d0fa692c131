package raftgroup

import (
	"github.com/kindred-db/kindred/internal/base/hlc"
	"github.com/kindred-db/kindred/internal/peer"
	"github.com/kindred-db/kindred/raftgroup/internal/frame"
	"github.com/kindred-db/kindred/raftgroup/internal/logstore"
	"github.com/kindred-db/kindred/raftgroup/internal/loop"
	"github.com/kindred-db/kindred/raftgroup/internal/progress"
)

// announce tells the live seats, once it is durable, how far this one has applied.
func (h *Host) announce(g *group) {
	g.unannounced = false
	for seat := range g.slot.Others {
		if g.slot.Serving && g.reaches(seat) {
			sendNotice(&h.afterSync().frames, g.ID, g.slot, seat, progress.Durable, g.Applied)
		}
	}
}

// askAboutDebts is a progress.AskFunc.
func (h *Host) askAboutDebts(to Place, from ID, limit int) (asked int, next ID) {
	loop.Must(logstore.ScanDebts(h.config.Engine, to, from, func(id ID, _ hlc.Timestamp) bool {
		if asked == limit {
			next = id
			return false
		}
		if s := h.seats.Slots[to.Slot]; s.Has(to.Seat) {
			sendNotice(&h.outboxes, id, s, to.Seat, progress.Ask, Position{})
		} else {
			h.groups.load(id, s) // It drops the debt before it sleeps again.
		}
		asked++
		return true
	}))
	return asked, next
}

func (h *Host) onNotice(from peer.NodeID, to frame.Address, n progress.Notice) {
	g, s := h.groups.find(to.Group)
	seat := s.Sender(from, to.Group, to.Epoch)
	if seat == 0 {
		return
	}
	if n.Kind == progress.Ask {
		record, _ := h.groups.peek(to.Group, s)
		sendNotice(&h.afterSync().frames, to.Group, s, seat, progress.Reply, record.Applied)
	}
	if g == nil {
		if !n.Wakes(h.groups.sweeper.Owes(Place{Slot: s.Index, Seat: seat})) {
			return
		}
		g = h.groups.load(to.Group, s)
	}
	h.groups.learnCommit(g, n.Applied)
	switch n.Kind {
	case progress.Durable, progress.Reply:
		g.peers.NoteApplied(seat, n.Applied.Index)
		if n.Kind == progress.Reply && n.Applied.Index < g.Applied.Index {
			h.catchUp(g)
		}
	case progress.Stalled:
		switch {
		case g.leaderUp():
			h.notify(g, seat, progress.Committed)
		case g.leads() && g.peers.Transferring().Has(seat):
			h.notify(g, seat, progress.TransferComing)
		default:
			h.catchUp(g)
		}
	case progress.Abdicated:
		h.succeed(g, seat)
	case progress.TransferComing:
		if seat == g.Lead {
			g.retry.Progressed(h.now())
		}
	}
}

// catchUp has the leader, or else this seat, bring the live seats up to date.
func (h *Host) catchUp(g *group) {
	if g.leaderUp() {
		h.notify(g, g.Lead, progress.Stalled)
	} else {
		h.groups.requestCatchUp(g)
	}
}
