package service_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	pb "cloud.google.com/go/datastore/apiv1/datastorepb"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/kindred-db/kindred/internal/devcluster"
	"github.com/kindred-db/kindred/internal/model/indexconfig"
	ct "github.com/kindred-db/kindred/internal/testkit/clustertest"
	qt "github.com/kindred-db/kindred/internal/testkit/querymodel"
	"github.com/kindred-db/kindred/placement"
)

func nearestTo(filter *pb.Filter, limit int32, target ...float64) *pb.RunQueryRequest {
	req := ct.Query(qt.Nearest(qt.Select("Doc", filter), "v", pb.FindNearest_EUCLIDEAN, limit, target...))
	req.GetQuery().FindNearest.DistanceResultProperty = "distance"
	return req
}

func wantDistances(t *testing.T, api pb.DatastoreClient, req *pb.RunQueryRequest, want string) *pb.RunQueryResponse {
	t.Helper()
	resp, err := api.RunQuery(t.Context(), req)
	ct.Check(t, err)
	var got []float64
	for _, r := range resp.Batch.EntityResults {
		got = append(got, r.Entity.Properties["distance"].GetDoubleValue())
	}
	if fmt.Sprint(got) != want {
		t.Errorf("got distances %v, want %s", got, want)
	}
	return resp
}

func TestASearchInATransaction(t *testing.T) {
	for _, mode := range []placement.Mode{placement.Classic, placement.Firestore} {
		t.Run(fmt.Sprint(mode), func(t *testing.T) {
			config := devcluster.Config{Nodes: 4, Factor: 3}
			config.Server.Node.Settings.Mode = mode
			c := ct.Start(t, config)
			api := c.API(0)
			inNamespace := func(path ...any) *pb.Key {
				key := qt.Key(ct.Project, path...)
				key.PartitionId.NamespaceId = "n"
				return key
			}
			doc := func(id int) *pb.Entity {
				return qt.Entity(inNamespace("Shelf", 1, "Doc", id), qt.Props{"v": qt.Vector(float64(id), 0)})
			}
			c.Put(doc(2), doc(3), doc(4), qt.Entity(qt.Key(ct.Project, "Shelf", 1, "Doc", 1), qt.Props{"v": qt.Vector(0, 0)}))
			var filter *pb.Filter
			if mode == placement.Classic {
				filter = qt.Where("__key__", "under", inNamespace("Shelf", 1))
			}
			req := nearestTo(filter, 2, 0, 0)
			req.PartitionId = inNamespace().PartitionId
			req.ReadOptions = &pb.ReadOptions{ConsistencyType: &pb.ReadOptions_NewTransaction{NewTransaction: new(pb.TransactionOptions)}}
			handle := wantDistances(t, api, req, "[2 3]").Transaction

			c.Put(doc(1))
			commit := ct.Upserts(doc(9))
			commit.Mode, commit.TransactionSelector = pb.CommitRequest_TRANSACTIONAL, &pb.CommitRequest_Transaction{Transaction: handle}
			if _, err := api.Commit(t.Context(), commit); status.Code(err) != codes.Aborted {
				t.Errorf("a transaction that missed a nearer vector ended with %v", err)
			}
			req.ReadOptions = nil
			wantDistances(t, api, req, "[1 2]")
		})
	}
}

func TestASearchThatRequiresItsIndex(t *testing.T) {
	config := devcluster.Config{Nodes: 1, Factor: 1}
	config.Server.Node.Settings.RequireIndexes = true
	c, ctx := ct.Start(t, config), t.Context()
	c.Put(qt.Entity(qt.Key(ct.Project, "Doc", 1), qt.Props{"v": qt.Vector(3, 4), "distance": "far", "other": 1}))
	_, err := c.API(0).RunQuery(ctx, nearestTo(nil, 1, 0, 0))
	_, entry, _ := strings.Cut(status.Convert(err).Message(), "\n")
	wanted, parseErr := indexconfig.Parse("the refusal", []byte("indexes:\n"+entry))
	if status.Code(err) != codes.FailedPrecondition || parseErr != nil {
		t.Fatalf("with no index: %v, %v", err, parseErr)
	}
	_, err = c.Node(0).Indexes.Declare(ctx, wanted...)
	ct.Check(t, errors.Join(err, c.Node(0).Indexes.AwaitBuilt(ctx)))

	req := nearestTo(nil, 1, 0, 0)
	req.ExplainOptions, req.PropertyMask = &pb.ExplainOptions{Analyze: true}, &pb.PropertyMask{Paths: []string{"other"}}
	resp := wantDistances(t, c.API(0), req, "[5]")
	if plan := resp.ExplainMetrics.PlanSummary.String(); !strings.Contains(plan, "v VECTOR<2>") || len(resp.Batch.EntityResults[0].Entity.Properties) != 2 {
		t.Errorf("got %v", resp)
	}
	if _, err = c.API(0).RunQuery(ctx, nearestTo(nil, 1, 0, 0, 0)); status.Code(err) != codes.InvalidArgument {
		t.Errorf("with another dimension: %v", err)
	}
	c.Put(qt.Entity(qt.Key(ct.Project, "Doc", 1), qt.Props{"v": qt.Vector(0.1, 0)}))
	if audit, err := c.Node(0).Replica.AuditIndexes(ctx); err != nil || len(audit.Flaws) > 0 {
		t.Errorf("the audit gave %+v, %v", audit, err)
	}
}
