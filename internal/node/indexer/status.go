package indexer

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/kindred-db/kindred/internal/base/dberr"
	"github.com/kindred-db/kindred/internal/base/sched"
	"github.com/kindred-db/kindred/internal/model/index"
	"github.com/kindred-db/kindred/internal/peer"
	"github.com/kindred-db/kindred/replica"
)

// State is what has become of an index on the live nodes.
type State string

// The states, named as in Google's admin API.
const (
	// Creating means that some node answers without the index, for now.
	Creating State = "CREATING"
	// Ready means that every node uses the index.
	Ready State = "READY"
	// Failed means that an entity would have too many rows in the index.
	Failed State = "ERROR"
)

// Status describes a declared index.
type Status struct {
	index.Definition
	State State
	// Walked is the number of entities that the slowest node's build has passed.
	Walked int64
	// Problem says why the index has failed.
	Problem string `json:",omitempty"`
}

var buildsCall = peer.Method[struct{}, []*replica.Build]{Name: "indexes.builds", Lane: peer.Calls}

func (k *Keeper) serveBuilds(context.Context, peer.NodeID, struct{}) ([]*replica.Build, error) {
	return k.Replica.Builds()
}

var errNoCluster = dberr.New(dberr.Unavailable, "this node has no cluster yet")

// askAll makes a call on every live node, and leaves out those that go down meanwhile.
func askAll[Reply any](ctx context.Context, k *Keeper, method peer.Method[struct{}, Reply]) ([]Reply, error) {
	catalog := k.Cluster.Catalog()
	if catalog == nil {
		return nil, errNoCluster
	}
	var replies []Reply
	for _, node := range k.Endpoint.Live(catalog.NodeIDs()) {
		switch reply, err := method.Call(ctx, k.Endpoint, node, struct{}{}); {
		case err == nil:
			replies = append(replies, reply)
		case !errors.Is(err, peer.ErrDown):
			return nil, fmt.Errorf("ask node %s about indexes: %w", node, err)
		}
	}
	return replies, nil
}

// List describes every declared index, in order of ID.
func (k *Keeper) List(ctx context.Context) ([]Status, error) {
	nodes, err := askAll(ctx, k, buildsCall)
	if err != nil {
		return nil, err
	}
	declared := k.Cluster.Catalog().Indexes.Declared
	all := make([]Status, len(declared))
	for i, d := range declared {
		all[i] = statusOf(d, nodes)
	}
	return all, nil
}

func statusOf(d index.Definition, nodes [][]*replica.Build) Status {
	s := Status{Definition: d, State: Ready}
	for n, builds := range nodes {
		b := new(replica.Build)
		if i := slices.IndexFunc(builds, func(b *replica.Build) bool { return b.ID == d.ID }); i >= 0 {
			b = builds[i]
		}
		if n == 0 || b.Walked < s.Walked {
			s.Walked = b.Walked
		}
		if b.Exploded != "" {
			s.State = Failed
			s.Problem = fmt.Sprintf("%s would have too many entries in index %d; change that entity, then delete the index and create it again", b.Exploded, d.ID)
		} else if !b.Done && s.State == Ready {
			s.State = Creating
		}
	}
	return s
}

// AwaitBuilt returns once this node's index file is declared, and no live node is
// building anything. An index that has failed is an error.
func (k *Keeper) AwaitBuilt(ctx context.Context) error {
	if err := k.awaitFile(ctx); err != nil {
		return err
	}
	all, err := Poll(ctx, k.Sched, k.List)
	if err != nil {
		return err
	}
	return Failure(all)
}

// Poll lists indexes until none of them is being built.
func Poll(ctx context.Context, s sched.Scheduler, list func(context.Context) ([]Status, error)) ([]Status, error) {
	for pause := time.Millisecond; ; pause = min(2*pause, 250*time.Millisecond) {
		all, err := list(ctx)
		if err != nil || !slices.ContainsFunc(all, func(s Status) bool { return s.State == Creating }) {
			return all, err
		}
		if err := sched.Sleep(ctx, s, pause); err != nil {
			return nil, err
		}
	}
}

// Failure returns the problem of the first index that has one, or nil.
func Failure(all []Status) error {
	for _, s := range all {
		if s.State == Failed {
			return dberr.New(dberr.Precondition, "%s", s.Problem)
		}
	}
	return nil
}
