package raftgroup

import (
	"context"
	"errors"
	"fmt"

	"github.com/kindred-db/kindred/internal/base/dberr"
	"github.com/kindred-db/kindred/internal/base/sched"
	"github.com/kindred-db/kindred/internal/base/wire"
	"github.com/kindred-db/kindred/internal/peer"
	"github.com/kindred-db/kindred/raftgroup/internal/logstore"
	"github.com/kindred-db/kindred/raftgroup/internal/loop"
	"github.com/kindred-db/kindred/raftgroup/internal/rawnode"
	"github.com/kindred-db/kindred/raftgroup/internal/transfer"
)

var transferCall = peer.Method[transfer.Message, transfer.Reply]{Name: "group.transfer", Lane: peer.Bulk}

func (h *Host) beginTransfer(g *group, to Seat) {
	if !g.peers.BeginTransfer(to) {
		return
	}
	c, node := &h.config, g.slot.Node(to)
	out := transfer.Outgoing{To: *addressOf(g.ID, g.slot), ID: c.Sched.Random() | 1, Term: g.Term}
	h.sender.Queue(func() {
		h.tasks.Go(func(ctx context.Context) {
			view, sent := c.Engine.Snapshot(), 0
			err := out.Stream(view, c.Machine, h.limits.MessageBytes, func(m transfer.Message) (transfer.Reply, error) {
				sent++
				return h.sendTransfer(ctx, node, m, sent > 2)
			})
			view.Close()
			h.loop.Post(func() { h.endTransfer(g, to, err) })
		})
	})
	h.later = append(h.later, h.startTransfers)
}

// sendTransfer sends one message. Once a transfer is past its first chunk, it is worth waiting for a link that has dropped.
func (h *Host) sendTransfer(ctx context.Context, to peer.NodeID, m transfer.Message, begun bool) (transfer.Reply, error) {
	c := &h.config
	for giveUpAt := c.Sched.Now() + transfer.IdleTime; ; {
		reply, err := transferCall.Call(ctx, c.Endpoint, to, m)
		if !errors.Is(err, peer.ErrDown) || !begun || c.Sched.Now() > giveUpAt {
			return reply, err
		}
		if err := sched.Sleep(ctx, c.Sched, peer.HeartbeatInterval); err != nil {
			return reply, err
		}
	}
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

func (h *Host) receiveTransfer(ctx context.Context, from peer.NodeID, m transfer.Message) (transfer.Reply, error) {
	var next transfer.Request
	if err := h.loop.Do(ctx, func() (err error) {
		s := h.seats.Of(m.To.Group)
		seat := s.Sender(from, m.To.Group, m.To.Epoch)
		if seat == 0 {
			return transfer.ErrRefused
		}
		g := h.groups.load(m.To.Group, s)
		if g.Installing != 0 || h.retired.Has(g.ID) {
			return transfer.ErrRefused
		}
		if m.Last() {
			// Raft must take the state or leave it now, with nothing else in its Ready.
			h.serve(g)
			if g.blocked() || m.Term < g.Term { // Refused here, a deposed leader's chunks are kept for the next.
				return transfer.ErrRefused
			}
		}
		if next, err = h.receiver.Receive(&m, h.now()); err != nil || !m.Last() {
			return err
		}
		state := &rawnode.Transferred{At: m.Applied, Data: m.Summary.AppendWire(nil)}
		h.step(g, &rawnode.Message{Kind: rawnode.Transfer, Peer: seat, Term: m.Term, State: state})
		h.serve(g)
		h.receiver.Finish(g.ID, g.Installing != 0)
		return nil
	}); err != nil {
		return transfer.Reply{}, err
	}
	return next.Reply(), nil
}

// beingReplaced reports whether a transfer of the group is arriving or being installed.
func (h *Host) beingReplaced(id ID) bool {
	g, _ := h.groups.find(id)
	return (g != nil && g.Installing != 0) || h.receiver.Receiving(id)
}

// beginInstall commits the group to a transfer that raft has accepted. From
// this batch on, the install goes on after any crash.
func (h *Host) beginInstall(g *group, state *rawnode.Transferred) {
	var summary transfer.Summary
	summary.ReadWire(wire.NewReader(state.Data))
	g.DropKept()
	g.BeginInstall()
	g.State = summary.State
	g.Applied, g.HistoryFrom = state.At, summary.HistoryFrom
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
	h.watermarks.Change(g.ID)
	h.config.Machine.LacksHistory(h.store.Batch(), g.ID, g.HistoryFrom)
	step, err := g.InstallSome(func(data, from []byte) (resume []byte, err error) {
		chunk, err := transfer.DecodeChunk(data)
		if err != nil {
			return nil, err
		}
		return h.config.Machine.Import(h.store.Batch(), h.config.Engine, g.ID, chunk.From(from))
	})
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

// resumeTransfers goes on with the transfers that were accepted, and keeps the chunks of the rest for the next.
func (h *Host) resumeTransfers() {
	installing := func(id ID) uint64 {
		if s := h.seats.Of(id); s.Own != 0 {
			return h.groups.load(id, s).Installing
		}
		return 0
	}
	loop.Must(h.store.RecoverChunks(installing, func(id ID) { h.receiver.Keep(id, h.now()) }))
	for _, g := range h.groups.awake {
		if g.Installing != 0 {
			h.loop.Post(func() { h.install(g) })
		}
	}
}
