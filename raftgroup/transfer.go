package raftgroup

import (
	"context"
	"fmt"

	"github.com/kindred-db/kindred/internal/base/dberr"
	"github.com/kindred-db/kindred/internal/base/wire"
	"github.com/kindred-db/kindred/internal/peer"
	"github.com/kindred-db/kindred/raftgroup/internal/logstore"
	"github.com/kindred-db/kindred/raftgroup/internal/loop"
	"github.com/kindred-db/kindred/raftgroup/internal/rawnode"
	"github.com/kindred-db/kindred/raftgroup/internal/transfer"
)

var chunkCall = peer.Method[transfer.Chunk, struct{}]{Name: "group.transfer", Lane: peer.Bulk}

func (h *Host) beginTransfer(g *group, to Seat) {
	if !g.peers.BeginTransfer(to) {
		return
	}
	c, node := &h.config, g.slot.Node(to)
	out := transfer.Outgoing{To: *addressOf(g.ID, g.slot), ID: c.Sched.Random() | 1, Term: g.Term}
	h.sender.Queue(func() {
		h.tasks.Go(func(ctx context.Context) {
			view := c.Engine.Snapshot()
			err := out.Stream(view, c.Machine, h.limits.MessageBytes, func(chunk transfer.Chunk) error {
				_, err := chunkCall.Call(ctx, c.Endpoint, node, chunk)
				return err
			})
			view.Close()
			h.loop.Post(func() { h.endTransfer(g, to, err) })
		})
	})
	h.later = append(h.later, h.startTransfers)
}

func (h *Host) startTransfers() {
	h.flush() // The rows must be as new as raft believes.
	h.sender.StartQueued()
}

func (h *Host) endTransfer(g *group, to Seat, err error) {
	h.sender.Ended()
	h.startTransfers()
	g.peers.EndTransfer(to)
	g.retry.Postpone(h.now())
	if dberr.Is(err, dberr.Internal) {
		h.config.Log.Error("could not send a group's state", "group", g.ID, "error", err)
	}
	if g.node != nil {
		g.node.TransferEnded(to, err == nil)
		h.groups.schedule(g)
	}
}

func (h *Host) receiveChunk(ctx context.Context, from peer.NodeID, c transfer.Chunk) (struct{}, error) {
	return struct{}{}, h.loop.Do(ctx, func() error {
		s := h.seats.Of(c.To.Group)
		seat := s.Sender(from, c.To.Group, c.To.Epoch)
		if seat == 0 {
			return transfer.ErrRefused
		}
		g := h.groups.load(c.To.Group, s)
		if g.Installing != 0 {
			return transfer.ErrRefused
		}
		if err := h.receiver.Receive(&c, h.now()); err != nil || c.Term == 0 {
			return err
		}
		// Raft must take the state or leave it now, with nothing else in its Ready.
		h.serve(g)
		if g.blocked() {
			return transfer.ErrRefused
		}
		state := &rawnode.Transferred{At: c.Applied, Data: append(wire.AppendUint(nil, c.Transfer), c.State...)}
		h.step(g, &rawnode.Message{Kind: rawnode.Transfer, Peer: seat, Term: c.Term, State: state})
		h.serve(g)
		h.receiver.Finish(c.Transfer, g.Installing == c.Transfer)
		return nil
	})
}

// beingReplaced reports whether a transfer of the group is arriving or being installed.
func (h *Host) beingReplaced(id ID) bool {
	g, _ := h.groups.find(id)
	return (g != nil && g.Installing != 0) || h.receiver.Receiving(id)
}

// beginInstall commits the group to a transfer that raft has accepted. From
// this batch on, the install goes on after any crash.
func (h *Host) beginInstall(g *group, state *rawnode.Transferred) {
	r := wire.NewReader(state.Data)
	g.DropKept()
	g.Installing, g.State = r.Uint(), r.Rest()
	g.Applied, g.HistoryFrom = state.At, h.config.Clock.Now()
	g.Write(state.At, nil)
	h.groups.recordDebts(g) // This seat may come to be the only one that knows of the entries.
	g.MarkDirty()
	h.Counters.Installs.Add(1)
	h.loop.Post(func() { h.install(g) })
}

// install does one step in each round, so that other groups go on meanwhile.
func (h *Host) install(g *group) {
	if g.Installing == 0 {
		return // It was erased meanwhile.
	}
	h.flush()
	step, err := g.InstallSome(func(rows []byte) (bool, error) { return h.config.Machine.Import(h.store.Batch(), g.ID, rows) })
	if err != nil {
		loop.Must(fmt.Errorf("install the state of group %q: %w", g.ID, err))
	}
	switch step {
	case logstore.WithinChunk:
		h.loop.Post(func() { h.install(g) })
	case logstore.ChunkInstalled:
		h.thenAfterSync(func() { h.install(g) }) // Or other groups' syncs would queue behind many chunks.
	case logstore.AllInstalled:
		g.unannounced = true
		g.retry.Progressed(h.now())
		h.groups.schedule(g)
	}
}

// resumeInstalls goes on with the transfers that were accepted, and drops the rest.
func (h *Host) resumeInstalls() {
	loop.Must(h.store.DiscardOtherChunks(func(id ID, transfer uint64) bool {
		s := h.seats.Of(id)
		return s.Own != 0 && h.groups.load(id, s).Installing == transfer
	}))
	for _, g := range h.groups.awake {
		if g.Installing != 0 {
			h.loop.Post(func() { h.install(g) })
		}
	}
}
