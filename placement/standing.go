package placement

import (
	"context"
	"errors"
	"slices"

	"github.com/kindred-db/kindred/internal/kv"
	"github.com/kindred-db/kindred/internal/peer"
)

// A node is its data directory, and a directory can lose its standing in two ways.
var (
	// ErrRemoved means that the cluster has moved the node's seats away and forgotten it.
	ErrRemoved = errors.New("this node has left its cluster, which has moved its seats to other nodes; to join again as a new node, start with an empty --data-dir")
	// ErrOldCopy means that the node's disk has gone back in time.
	ErrOldCopy = errors.New("the data directory is an old copy: a peer remembers writes that it lacks, so it must not vote again")

	oldCopyKey = kv.Meta.Key("old-copy")
)

// checkStanding refuses a directory that is known to have lost its standing.
func (cl *Cluster) checkStanding(stored *Catalog) error {
	if stored.Node(cl.endpoint.ID()) == nil {
		return ErrRemoved
	}
	if err := cl.bind(stored.Level); err != nil {
		return err
	}
	switch _, marked, err := cl.config.Engine.Get(oldCopyKey); {
	case err != nil:
		return err
	case marked:
		return ErrOldCopy
	}
	return nil
}

// lostStanding says why this node must stop, or returns nil.
func (cl *Cluster) lostStanding() error {
	if witness := cl.endpoint.Witness.Denouncer(); witness != 0 {
		// The mark keeps it from trying its luck with peers that remember less.
		return errors.Join(ErrOldCopy, putDurably(cl.config.Engine, oldCopyKey, []byte(witness.String())))
	}
	if c := cl.Catalog(); c != nil && c.Node(cl.endpoint.ID()) == nil {
		return ErrRemoved
	}
	return nil
}

// askAround fetches the catalog from a node that is running and yet does not answer heartbeats.
// That is how a node learns that it was removed, or that all the peers it knew were replaced.
func (cl *Cluster) askAround(ctx context.Context, member *Member) {
	c := member.Catalog()
	if silent := slices.DeleteFunc(c.NodeIDs(), cl.endpoint.Answers); 2*len(silent) < len(c.Nodes)-1 {
		return
	}
	aloof := slices.DeleteFunc(cl.endpoint.Members(), func(m peer.Member) bool { return m.Cluster != c.Cluster || cl.endpoint.Answers(m.ID) })
	if len(aloof) > 0 {
		cl.offers.add(cl.fetch(ctx, aloof[cl.sched.Random()%uint64(len(aloof))].ID))
	}
}
