package kindredtest

import (
	"context"

	"cloud.google.com/go/datastore"
	pb "cloud.google.com/go/datastore/apiv1/datastorepb"
	"google.golang.org/grpc/codes"

	"github.com/kindred-db/kindred/internal/base/dberr"
	"github.com/kindred-db/kindred/internal/devcluster"
	"github.com/kindred-db/kindred/internal/model/entity"
)

// Hold stops replication to node 0, whose replica is what Client's global queries and
// eventual reads see: of the keys' entity groups or, given no keys, of all groups.
// Commits and strong reads go on through the other nodes.
//
// Hold one of a transaction's groups to see part of it without the rest.
func (c *Cluster) Hold(keys ...*datastore.Key) {
	c.do(func(ctx context.Context) error { return c.cluster.Hold(ctx, 0, c.scope, c.groupsOf(keys)...) })
}

// Release lets the keys' groups or, given no keys, all groups replicate again. It returns once node 0 has caught up.
func (c *Cluster) Release(keys ...*datastore.Key) {
	c.do(func(ctx context.Context) error { return c.cluster.Release(ctx, c.scope, c.groupsOf(keys)...) })
}

// CatchUp waits for every replica that is running, connected and not held to have every commit.
// Only a cluster with Lag needs it.
func (c *Cluster) CatchUp() {
	c.do(func(ctx context.Context) error { return c.cluster.CatchUp(ctx, c.scope) })
}

func (c *Cluster) groupsOf(keys []*datastore.Key) []entity.Key {
	groups := make([]entity.Key, len(keys))
	for i, key := range keys {
		for key != nil && key.Parent != nil {
			key = key.Parent
		}
		if key == nil || key.Incomplete() {
			c.check(dberr.Invalidf("the key %v names no entity group: its root needs a name or an ID", key))
			continue
		}
		root := &pb.Key_PathElement{Kind: key.Kind, IdType: &pb.Key_PathElement_Name{Name: key.Name}}
		if key.ID != 0 {
			root.IdType = &pb.Key_PathElement_Id{Id: key.ID}
		}
		groups[i] = entity.Partition{Project: c.Project, Namespace: key.Namespace}.Key(root)
	}
	return groups
}

// HoldIndexes makes eventual queries choose keys as of now, and fetch those entities as they
// are by then. So a query can return an entity that no longer matches, or omit one that does.
func (c *Cluster) HoldIndexes() {
	c.do(func(ctx context.Context) error { return c.cluster.HoldIndexes(ctx, c.scope) })
}

// ReleaseIndexes undoes HoldIndexes.
func (c *Cluster) ReleaseIndexes() { c.check(c.cluster.ReleaseIndexes(c.scope)) }

// FailCommits refuses the next n commits that have mutations, with nothing written.
// Each resend or retry by a client counts as one.
func (c *Cluster) FailCommits(n int, code codes.Code) {
	c.check(c.cluster.Fail(devcluster.Failure{Project: c.scope, Count: n, Kind: dberr.Kind(code), Effect: devcluster.Nothing}))
}

// LoseReplies applies the next n commits that have mutations, and answers each with
// the code. A broken connection is Unavailable, and a timeout DeadlineExceeded.
func (c *Cluster) LoseReplies(n int, code codes.Code) {
	c.check(c.cluster.Fail(devcluster.Failure{Project: c.scope, Count: n, Kind: dberr.Kind(code), Effect: devcluster.Everything}))
}

// ApplyInPart takes the next non-transactional commit that writes more than
// that many entity groups, applies it to only the first ones, and answers Unknown.
func (c *Cluster) ApplyInPart(groups int) {
	c.check(c.cluster.Fail(devcluster.Failure{Project: c.scope, Count: 1, Kind: dberr.Unknown, Effect: devcluster.SomeGroups, Groups: groups}))
}

// SetCeiling limits each entity group to perSecond commits a second, after a burst.
// Google's classic service is about SetCeiling(1, 10). A rate of zero lifts the ceiling.
func (c *Cluster) SetCeiling(perSecond float64, burst int) {
	c.do(func(ctx context.Context) error { return c.cluster.SetCeiling(ctx, perSecond, max(burst, 1)) })
}
