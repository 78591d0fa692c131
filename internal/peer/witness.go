package peer

import (
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/kindred-db/kindred/internal/base/hlc"
	"github.com/kindred-db/kindred/internal/base/wire"
)

// A node on an old copy of its disk has forgotten promises, and cannot tell. Its peers can. Each node remembers
// the longest Lineage that it has heard of every disk, and a heartbeat gives those of its sender, its receiver,
// and every node that the sender cannot reach. The receiver compares them with its own before it counts the heartbeat.
//
//   - If a peer remembers more of a disk than the disk does, that is an old copy which has promised nothing
//     since, as a seat promises nothing until a majority is up. Its node stops, and the others go on.
//   - If two lineages of a disk have forked, an old copy has made promises with peers that knew no better.
//     Those peers may have applied other entries at the same positions as the rest, so giving up the copy would
//     mend nothing. Both histories hold acknowledged commits, and no node may choose: whoever hears of it halts.
//
// No honest node is accused:
//
//  1. A run is written to the disk before its first sync, and a sync is announced only once it is over.
//  2. So whatever a node has announced, its disk holds after any crash.
//  3. So every lineage that anyone has of that disk, however late or at whatever hand, is a prefix of its present one.
//
// A fork does not outlast the return of a witness, which is a node that remembers a sync that the copy lacked:
//
//  1. Raft messages and probes go only to a peer that is up, and only a heartbeat brings one up.
//  2. A witness that has not heard the copy gives its lineage in every heartbeat, and so whoever remembers a sync
//     of the copy's, as its own node does, finds the fork before the witness is up for it.
//  3. A witness that has heard the copy has found the fork itself, and every heartbeat of its own says so.
//
// This misses syncs that no heartbeat told of or no peer had stored, a fork older than maxRuns, and
// a machine that was rolled back with its memory, and so its run, once it has made up the count.

// Fork says that a node has made promises from an old copy of its disk.
type Fork struct {
	Node NodeID `json:"Node"`
	// Witness remembers what the copy lacked.
	Witness NodeID `json:"Witness"`
}

// Witness is what a node knows of its own disk's history and its peers'. It is safe for concurrent use.
type Witness struct {
	self NodeID
	// Each verdict is given once, under mu.
	denouncer atomic.Uint64
	fork      atomic.Pointer[Fork]

	mu       sync.Mutex
	lineages map[NodeID]Lineage
}

// Begin starts a run from what the disk holds. It comes before SetPeers,
// and the disk's new lineage must be written before the next sync.
func (w *Witness) Begin(stored map[NodeID]Lineage, run uint64, now hlc.Timestamp) {
	w.mu.Lock()
	defer w.mu.Unlock()
	maps.Copy(w.lineages, stored)
	w.lineages[w.self] = stored[w.self].begin(run, now)
}

// Synced says that the disk has made so many syncs. It comes before the promises that they back are sent.
func (w *Witness) Synced(count uint64) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.Denouncer() == 0 { // Otherwise they will never be sent, and fork nothing.
		w.lineages[w.self] = Lineage{Syncs: count, Runs: w.lineages[w.self].Runs}
	}
}

// Lineages returns the longest lineage known of each disk, this node's among them.
func (w *Witness) Lineages() map[NodeID]Lineage {
	w.mu.Lock()
	defer w.mu.Unlock()
	return maps.Clone(w.lineages)
}

// Denouncer returns a peer that has shown this node's disk to be an old copy, or zero.
func (w *Witness) Denouncer() NodeID { return NodeID(w.denouncer.Load()) }

// Fork returns the fork that has halted this node, or nil.
func (w *Witness) Fork() *Fork { return w.fork.Load() }

// RecallFork halts, before SetPeers, a node that was halted when it last ran.
func (w *Witness) RecallFork(f Fork) { w.fork.Store(&f) }

// objects reports whether the node must have no part in any group.
func (w *Witness) objects() bool { return w.Denouncer() != 0 || w.Fork() != nil }

// watch makes these peers the only ones remembered.
func (w *Witness) watch(peers []NodeID) {
	w.mu.Lock()
	defer w.mu.Unlock()
	maps.DeleteFunc(w.lineages, func(id NodeID, _ Lineage) bool { return id != w.self && !slices.Contains(peers, id) })
	for _, id := range peers {
		if _, known := w.lineages[id]; !known {
			w.lineages[id] = Lineage{}
		}
	}
}

// testimony is a witness's part of a heartbeat.
type testimony struct {
	fork     Fork
	accounts []account
}

type account struct {
	of NodeID
	Lineage
}

func (w *Witness) testify(about []NodeID) testimony {
	w.mu.Lock()
	defer w.mu.Unlock()
	t := testimony{accounts: make([]account, len(about))}
	if found := w.Fork(); found != nil {
		t.fork = *found
	}
	for i, id := range about {
		t.accounts[i] = account{id, w.lineages[id]}
	}
	return t
}

func (t testimony) append(b []byte) []byte {
	b = wire.AppendUint(b, t.fork.Node)
	b = wire.AppendUint(b, t.fork.Witness)
	b = wire.AppendUint(b, len(t.accounts))
	for _, a := range t.accounts {
		b = wire.AppendUint(b, a.of)
		b = a.appendWire(b)
	}
	return b
}

func readTestimony(r *wire.Reader) testimony {
	var t testimony
	t.fork.Node = NodeID(r.Uint())
	t.fork.Witness = NodeID(r.Uint())
	t.accounts = make([]account, r.Count())
	for i := range t.accounts {
		t.accounts[i].of = NodeID(r.Uint())
		t.accounts[i].Lineage = readLineage(r)
	}
	return t
}

// weigh learns from a peer's testimony, and reports whether it has led to a verdict.
func (w *Witness) weigh(from NodeID, t testimony) (decided bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.objects() {
		return false
	}
	if t.fork.Node != 0 {
		w.fork.Store(new(t.fork))
		return true
	}
	for _, a := range t.accounts {
		known, watched := w.lineages[a.of]
		switch kin := a.compare(known); {
		case !watched || kin == within:
		case kin == forkedEarlier:
			w.fork.Store(&Fork{Node: a.of, Witness: from})
		case kin == forkedLater:
			w.fork.Store(&Fork{Node: a.of, Witness: w.self})
		case a.of == w.self:
			w.denouncer.Store(uint64(from))
		default:
			w.lineages[a.of] = a.Lineage
		}
	}
	return w.objects()
}
