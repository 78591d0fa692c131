package raftgroup

import (
	"context"
	"encoding/binary"
	"fmt"
	"slices"
	"time"

	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/raftpb"

	"github.com/kindred-db/kindred/internal/base/dberr"
	"github.com/kindred-db/kindred/internal/base/wire"
	"github.com/kindred-db/kindred/internal/kv"
	"github.com/kindred-db/kindred/internal/peer"
)

// A seat that is behind the log that its leader keeps gets the group's rows. A
// group can be larger than memory, so they are streamed in chunks to the
// receiver's disk, and raft hears of the snapshot only when all have arrived.

const (
	// maxSending bounds the snapshots that a node streams at once.
	maxSending = 32
	// transferIdleTime is how long a half-received snapshot is kept for its sender.
	transferIdleTime = 30 * time.Second
)

var (
	snapshotCall = peer.Method[chunk, struct{}]{Name: "group.snapshot", Lane: peer.Bulk}
	errRefused   = dberr.New(dberr.Unavailable, "the snapshot is not wanted now")
)

type chunk struct {
	to       address
	transfer uint64
	number   uint64
	rows     []byte
	// The last chunk alone has a term, and says what the rows amount to.
	term    uint64
	applied Position
	state   []byte
}

// AppendWire implements peer.Binary.
func (c *chunk) AppendWire(b []byte) []byte {
	b = wire.AppendUint(wire.AppendBytes(b, c.to.group), c.to.epoch)
	b = wire.AppendBytes(wire.AppendUint(wire.AppendUint(b, c.transfer), c.number), c.rows)
	return wire.AppendBytes(appendPosition(wire.AppendUint(b, c.term), c.applied), c.state)
}

// ReadWire implements peer.Binary.
func (c *chunk) ReadWire(r *wire.Reader) {
	*c = chunk{readAddress(r), r.Uint(), r.Uint(), r.Bytes(), r.Uint(), readPosition(r), r.Bytes()}
}

type transfers struct {
	sending int
	// queued start the snapshots that wait for one of those to end.
	queued   []func()
	incoming []*incoming
}

type incoming struct {
	group    ID
	transfer uint64
	chunks   uint64
	activeAt time.Duration
}

func (h *Host) sendSnapshot(g *group, to Seat) {
	if g.sending.has(to) {
		return
	}
	g.sending.add(to)
	g.restoring.add(to)
	node, term := g.slot.Node(to), g.Term
	first := chunk{to: address{[]byte(g.id), g.slot.Epoch}, transfer: h.Sched.Random() | 1}
	t := &h.transfers
	t.queued = append(t.queued, func() {
		h.tasks.Go(func(ctx context.Context) {
			err := h.streamSnapshot(ctx, node, first, term)
			h.post(func() { h.snapshotSent(g, to, err) })
		})
	})
	h.later = append(h.later, h.startSnapshots)
}

func (h *Host) startSnapshots() {
	h.flush() // The rows must be as new as raft believes.
	for t := &h.transfers; len(t.queued) > 0 && t.sending < maxSending; t.queued = t.queued[1:] {
		t.sending++
		t.queued[0]()
	}
}

func (h *Host) streamSnapshot(ctx context.Context, to peer.NodeID, c chunk, term uint64) error {
	view, group := h.Engine.Snapshot(), ID(c.to.group)
	defer view.Close()
	record, err := ReadRecord(view, group)
	if err != nil {
		return err
	}
	if record.Term != term || record.Installing != 0 {
		return errRefused
	}
	for cursor := []byte(nil); c.term == 0; c.number++ {
		if c.rows, cursor, err = h.Machine.Export(view, group, cursor, h.Limits.MessageBytes); err != nil {
			return err
		}
		if cursor == nil {
			c.term, c.applied, c.state = term, record.Applied, record.State
		}
		if _, err := snapshotCall.Call(ctx, h.Endpoint, to, c); err != nil {
			return err
		}
	}
	return nil
}

func (h *Host) snapshotSent(g *group, to Seat, err error) {
	h.transfers.sending--
	h.startSnapshots()
	g.sending.remove(to)
	g.activeAt = h.now
	status := raft.SnapshotFinish
	if err != nil {
		status = raft.SnapshotFailure
		if dberr.Is(err, dberr.Internal) {
			h.Log.Error("could not send a snapshot", "group", g.id, "error", err)
		}
	}
	if g.node != nil {
		g.node.ReportSnapshot(uint64(to), status)
		h.stir(g)
	}
}

func incomingPrefix(group ID, transfer uint64) []byte {
	return binary.BigEndian.AppendUint64(wire.AppendBytes([]byte{byte(kv.Incoming)}, group), transfer)
}

func incomingKey(group ID, transfer, number uint64) []byte {
	return binary.BigEndian.AppendUint64(incomingPrefix(group, transfer), number)
}

func (h *Host) receiveChunk(ctx context.Context, from peer.NodeID, c chunk) (struct{}, error) {
	return struct{}{}, h.onLoop(ctx, func() error {
		_, s, seat := h.resolve(from, c.to)
		if seat == 0 {
			return errRefused
		}
		g, t := h.load(ID(c.to.group), s), &h.transfers
		i := slices.IndexFunc(t.incoming, func(in *incoming) bool { return in.transfer == c.transfer })
		if i < 0 && c.number == 0 && g.Installing == 0 {
			i, t.incoming = len(t.incoming), append(t.incoming, &incoming{group: g.id, transfer: c.transfer})
		}
		if i < 0 || c.number > t.incoming[i].chunks || g.Installing != 0 {
			return errRefused
		}
		in := t.incoming[i]
		in.chunks, in.activeAt = max(in.chunks, c.number+1), h.now
		h.store.batch.Set(incomingKey(g.id, c.transfer, c.number), c.rows)
		if c.term == 0 {
			return nil
		}
		// Raft must take the snapshot or leave it now, with nothing else in its Ready.
		if h.serve(g); g.blocked() {
			return errRefused
		}
		m := &message{kind: raftpb.MsgSnap, from: uint64(seat), term: c.term, snapshotAt: c.applied}
		m.Snapshot = &raftpb.Snapshot{Data: append(wire.AppendUint(nil, c.transfer), c.state...)}
		h.step(g, m)
		if h.serve(g); g.Installing != c.transfer {
			h.discard(in)
		}
		t.incoming = slices.Delete(t.incoming, i, i+1)
		return nil
	})
}

// beingReplaced reports whether a snapshot of the group is arriving or being installed.
func (h *Host) beingReplaced(id ID) bool {
	g := h.groups[id]
	return g != nil && g.Installing != 0 || slices.ContainsFunc(h.transfers.incoming, func(in *incoming) bool { return in.group == id })
}

func (h *Host) discard(in *incoming) {
	for number := range in.chunks {
		h.store.batch.Delete(incomingKey(in.group, in.transfer, number))
	}
}

func (h *Host) attendTransfers() {
	h.transfers.incoming = slices.DeleteFunc(h.transfers.incoming, func(in *incoming) bool {
		abandoned := h.now-in.activeAt > transferIdleTime
		if abandoned {
			h.discard(in)
		}
		return abandoned
	})
}

// beginInstall commits the group to a snapshot that raft has accepted. From
// this batch on, the install goes on after any crash.
func (h *Host) beginInstall(g *group, at Position, data []byte) {
	r := wire.NewReader(data)
	h.dropKept(g)
	g.Installing, g.State, g.Applied, g.HistoryFrom = r.Uint(), r.Rest(), at, h.Clock.Now()
	h.journal.write(g, at, nil)
	h.recordDebts(g) // This seat may come to be the only one that knows of the entries.
	h.touch(g)
	h.Counters.Installs.Add(1)
	h.post(func() { h.install(g) })
}

// install does one step in each round, so that other groups go on meanwhile.
func (h *Host) install(g *group) {
	if g.Installing == 0 {
		return // It was erased meanwhile.
	}
	h.flush()
	prefix := incomingPrefix(g.id, g.Installing)
	it := h.Engine.Iter(prefix, kv.PrefixEnd(prefix))
	defer func() { check(it.Close()) }()
	if !it.First() {
		check(fmt.Errorf("group %q: the snapshot being installed is missing from the store", g.id))
	}
	done, err := h.Machine.Import(h.store.batch, g.id, it.Value())
	if err != nil {
		check(fmt.Errorf("install a snapshot of group %q: %w", g.id, err))
	}
	if done {
		h.store.batch.Delete(it.Key())
	}
	switch {
	case !done:
		h.post(func() { h.install(g) })
		return
	case it.Next():
		gen := h.afterSync() // Or other groups' syncs would queue behind many chunks.
		gen.then = append(gen.then, func() { h.install(g) })
		return
	}
	// The last chunk and the mark go in one batch: a restart finds the install by its chunks.
	g.Installing, g.unannounced, g.appliedIn = 0, true, h.store.flushes
	h.touch(g)
	h.progressed(g)
	h.stir(g)
}

// resumeInstalls goes on with the accepted snapshots, and drops the rest.
func (h *Host) resumeInstalls() {
	check(kv.Scan(h.Engine, kv.Incoming.Key(""), func(key, _ []byte) error {
		r := wire.NewReader(key[1:])
		id := ID(r.Bytes())
		if s := h.slotOf(id); s.seat == 0 || h.load(id, s).Installing != binary.BigEndian.Uint64(r.Rest()) {
			h.store.batch.Delete(key)
		}
		return nil
	}))
	for _, g := range h.awake {
		if g.Installing != 0 {
			h.post(func() { h.install(g) })
		}
	}
}
