package devcluster

import (
	"context"
	"slices"

	"cloud.google.com/go/datastore/admin/apiv1/adminpb"
	pb "cloud.google.com/go/datastore/apiv1/datastorepb"

	"github.com/kindred-db/kindred/internal/base/dberr"
	"github.com/kindred-db/kindred/internal/model/entity"
	"github.com/kindred-db/kindred/internal/node"
	"github.com/kindred-db/kindred/internal/server/transport"
)

// front stands between one node's clients and its service, to add freshness and hazards.
type front struct {
	pb.DatastoreServer
	cluster *Cluster
	node    *node.Node
}

// Commit implements the RPC.
func (f *front) Commit(ctx context.Context, req *pb.CommitRequest) (*pb.CommitResponse, error) {
	if f.cluster.hazards.takesResends(req.GetProjectId()) {
		ctx = transport.AsFirstAttempt(ctx)
	}
	failure, fails := f.cluster.hazards.takeFailure(func(failure Failure) bool {
		if failure.Effect == SomeGroups && (req.GetMode() != pb.CommitRequest_NON_TRANSACTIONAL || len(firstGroups(req, failure.Groups)) == len(req.GetMutations())) {
			return false
		}
		return len(req.GetMutations()) > 0 && covers(failure.Project, req.GetProjectId())
	})
	if !fails {
		return f.commit(ctx, req)
	}
	var err error
	what := "the commit was applied, and its reply lost"
	switch failure.Effect {
	case Nothing:
		what = "the commit was refused"
		if handle := req.GetTransaction(); handle != nil && failure.Kind == dberr.Aborted {
			// As after a real abort, the handle cannot commit later. One that has committed stays so.
			_, _ = f.Rollback(ctx, &pb.RollbackRequest{ProjectId: req.GetProjectId(), DatabaseId: req.GetDatabaseId(), Transaction: handle})
		}
	case SomeGroups:
		what, req.Mutations = "this commit is not transactional, and may have been applied in part", firstGroups(req, failure.Groups)
		fallthrough
	case Everything:
		_, err = f.commit(ctx, req)
	}
	if err != nil {
		return nil, err
	}
	return nil, &dberr.Error{Kind: failure.Kind, Message: "a test asked for this failure: " + what, Reason: "INJECTED"}
}

func (f *front) commit(ctx context.Context, req *pb.CommitRequest) (*pb.CommitResponse, error) {
	resp, err := f.DatastoreServer.Commit(ctx, req)
	if !f.cluster.config.Fresh || len(req.GetMutations()) == 0 {
		return resp, err
	}
	// The commit's answer stands, whatever becomes of a replica while we wait for it.
	switch {
	case err == nil:
		groups := make([]entity.Key, len(req.GetMutations()))
		for i, m := range req.GetMutations() {
			key := resp.GetMutationResults()[i].GetKey()
			if key == nil {
				key = keyOf(m)
			}
			groups[i] = groupOf(req, key)
		}
		slices.Sort(groups)
		_ = f.cluster.spread(ctx, slices.Compact(groups))
	case req.GetMode() == pb.CommitRequest_NON_TRANSACTIONAL && len(req.GetMutations()) > 1 && !dberr.Is(err, dberr.Invalid):
		_ = f.cluster.CatchUp(ctx, req.GetProjectId()) // It may have applied in part, under IDs that nobody was told.
	}
	return resp, err
}

// freshenImports is the interceptor that does for an import what front does for a commit.
func (c *Cluster) freshenImports(ctx context.Context, call transport.Call, next func(context.Context) error) error {
	err := next(ctx)
	if _, imports := call.Request.(*adminpb.ImportEntitiesRequest); imports && err == nil && c.config.Fresh {
		return c.CatchUp(ctx, call.Project)
	}
	return err
}

func keyOf(m *pb.Mutation) *pb.Key {
	for _, e := range []*pb.Entity{m.GetUpsert(), m.GetInsert(), m.GetUpdate()} {
		if e != nil {
			return e.GetKey()
		}
	}
	return m.GetDelete()
}

func groupOf(req *pb.CommitRequest, key *pb.Key) entity.Key {
	partition := entity.Partition{Project: req.GetProjectId(), Database: req.GetDatabaseId(), Namespace: key.GetPartitionId().GetNamespaceId()}
	return partition.Key(key.GetPath()[:min(len(key.GetPath()), 1)]...)
}

// firstGroups returns a commit's mutations of the first n groups that it names.
func firstGroups(req *pb.CommitRequest, n int) (kept []*pb.Mutation) {
	chosen := map[entity.Key]bool{}
	for _, m := range req.GetMutations() {
		key := keyOf(m)
		group := groupOf(req, key)
		if chosen[group] {
			kept = append(kept, m)
		} else if n > 0 {
			// Each root with no ID yet is a group of its own.
			chosen[group], kept, n = len(key.GetPath()) > 0 && key.GetPath()[0].GetIdType() != nil, append(kept, m), n-1
		}
	}
	return kept
}
