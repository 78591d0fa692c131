package placement

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"

	"github.com/kindred-db/kindred/internal/base/dberr"
	"github.com/kindred-db/kindred/internal/base/hlc"
	"github.com/kindred-db/kindred/internal/kv"
	"github.com/kindred-db/kindred/internal/peer"
	"github.com/kindred-db/kindred/raftgroup"
)

// What a node's peer.Witness knows must outlast the process.
var (
	lineagesKey = kv.Meta.Key("lineages")
	forkKey     = kv.Meta.Key("fork")
	// syncsHeardKey is from format 1, which knew the peers' counts and no runs.
	syncsHeardKey = kv.Meta.Key("syncs-heard")
)

// readJSON leaves into alone if there is no such row.
func readJSON[T any](from kv.Reader, key []byte, into *T) error {
	data, found, err := from.Get(key)
	if err != nil || !found {
		return err
	}
	return json.Unmarshal(data, into)
}

// writeJSON leaves it to the next sync to make the row durable.
func writeJSON[T any](engine kv.Engine, key []byte, value T) error {
	data, err := json.Marshal(value)
	if err != nil {
		return err
	}
	batch := engine.NewBatch()
	batch.Set(key, data)
	return batch.Commit()
}

func readLineages(from kv.Reader, self peer.NodeID) (map[peer.NodeID]peer.Lineage, error) {
	var counts map[peer.NodeID]uint64
	if err := readJSON(from, syncsHeardKey, &counts); err != nil {
		return nil, err
	}
	lineages := map[peer.NodeID]peer.Lineage{}
	for id, count := range counts {
		lineages[id] = peer.Lineage{Syncs: count}
	}
	if err := readJSON(from, lineagesKey, &lineages); err != nil {
		return nil, err
	}
	syncs, err := raftgroup.ReadSyncs(from)
	lineages[self] = peer.Lineage{Syncs: syncs, Runs: lineages[self].Runs}
	return lineages, err
}

// beginRun gives the witness what the disk remembers, and writes the new run ahead of any sync that it makes.
func (cl *Cluster) beginRun() error {
	self, witness := cl.endpoint.ID(), cl.endpoint.Witness
	var fork *peer.Fork
	stored, err := readLineages(cl.config.Engine, self)
	if err := errors.Join(err, readJSON(cl.config.Engine, forkKey, &fork)); err != nil {
		return fmt.Errorf("read the history of the nodes' disks: %w", err)
	}
	if fork != nil {
		witness.RecallFork(*fork)
	}
	witness.Begin(stored, cl.endpoint.Incarnation(self), hlc.FromTime(cl.sched.Wall()))
	return writeJSON(cl.config.Engine, lineagesKey, witness.Lineages())
}

// keepLineages returns the upkeep that stores what the witness has heard.
func (cl *Cluster) keepLineages() func(context.Context) {
	var stored map[peer.NodeID]peer.Lineage
	return func(context.Context) {
		known := cl.endpoint.Witness.Lineages()
		if maps.EqualFunc(known, stored, func(a, b peer.Lineage) bool { return a.Syncs == b.Syncs }) {
			return
		}
		stored = known
		if err := writeJSON(cl.config.Engine, lineagesKey, known); err != nil {
			cl.config.Fail(fmt.Errorf("store the history of the nodes' disks: %w", err))
		}
	}
}

// keepFork returns the step that stores and logs a fork, once. The nodes on one side of it must stay halted without the other.
func (cl *Cluster) keepFork() func() error {
	kept := false
	return func() error {
		fork := cl.endpoint.Witness.Fork()
		if fork == nil || kept {
			return nil
		}
		kept = true
		log := cl.log
		if n := cl.offers.newest().Node(fork.Node); n != nil {
			log = log.With("addr", n.PeerAddr)
		}
		log.Error(cl.Halted().Error())
		return errors.Join(writeJSON(cl.config.Engine, forkKey, fork), cl.config.Engine.Sync())
	}
}

// Halted says why the cluster will serve no more, or returns nil.
func (cl *Cluster) Halted() error {
	fork := cl.endpoint.Witness.Fork()
	if fork == nil {
		return nil
	}
	return dberr.New(dberr.Precondition, "the cluster has halted, because its history has forked: node %s has run from an old copy of its disk, "+
		"and node %s remembers writes that the copy lacked; wipe nothing, stop every node, and give all the data directories to `kindred recover`",
		fork.Node, fork.Witness)
}
