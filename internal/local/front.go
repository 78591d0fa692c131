package local

import (
	"context"
	"slices"

	pb "cloud.google.com/go/datastore/apiv1/datastorepb"

	"github.com/kindred-db/kindred/internal/entity"
	"github.com/kindred-db/kindred/internal/node"
	"github.com/kindred-db/kindred/internal/sched"
	"github.com/kindred-db/kindred/replica"
	"github.com/kindred-db/kindred/txn"
)

// front stands between one node's clients and its service.
type front struct {
	pb.DatastoreServer
	cluster *Cluster
	node    *node.Node
}

// Commit implements the RPC.
func (f *front) Commit(ctx context.Context, req *pb.CommitRequest) (*pb.CommitResponse, error) {
	resp, err := f.DatastoreServer.Commit(ctx, req)
	if err == nil && f.cluster.config.Fresh {
		// The commit stands, so a replica that stops meanwhile is no reason to report a failure.
		_ = f.cluster.spread(ctx, groupsWritten(req, resp))
	}
	return resp, err
}

func groupsWritten(req *pb.CommitRequest, resp *pb.CommitResponse) []entity.Key {
	groups := make([]entity.Key, len(req.GetMutations()))
	for i, m := range req.GetMutations() {
		for _, key := range []*pb.Key{resp.GetMutationResults()[i].GetKey(), m.GetUpsert().GetKey(), m.GetInsert().GetKey(), m.GetUpdate().GetKey(), m.GetDelete()} {
			if key != nil {
				partition := entity.Partition{Project: req.GetProjectId(), Database: req.GetDatabaseId(), Namespace: key.GetPartitionId().GetNamespaceId()}
				groups[i] = partition.Key(key.GetPath()[0])
				break
			}
		}
	}
	slices.Sort(groups)
	return slices.Compact(groups)
}

// spread returns once the groups' commits so far are applied and resolved on every replica that can have them.
func (c *Cluster) spread(ctx context.Context, groups []entity.Key) error {
	nodes := c.majority()
	return sched.Parallel(sched.Real{}, len(nodes), func(i int) error {
		n := nodes[i]
		held := slices.DeleteFunc(slices.Clone(groups), func(group entity.Key) bool { return !n.Coordinator.Holds(group) })
		return n.Coordinator.Read(ctx, txn.Consistency{}, held, func(*replica.View) error { return nil })
	})
}
