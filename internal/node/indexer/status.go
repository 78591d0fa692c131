package indexer

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/kindred-db/kindred/internal/base/dberr"
	"github.com/kindred-db/kindred/internal/model/index"
	"github.com/kindred-db/kindred/internal/opsapi"
	"github.com/kindred-db/kindred/internal/peer"
	"github.com/kindred-db/kindred/replica"
)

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
func (k *Keeper) List(ctx context.Context) ([]opsapi.IndexStatus, error) {
	nodes, err := askAll(ctx, k, buildsCall)
	if err != nil {
		return nil, err
	}
	declared := k.Cluster.Catalog().Indexes.Declared
	all := make([]opsapi.IndexStatus, len(declared))
	for i, d := range declared {
		all[i] = statusOf(d, nodes)
	}
	return all, nil
}

// ListTTL describes every TTL policy, in order of kind.
func (k *Keeper) ListTTL(ctx context.Context) ([]opsapi.TTLStatus, error) {
	nodes, err := askAll(ctx, k, buildsCall)
	if err != nil {
		return nil, err
	}
	policies := k.Cluster.Catalog().TTL
	all := make([]opsapi.TTLStatus, len(policies))
	for i, p := range policies {
		all[i] = opsapi.TTLStatus{TTLPolicy: p, State: statusOf(p.Index(), nodes).State}
	}
	return all, nil
}

func statusOf(d index.Definition, nodes [][]*replica.Build) opsapi.IndexStatus {
	s := opsapi.IndexStatus{Definition: d, State: opsapi.IndexReady}
	for n, builds := range nodes {
		b := new(replica.Build)
		if i := slices.IndexFunc(builds, func(b *replica.Build) bool { return b.ID == d.ID }); i >= 0 {
			b = builds[i]
		}
		if n == 0 || b.Walked < s.Walked {
			s.Walked = b.Walked
		}
		if b.Exploded != "" {
			s.State = opsapi.IndexFailed
			s.Problem = fmt.Sprintf("%s would have too many entries in index %d; change that entity, then delete the index and create it again", b.Exploded, d.ID)
		} else if !b.Done && s.State == opsapi.IndexReady {
			s.State = opsapi.IndexCreating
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
	all, err := opsapi.PollIndexes(ctx, k.Sched, k.List)
	if err != nil {
		return err
	}
	return opsapi.IndexFailure(all)
}
